"""A service on each kind of store, for the rows that fill one."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.postgres import Postgres
from harness.process import Command, Process, run
from harness.service import Service

from .rig import ON_PROXY_CORE, Rig

CALLERS_PER_PREFIX = 1000


@dataclass
class Store:
    location: str
    processes: list[Process]
    sql: Callable[[str], str]
    """Runs a statement, and returns the value that it selects."""
    size: Callable[[], int]
    """Bytes on disk, indexes included."""


def _sqlite(rig: Rig, name: str) -> Store:
    file = rig.directory / f"{name}.db"

    def sql(statement: str) -> str:
        with contextlib.closing(sqlite3.connect(file, 30)) as store, store:
            return "".join(str(row[0]) for row in store.execute(statement))

    return Store(str(file), [], sql, lambda: file.stat().st_size)


def _postgres(rig: Rig, _: str) -> Store:
    database = rig.enter_context(Postgres())
    sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    return Store(database.url(), [database], database.sql, lambda: int(database.sql(sizes)))


def each_kind(rig: Rig, *names: str) -> Iterator[tuple[str, Rig, list[Store]]]:
    """Each kind's name, a rig of its own, and an empty store for each of `names`."""
    for kind, new_store in ("SQLite", _sqlite), ("PostgreSQL", _postgres):
        with Rig(rig.options) as own:
            yield kind, own, [new_store(own, name) for name in names]


def fill(rig: Rig, service: Service, calls: int, prefix: str) -> None:
    """The callers' ids are `prefix` and a number."""
    filler: Command = [*ON_PROXY_CORE, rig.options.helpers / "fill_store"]
    catalog = service.directory / "catalog.json"
    done = run([*filler, f"127.0.0.1:{service.port}", catalog, calls, prefix], timeout=3600)
    if done.returncode:
        raise RuntimeError(done.stderr)
