"""The row on a large store. The first line of the docstring is the row's title."""

import statistics
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from harness.catalog import Json
from harness.service import Service

from . import console
from .load import cpu_seconds
from .report import Figure
from .rig import Rig
from .speed import Figures
from .stores import CALLERS_PER_PREFIX, Store, each_kind, fill

TOOLS, POLICIES = 2000, 100
LIMIT = 50
REPEATS = 20
CALLER = "https://login.example#agent-"
EARLY_CALLER = "https://login.example#early-"

Jobs = dict[str, Callable[[], object]]


def search(rig: Rig) -> Figures:
    """Ten times the entries: CPU time of service and database for a search or a screen"""
    counts = [rig.options.entries // 10, rig.options.entries]
    for kind, own, stores in each_kind(rig, "small", "large"):
        services = [own.service(POLICIES, it.location, TOOLS, console.POLICY) for it in stores]
        for service, count in zip(services, counts, strict=True):
            fill(own, service, CALLERS_PER_PREFIX, EARLY_CALLER)
            fill(own, service, count - CALLERS_PER_PREFIX, CALLER)
        for store in stores:
            console.wait_for_tallies(store)
        for jobs in _searches, _screens:
            yield from _compare(own, kind, services, stores, jobs)
        entries = services[-1].metrics()["audit_entries_total"]
        size = stores[-1].size() / entries
        yield Figure(f"{kind}: an entry", size, "B", at_most=700, notes=f"of {entries:,.0f}")


def _queries(service: Service) -> dict[str, Json]:
    """Each finds as many entries in either store."""
    newest = service.get("/audit/entries", limit=1)["next"]
    (middle,) = service.get("/audit/entries", after=newest // 2, decision="allow", limit=1)[
        "entries"
    ]
    time = datetime.fromisoformat(middle["entry"]["timestamp_utc"])
    second = {"since": time.isoformat(), "until": (time + timedelta(seconds=1)).isoformat()}
    return {
        "call id": {"call_id": middle["entry"]["call_id"]},
        "caller": {"caller": f"{CALLER}7"},
        "caller of the first day": {"caller": f"{EARLY_CALLER}7"},
        "tool": {"tool": "tool_7"},
        "rule": {"policy": "rule-13"},
        "time": second,
        "decision and time": second | {"decision": "deny"},
    }


def _searches(service: Service) -> Jobs:
    def find(query: Json) -> None:
        if not service.get("/audit/entries", limit=LIMIT, **query)["entries"]:
            raise RuntimeError(f"nothing matches {query}")

    return {f"by {by}": partial(find, query) for by, query in _queries(service).items()}


def _screens(service: Service) -> Jobs:
    viewer = console.Viewer(service)
    addresses = console.screens(service, f"{CALLER}7")
    return {f"screen: {name}": partial(viewer.open, it) for name, it in addresses.items()}


def _cost(service: Service, store: Store, job: Callable[[], object]) -> float:
    processes = [service, *store.processes]
    before = sum(map(cpu_seconds, processes))
    for _ in range(REPEATS):
        job()
    return (sum(map(cpu_seconds, processes)) - before) / REPEATS * 1e6


def _compare(
    rig: Rig,
    kind: str,
    services: list[Service],
    stores: list[Store],
    jobs_of: Callable[[Service], Jobs],
) -> Figures:
    jobs = [jobs_of(service) for service in services]
    for name in jobs[0]:
        cases = list(zip(services, stores, (each[name] for each in jobs), strict=True))
        rounds = [[_cost(*case) for case in cases] for _ in range(rig.options.rounds)]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        yield Figure(f"{kind}: {name}", large, "µs", small, 2, f"{small:,.0f} µs with a tenth")
