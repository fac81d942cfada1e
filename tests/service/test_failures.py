"""Crashes, and stores that fail. No call goes ahead without its entry."""

import contextlib
import os
import signal
import sqlite3
import tempfile
from pathlib import Path

import pytest

from harness.postgres import Postgres
from harness.process import wait_until
from service.load import Load, assert_all_are_accounted_for


def assert_refuses(service, gate, agent, upstream):
    received = len(upstream.calls())
    assert agent.read_pii(gate, "while the store fails") == "AUTHZ_UNAVAILABLE"
    assert len(upstream.calls()) == received
    assert service.metrics()["store_errors_total"] > 0
    service.wait_for_log("the store is down")


def assert_recovers(service, gate, agent):
    wait_until(lambda: service.ready, "the service to be ready")
    assert agent.post_to_chat(gate) == "POLICY_DENY"
    assert agent.read_pii(gate, "afterwards") is None


def test_twenty_kills_under_load_lose_nothing(each_store, serve, guard, upstream, tmp_path):
    service = serve()
    with Load(guard(service)) as load:
        for _ in range(20):
            load.wait_for_allowed(20)
            assert service.kill() == -signal.SIGKILL
            service = serve(port=service.port)
        load.wait_for_allowed(20)
    assert set(load.outcomes) == {None, "AUTHZ_UNAVAILABLE"}
    assert_all_are_accounted_for(service, upstream, tmp_path)


def test_calls_are_refused_while_postgres_is_down(serve, guard, agent, upstream, tmp_path):
    with Postgres() as database:
        service = serve(state=database.url())
        gate = guard(service)
        agent.read_pii(gate)
        with Load(gate) as load:
            load.wait_for_allowed(20)
            database.stop(signal.SIGQUIT)  # Without a checkpoint, as in a crash.
        assert_refuses(service, gate, agent, upstream)
        assert not service.ready
        database.start()
        assert_recovers(service, gate, agent)
        assert_all_are_accounted_for(service, upstream, tmp_path)


def test_a_connection_that_postgres_closed_costs_no_call(postgres, serve, guard, agent):
    gate = guard(serve(state=postgres.new_database("reconnect")))
    assert agent.read_pii(gate) is None
    postgres.sql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'reconnect'"
    )
    assert agent.read_pii(gate) is None


def test_calls_are_refused_while_sqlite_is_locked(service, gate, agent, upstream, directory):
    agent.read_pii(gate)
    with contextlib.closing(sqlite3.connect(directory / "state.db")) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        assert_refuses(service, gate, agent, upstream)
    assert_recovers(service, gate, agent)


def with_small_disk(mount_point):
    """A wrapper that gives its command 32 MB of its own at `mount_point`."""
    mount_point.mkdir()
    privileges = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    mount = f"mount -t tmpfs -o size=32m tmpfs {mount_point}"
    return ["unshare", *privileges, "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]


@contextlib.contextmanager
def filled(process, mount_point):
    ballast = Path(f"/proc/{process.pid}/root{mount_point}/ballast")
    with pytest.raises(OSError, match="No space left"):
        ballast.write_bytes(bytes(32 << 20))
    yield
    ballast.unlink()


def use_the_last_page(gate, agent):
    outcomes = (agent.read_pii(gate, f"filling {number}") for number in range(2000))
    assert next(filter(None, outcomes)) == "AUTHZ_UNAVAILABLE"


def test_calls_are_refused_while_sqlites_disk_is_full(serve, guard, agent, upstream, tmp_path):
    disk = tmp_path / "disk"
    service = serve(state=f"{disk}/state.db", wrapper=with_small_disk(disk))
    gate = guard(service)
    agent.read_pii(gate)
    with filled(service, disk):
        use_the_last_page(gate, agent)
        assert_refuses(service, gate, agent, upstream)
    assert "disk is full" in service.log
    assert_recovers(service, gate, agent)
    assert_all_are_accounted_for(service, upstream, tmp_path)


def test_calls_are_refused_while_postgress_disk_is_full(serve, guard, agent, upstream, tmp_path):
    # The server's user cannot reach pytest's directories.
    with tempfile.TemporaryDirectory() as parent:
        Path(parent).chmod(0o755)
        disk = Path(parent, "disk")
        with Postgres(with_small_disk(disk), fsync="off") as database:
            os.chown(f"/proc/{database.pid}/root{disk}", database.directory.stat().st_uid, -1)
            database.sql(f"CREATE TABLESPACE small LOCATION '{disk}'")
            database.sql("ALTER DATABASE postgres SET default_tablespace = small")
            service = serve(state=database.url())
            gate = guard(service)
            agent.read_pii(gate)
            with filled(database, disk):
                use_the_last_page(gate, agent)
                assert_refuses(service, gate, agent, upstream)
            assert "No space left" in service.log
            assert_recovers(service, gate, agent)
            assert_all_are_accounted_for(service, upstream, tmp_path)
