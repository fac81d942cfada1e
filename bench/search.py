"""The row on a large store. The first line of the docstring is the row's title."""

import statistics
from datetime import datetime, timedelta

from harness.catalog import Json
from harness.service import Service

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


def search(rig: Rig) -> Figures:
    """Ten times the entries: CPU time of service and database for a search, and bytes an entry"""
    counts = [rig.options.entries // 10, rig.options.entries]
    for kind, own, stores in each_kind(rig, "small", "large"):
        services = [own.service(POLICIES, store.location, TOOLS) for store in stores]
        for service, count in zip(services, counts, strict=True):
            fill(own, service, CALLERS_PER_PREFIX, EARLY_CALLER)
            fill(own, service, count - CALLERS_PER_PREFIX, CALLER)
        yield from _compare(own, kind, services, stores)
        entries = services[-1].metrics()["audit_entries_total"]
        size = stores[-1].size() / entries
        yield Figure(f"{kind}: an entry", size, "B", at_most=700, notes=f"of {entries:,.0f}")


def _searches(service: Service) -> dict[str, Json]:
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


def _cost(service: Service, store: Store, query: Json) -> float:
    processes = [service, *store.processes]
    before = sum(map(cpu_seconds, processes))
    for _ in range(REPEATS):
        if not service.get("/audit/entries", limit=LIMIT, **query)["entries"]:
            raise RuntimeError(f"nothing matches {query}")
    return (sum(map(cpu_seconds, processes)) - before) / REPEATS * 1e6


def _compare(rig: Rig, kind: str, services: list[Service], stores: list[Store]) -> Figures:
    searches = [_searches(service) for service in services]
    for by in searches[0]:
        cases = list(zip(services, stores, (queries[by] for queries in searches), strict=True))
        rounds = [[_cost(*case) for case in cases] for _ in range(rig.options.rounds)]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        yield Figure(f"{kind}: by {by}", large, "µs", small, 2, f"{small:,.0f} µs with a tenth")
