"""Stores that the last release wrote. `format_1/` has one for each database, and what was in it."""

import itertools
import json
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import rpc, tools
from harness.process import run, wait_until
from service.clock import Clock
from service.example import JWT_IDENTITY, Agent, startup_failure
from service.follower import Follower
from service.load import Load, assert_all_are_accounted_for, assert_chains_verify

KEPT = Path(__file__).with_name("format_1")

ADA, ZOE, ON_CALL = Agent("ada"), Agent("Zoë 😀", azp="desktop"), Agent("bob", groups=["on-call"])
REFUND = {"payment_id": "p1", "amount": 1, "currency": "EUR"}

RELEASED_STATEMENTS = [
    "SELECT controls_version, controls FROM toolgate_meta WHERE controls_version <> -1",
    "INSERT INTO toolgate_entries (session_id, entry) VALUES ('a', 'b')",
    "UPDATE toolgate_sessions SET seal = 'a'",
    "DELETE FROM toolgate_entries WHERE session_id = 'a'",
    "DELETE FROM toolgate_sessions WHERE id = 'a'",
]
"""Each of its transactions begins with the first. It runs the others without one."""


def snapshot(service):
    sessions = service.get("/sessions", all="true")["sessions"]
    return {
        "entries": service.get("/audit/entries", after=0, limit=10_000)["entries"],
        "sessions": sessions,
        "exports": [service.get("/audit/export", session_id=it["session_id"]) for it in sessions],
        "exceptions": service.get("/catalog/exception")["exceptions"],
        "drift": service.get("/catalog/drift")["blocks"],
        "key": service.get("/audit/public-key")["public_key"],
    }


def fill(service, gate, upstream):
    """Leaves labels, an exception, a drift block, and open and closed sessions."""
    add = ["exception", "add", "crm.repair", "--server=Records", "--reason=déjà vu"]
    terms = ["--authorized-by=on-call", "--ttl=30d", "--compliance-domain=customers"]
    assert service.command(*add, *terms).returncode == 0
    assert (ADA.read_pii(gate), ADA.post_to_chat(gate)) == (None, "POLICY_DENY")
    assert ZOE.call(gate, "crm.query", {"query": "Ada", "junk": 1}) is None
    assert ON_CALL.call(gate, "crm.repair") is None
    ZOE.settle(service, gate)
    assert service.admin("POST", f"/sessions/{ZOE.session(service)}/close").status == 200
    changed = {"payments.refund": {"description": "Changed."}}
    upstream.tools = [it | changed.get(it["name"], {}) for it in upstream.tools]
    ADA.tool_names(gate)
    wait_until(lambda: service.get("/catalog/drift")["blocks"], "the drift block")
    upstream.reset()


def assert_opens_whole(service, gate, before, tmp_path):
    after = snapshot(service)
    assert after["entries"][: len(before["entries"])] == before["entries"]
    assert after["sessions"][-len(before["sessions"]) :] == before["sessions"]
    assert [it | {"authorized_by_verified": False} for it in before["exceptions"]] == after[
        "exceptions"
    ]
    assert (after["drift"], after["key"]) == (before["drift"], before["key"])
    for export in before["exports"]:
        if export["entries"][0]["detail"]["caller"] != "(toolgate)":
            assert export in after["exports"]
        (tmp_path / "old.json").write_text(json.dumps(export))
        verify = ["audit", "verify", tmp_path / "old.json", "--public-key", before["key"]]
        assert service.command(*verify).returncode == 0

    entries = [it["entry"] for it in before["entries"]]
    (denied,) = (it for it in entries if it["policy_rule_matched"] == "no-external-after-pii")
    assert service.entries(policy="no-external-after-pii", caller=ADA.id) == [denied]
    assert service.entries(call_id=denied["call_id"], since=denied["timestamp_utc"]) == [denied]
    assert service.entries(caller=ZOE.id) == [
        it for it in entries if it["detail"]["caller"] == ZOE.id
    ]

    assert (ADA.post_to_chat(gate), ZOE.post_to_chat(gate)) == ("POLICY_DENY", "POLICY_DENY")
    assert ON_CALL.call(gate, "crm.repair") is None
    assert Agent(groups=["finance"]).call(gate, "payments.refund", REFUND) == "CATALOG_DRIFT"
    assert service.admin("POST", f"/sessions/{ADA.session(service)}/close").status == 200
    assert_chains_verify(service, tmp_path)


