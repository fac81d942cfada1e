"""The row on a large store. The first line of the docstring is the row's title."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from harness.catalog import Json
from harness.postgres import Postgres
from harness.process import Command, Process, run
from harness.service import Service

from .load import cpu_seconds
from .report import Figure
from .rig import ON_PROXY_CORE, Rig
from .speed import Figures

TOOLS, POLICIES = 2000, 100
LIMIT = 50
REPEATS = 20
CALLER = "https://login.example#agent-"
EARLY_CALLER = "https://login.example#early-"


@dataclass
class Store:
    service: Service
    processes: list[Process]
    size: Callable[[], int]
    """Bytes on disk, indexes included."""


def search(rig: Rig) -> Figures:
    """Ten times the entries: CPU time of service and database for a search, and bytes an entry"""
    for name, new_store in ("SQLite", _on_sqlite), ("PostgreSQL", _on_postgres):
        with Rig(rig.options) as own:
            counts = [rig.options.entries // 10, rig.options.entries]
            stores = [new_store(own) for _ in counts]
            for store, count in zip(stores, counts, strict=True):
                _fill(own, store.service, count)
            yield from _compare(own, name, stores)
            entries = stores[-1].service.metrics()["audit_entries_total"]
            size = stores[-1].size() / entries
            yield Figure(f"{name}: an entry", size, "B", at_most=700, notes=f"of {entries:,.0f}")


def _on_sqlite(rig: Rig) -> Store:
    service = rig.service(POLICIES, tools=TOOLS)
    return Store(service, [service], lambda: (service.directory / "state.db").stat().st_size)


def _on_postgres(rig: Rig) -> Store:
    database = rig.enter_context(Postgres())
    service = rig.service(POLICIES, database.url(), TOOLS)
    sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    return Store(service, [service, database], lambda: int(database.sql(sizes)))


def _fill(rig: Rig, service: Service, count: int) -> None:
    filler: Command = [*ON_PROXY_CORE, rig.options.helpers / "fill_store"]
    catalog = service.directory / "catalog.json"
    for calls, prefix in (1000, EARLY_CALLER), (count - 1000, CALLER):
        done = run([*filler, f"127.0.0.1:{service.port}", catalog, calls, prefix], timeout=3600)
        if done.returncode:
            raise RuntimeError(done.stderr)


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


def _compare(rig: Rig, name: str, stores: list[Store]) -> Figures:
    def cost(store: Store, query: Json) -> float:
        before = sum(map(cpu_seconds, store.processes))
        for _ in range(REPEATS):
            if not store.service.get("/audit/entries", limit=LIMIT, **query)["entries"]:
                raise RuntimeError(f"nothing matches {query}")
        return (sum(map(cpu_seconds, store.processes)) - before) / REPEATS * 1e6

    searches = [_searches(store.service) for store in stores]
    for by in searches[0]:
        pairs = [(store, queries[by]) for store, queries in zip(stores, searches, strict=True)]
        rounds = [[cost(*pair) for pair in pairs] for _ in range(rig.options.rounds)]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        yield Figure(f"{name}: by {by}", large, "µs", small, 2, f"{small:,.0f} µs with a tenth")
