"""The rows on a store's upkeep. The first line of each docstring is the row's title."""

import shutil
import time
from pathlib import Path

from harness.process import is_listening, wait_until

from .report import Figure
from .rig import Rig
from .speed import Figures
from .stores import CALLERS_PER_PREFIX, Store, each_kind, fill

RELEASED = Path(__file__).parents[1] / "tests/service/format_1"
IDLE_CALLERS = 20_000


def migration(rig: Rig) -> Figures:
    """The first start on a store of format 1"""
    count = "SELECT count(*) FROM toolgate_entries"
    copy = """INSERT INTO toolgate_entries (session_id, entry)
        SELECT session_id, entry FROM toolgate_entries"""
    for kind, own, (store,) in each_kind(rig, "old"):
        if store.processes:
            store.sql((RELEASED / "postgres.sql").read_text())
        else:
            shutil.copy(RELEASED / "state.db", store.location)
            shutil.copy(RELEASED / "state.db.key", f"{store.location}.key")
        while (missing := rig.options.entries // 2 - int(store.sql(count))) > 0:
            store.sql(f"{copy} LIMIT {missing}")
        notes = f"{int(store.sql(count)):,} entries"
        yield Figure(kind, _seconds_until_started(own, store), "s", notes=notes)


def _seconds_until_started(rig: Rig, store: Store) -> float:
    started = time.monotonic()
    service = rig.service(state=store.location, wait=False)
    wait_until(lambda: is_listening(service.port) or not service.running, "the start", 3600)
    service.wait_for_ports()
    return time.monotonic() - started


def expiry(rig: Rig) -> Figures:
    """Closing and signing 20,000 sessions that expire together"""
    for kind, own, (store,) in each_kind(rig, "idle"):
        service = own.service(state=store.location)
        for batch in range(IDLE_CALLERS // CALLERS_PER_PREFIX):
            fill(own, service, CALLERS_PER_PREFIX, f"agent-{batch}-")
        service.stop()
        own.service(state=store.location, flags=["--idle-expiry=1s"])
        yield Figure(kind, _seconds_until_signed(store), "s")


def _seconds_until_signed(store: Store) -> float:
    started = time.monotonic()
    while int(store.sql("SELECT count(seal) FROM toolgate_audit_sessions")) < IDLE_CALLERS:
        if time.monotonic() - started > 600:
            raise TimeoutError("the sessions were not signed")
        time.sleep(0.5)
    return time.monotonic() - started