@pytest.fixture
def kept(each_database, sql, directory):
    """Puts the kept store and its deployment in place, and returns what it held."""
    shutil.rmtree(directory / "policies")
    shutil.copytree(KEPT / "policies", directory / "policies")
    if each_database == "postgres":
        sql((KEPT / "postgres.sql").read_text())
    else:
        for name in "state.db", "state.db.key":
            shutil.copy(KEPT / name, directory)
    return json.loads((KEPT / f"{each_database}.json").read_text())


def test_a_released_store_opens_whole(kept, serve, guard, sql, tmp_path):
    service, _ = (it.wait_for_ports() for it in [serve(wait=False) for _ in range(2)])
    assert_opens_whole(service, guard(service), kept, tmp_path)
    for statement in RELEASED_STATEMENTS:
        with pytest.raises(Exception, match=r"no such|does not exist"):
            sql(statement)


def test_a_kill_at_any_point_of_the_migration_loses_nothing(kept, serve, guard, sql, tmp_path):
    # Copies of its entries, in no session, make the migration long enough to hit.
    copy = """INSERT INTO toolgate_entries (session_id, entry)
        SELECT 'none', entry FROM toolgate_entries"""
    for _ in range(10):
        sql(copy)
    old_rows = "SELECT count(*), sum(position * length(entry)) FROM toolgate_entries"
    whole = sql(old_rows)
    delay, kills = 0.0, 0
    while sql("SELECT schema_version FROM toolgate_meta") == "1":
        assert sql(old_rows) == whole
        service = serve(wait=False).wait_for_log("migrating the store")
        time.sleep(delay)
        service.kill()
        delay, kills = 0.01 + 1.4 * delay, kills + 1
    assert kills > 2
    assert int(sql("SELECT count(*) FROM toolgate_audit_entries")) >= int(whole.split("|")[0])
    service = serve()
    assert_opens_whole(service, guard(service), kept, tmp_path)


@pytest.fixture
def released(request):
    return request.config.getoption("--released").resolve(strict=True)


@pytest.mark.released
def test_the_release_cannot_damage_a_store_that_is_migrated_under_it(
    each_database, released, serve, guard, upstream, sql, tmp_path
):
    old = serve("--idle-expiry=1s", "--retention=30d", program=released)
    gate = guard(old)
    with Load(gate) as load:
        load.wait_for_allowed(200)
        new = serve()
        wait_until(lambda: not old.ready, "the old replica to lose its store")
        new.send_signal(signal.SIGSTOP)
        rows = "SELECT key, state FROM toolgate_callers ORDER BY key"
        before, seen = sql(rows), len(load.outcomes)
        wait_until(lambda: len(load.outcomes) > seen + 500, "the old replica's upkeep")
        assert set(load.outcomes[seen + 4 :]) == {"AUTHZ_UNAVAILABLE"} and sql(rows) == before
        new.send_signal(signal.SIGCONT)
    assert_all_are_accounted_for(new, upstream, tmp_path)
    assert "schema version 3" in startup_failure(serve, program=released)


