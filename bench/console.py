"""The console's screens, and their row. The first line of its docstring is the row's title."""

import contextlib
import itertools
import statistics
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from harness import client
from harness.process import wait_until
from harness.service import OPERATOR_TOKEN, Service

from .load import send
from .report import Figure
from .rig import MANY_CALLERS, Rig
from .speed import Figures
from .stores import Store, fill

POLICY = """
@id("rehearsed") @shadow_only forbid (principal, action == Action::"tool_8", resource);
@id("limited") @allow_up_to("1000000 per 24h")
forbid (principal, action == Action::"tool_9", resource);
@id("asked") @unless_approved_by("managers")
forbid (principal, action == Action::"tool_1990", resource);
"""
TOOLS = 2000
CALLS_BEFORE = 20_000
"""Enough to call every tool, so that each screen has something to show."""
RATE = 1000
PEOPLE = 20
SECONDS_BETWEEN_PAGES = 2
"""As often as an open page refreshes itself."""


class Viewer:
    """An admin who is signed in."""

    def __init__(self, service: Service) -> None:
        self._port = service.admin_port
        answer = client.post(self._port, f"token={OPERATOR_TOKEN}", path="/console/sign-in")
        self._headers = {"cookie": answer.headers["set-cookie"].partition(";")[0]}

    def open(self, address: str) -> None:
        page = client.get(self._port, f"/console/{address}", self._headers).read()
        if page.status != 200:
            raise RuntimeError(f"{address}: {page}")


def screens(service: Service, caller: str) -> dict[str, str]:
    (call,) = service.get("/audit/entries", tool="tool_7", limit=1)["entries"]
    (request,) = service.get("/approvals", limit=1)["approvals"]
    pages = {
        "Approvals": ("approvals", {}),
        "a request": ("approval", {"id": request["id"]}),
        "Activity": ("activity", {}),
        "Activity of 30 days": ("activity", {"period": "30d"}),
        "Activity of a caller": ("activity", {"caller": caller}),
        "Activity of a caller and a tool": ("activity", {"caller": caller, "tool": "tool_7"}),
        "a call's story": ("story", {"call": call["entry"]["call_id"]}),
        "Tools": ("tools", {}),
        "Callers": ("callers", {}),
        "a caller": ("caller", {"id": caller}),
        "Policies": ("policies", {}),
    }
    return {name: f"{path}?{urlencode(query)}" for name, (path, query) in pages.items()}


def wait_for_tallies(store: Store) -> None:
    lag = """SELECT (SELECT max(position) FROM toolgate_audit_entries) - position
        FROM toolgate_tallied"""
    wait_until(lambda: store.sql(lag) == "0", "the tallies", 600)


@contextlib.contextmanager
def _browsing(viewer: Viewer, addresses: list[str], opened: list[str]) -> Iterator[None]:
    is_done = threading.Event()

    def browse(person: int) -> None:
        pause = SECONDS_BETWEEN_PAGES * person / PEOPLE
        for address in itertools.islice(itertools.cycle(addresses), person, None):
            if is_done.wait(pause):
                return
            viewer.open(address)
            opened.append(address)
            pause = SECONDS_BETWEEN_PAGES

    with ThreadPoolExecutor(PEOPLE) as pool:
        people = [pool.submit(browse, person) for person in range(PEOPLE)]
        try:
            yield
        finally:
            is_done.set()
    for person in people:
        person.result()


def console(rig: Rig) -> Figures:
    """1,000 calls/s while 20 people each open a screen every 2 s: 99th percentile of latency"""
    service = rig.service(tools=TOOLS, more_policy=POLICY)
    fill(rig, service, CALLS_BEFORE, "agent-")
    variant = rig.with_services("Toolgate", service, callers=MANY_CALLERS, tools=TOOLS)
    viewer, addresses = Viewer(service), list(screens(service, "agent-7").values())
    calls = RATE * SECONDS_BETWEEN_PAGES
    send(rig, variant, calls)
    alone, watched = [], []
    opened: list[str] = []
    for _ in range(rig.options.rounds):
        alone.append(send(rig, variant, calls, RATE).p99)
        with _browsing(viewer, addresses, opened):
            watched.append(send(rig, variant, calls, RATE).p99)
    baseline = statistics.median(alone)
    yield Figure("nobody at the console", baseline, "µs")
    notes = f"{len(opened) / rig.options.rounds:.0f} pages in each round"
    yield Figure(f"{PEOPLE} people", statistics.median(watched), "µs", baseline, notes=notes)