@pytest.mark.released
def test_a_released_deployment_decides_every_call_as_it_did(released, serve, guard, directory):
    shutil.rmtree(directory / "policies")
    shutil.copytree(KEPT / "policies", directory / "policies")
    (directory / "policies/own.cedar").write_text(
        """@id("own") @sum("x") @approved_by("ada") @reason("Not there.")
        forbid (principal, action == Action::"chat.post", resource)
        when { context.arguments.channel == "board" };"""
    )
    settings = {"catalog": "catalog.json", "policies": "policies", "identity": JWT_IDENTITY}
    routes = [{"server": "Records", "path": "/records"}, {"server": "Chat", "path": "/chat"}]
    (directory / "toolgate.yaml").write_text(json.dumps(settings | {"routes": routes}))
    calls = [
        ("/chat", rpc.call("chat.post", {"channel": "a", "text": "4111 1111 1111 1111"})),
        ("/chat", rpc.call("chat.post", {"channel": "board", "text": "b"})),
        ("/records", rpc.call("crm.query", {"query": "../a", "junk": 1})),
        ("/records", rpc.call("crm.query", {"query": "Ada", "limit": 51})),
        ("/records", rpc.call("ehr.read_chart", {"patient_id": "1"})),
        ("/records", rpc.call("payments.refund", REFUND)),
        ("/records", rpc.call("unknown", {})),
        ("/records", rpc.request("resources/read", {"uri": "crm://a/../b"})),
        ("/records", rpc.request("tools/list")),
    ]

    def answers(**options):
        gate, seen = guard(serve(**options)), []
        for groups in [], ["finance"], ["on-call"]:
            for pair in itertools.product(calls, repeat=2):
                agent = Agent(groups=groups)
                for path, message in pair:
                    answer = agent.send(gate, path, message)
                    error = answer.json.get("error")
                    seen.append(error["message"] if error else answer.json["result"])
        return seen

    before = answers(program=released, state="old.db")
    assert answers() == before and len({json.dumps(it) for it in before}) > 6
    plugin = ["render", "plugin-config"]
    old, new = (run([it, *plugin], cwd=directory).stdout for it in (released, tools.TOOLGATE))
    assert json.loads(old) == json.loads(new)


@pytest.mark.released
def test_the_way_back_is_a_backup(released, serve, guard, agent, directory):
    old = serve(program=released)
    agent.read_pii(guard(old))
    assert run([tools.TOOLGATE, "backup", "copy.db", "--state=state.db"], cwd=directory).stdout
    old.stop()
    serve().stop()
    assert agent.post_to_chat(guard(serve(program=released, state="copy.db"))) == "POLICY_DENY"


@pytest.mark.released
def test_a_store_that_the_release_writes_now_opens_whole(
    each_database, released, serve, guard, upstream, state, directory, tmp_path, request
):
    """Leaves in its directory, under `format_1`, files like those that are kept."""
    # In the far future, so that the kept labels and exception are still in force.
    old = serve(program=released, env=Clock(directory, "+36500d").env)
    fill(old, guard(old), upstream)
    before = snapshot(old)
    assert old.stop() == 0
    made = tmp_path / "format_1"
    shutil.copytree(directory / "policies", made / "policies")
    (made / f"{each_database}.json").write_text(json.dumps(before) + "\n")
    if each_database == "postgres":
        dump = [tools.postgres_program("pg_dump"), "--no-owner", "--inserts", state["location"]]
        lines = run(dump).stdout.splitlines(keepends=True)
        # Without psql's own commands, which differ between its versions.
        statements = (it for it in lines if not it.startswith(("\\", "--\n", "-- ", "\n")))
        (made / "postgres.sql").write_text("".join(statements))
    else:
        request.getfixturevalue("sql")("PRAGMA wal_checkpoint(TRUNCATE)")
        for name in "state.db", "state.db.key":
            shutil.copy(directory / name, made)
    service = serve()
    assert_opens_whole(service, guard(service), before, tmp_path)


@pytest.mark.released
def test_a_follower_goes_back_with_the_release(released, serve, guard, agent, directory, tmp_path):
    follower = Follower(tmp_path)
    old = serve(program=released)
    agent.read_pii(guard(old))
    assert run([tools.TOOLGATE, "backup", "copy.db", "--state=state.db"], cwd=directory).stdout
    old.stop()
    for program, state, calls in (tools.TOOLGATE, "state.db", 10), (released, "copy.db", 1):
        service = serve(program=program, state=state)
        gate = guard(service)
        assert [agent.read_pii(gate) for _ in range(calls)] == [None] * calls
        with follower.start(service):
            follower.wait_for(service.entries())
            follower.wait_for_cursor(service.entries()[-1])
        service.stop()
