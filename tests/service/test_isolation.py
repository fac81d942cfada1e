"""What one caller, replica or log does must not reach the others. `make bench` has the loads."""

import contextlib
import hashlib
import http.client
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from harness import rpc
from harness.process import wait_until
from service.clock import Clock
from service.example import POST, Agent
from service.reports import report_refusals

HOLDERS = """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND state = 'idle in transaction'
    AND datname = current_database() AND (classid::bigint << 32 | objid::bigint) <> {own}"""


def lock_of(key):
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], signed=True)


def test_a_list_is_made_once_for_all_callers_whom_policy_treats_alike(gate, service, directory):
    def computed():
        return service.metrics()["lists_computed_total"]

    for number in range(5):
        assert Agent(groups=[f"club-{number}"]).tool_names(gate) == ["crm.query"]
    assert Agent(groups=["finance"]).tool_names(gate) == ["crm.query", "payments.refund"]
    assert computed() == 2
    assert [it["detail"]["count"] for it in service.entries(decision="allow")] == [1] * 5 + [2]

    forbid = 'forbid (principal == Agent::"https://login.example#eve", action, resource);'
    (directory / "policies/new.cedar").write_text(forbid)
    assert service.admin("POST", "/reload").status == 200
    assert [Agent(name).tool_names(gate) for name in ("ada", "eve")] == [["crm.query"], []]


def test_a_replica_decides_again_if_another_has_changed_the_state(each_store, serve, guard):
    first, second = serve(), serve()
    gates, agent = [guard(first), guard(second, proxy=1)], Agent(groups=["on-call"])
    assert agent.post_to_chat(gates[0]) is None
    assert agent.read_pii(gates[1]) is None
    assert agent.post_to_chat(gates[0]) == "POLICY_DENY"
    second.command("session", "reset", agent.session(second))
    assert agent.post_to_chat(gates[0]) is None
    add = ["exception", "add", "crm.repair", "--server=Records", "--reason=a", "--authorized-by=b"]
    second.command(*add)
    assert agent.call(gates[0], "crm.repair") is None
    second.command("exception", "revoke", second.get("/catalog/exception")["exceptions"][0]["id"])
    assert agent.call(gates[0], "crm.repair") == "TOOL_NOT_IN_CATALOG"
    assert len(agent.calls(first)) == 6


def test_a_frozen_replica_holds_up_only_its_own_caller(new_database, postgres, serve, guard):
    database = new_database()
    frozen, awake = (serve(state=postgres.url(database)) for _ in range(2))
    gate, other_gate, locked = guard(frozen), guard(awake, proxy=1), Agent()
    locked.read_pii(gate)

    def is_held():
        return postgres.sql(HOLDERS.format(own=lock_of("toolgate")), database) != "0"

    def freezes_in_a_transaction(pool):
        with contextlib.ExitStack() as stack:
            # The replica's first round trip ends only after it has been stopped.
            stack.callback(frozen.send_signal, signal.SIGSTOP)
            calls.extend(pool.submit(locked.read_pii, gate) for _ in range(8))
            calls[-8].result()
        if is_held():
            return True
        frozen.send_signal(signal.SIGCONT)

    calls = []
    with ThreadPoolExecutor(16) as pool:
        try:
            wait_until(lambda: freezes_in_a_transaction(pool), "a freeze inside a transaction", 120)
            waiting = pool.submit(locked.post_to_chat, other_gate)
            wait_until(lambda: awake.metrics()["checks_in_flight"], "the locked caller's call")
            assert [Agent().read_pii(other_gate) for _ in range(10)] == [None] * 10
            assert awake.ready and not waiting.done()
            assert waiting.result() == "POLICY_DENY"
        finally:
            frozen.send_signal(signal.SIGCONT)
    assert awake.metrics()["store_errors_total"] == 0


def test_a_log_that_nobody_reads_holds_up_no_call(serve, guard, agent, tmp_path):
    os.mkfifo(tmp_path / "log")
    unread = os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK)
    service = serve(wrapper=["sh", "-c", f'exec "$@" 2>{tmp_path}/log', "sh"])
    gate = guard(service)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.admin_port)) as port:
        for _ in range(6000):
            port.request("GET", "/sessions")
            assert port.getresponse().read()
    assert service.metrics()["log_lines_dropped_total"] > 0
    assert (agent.read_pii(gate), agent.post_to_chat(gate)) == (None, "POLICY_DENY")
    assert service.stop() == 0
    os.close(unread)


def test_a_flood_of_refusals_is_entered_as_a_count(each_database, serve, guard, agent, directory):
    (directory / "toolgate.yaml").write_text("service: {refusals_per_minute: 5}")
    service = serve()
    gate, quiet = guard(service), Agent()
    for _ in range(8):
        assert agent.call(gate, "unknown") == "TOOL_NOT_IN_CATALOG"
    report_refusals(service, [agent.id] * 1000)
    assert (agent.read_pii(gate), quiet.call(gate, "unknown")) == (None, "TOOL_NOT_IN_CATALOG")
    assert [it["policy_decision"] for it in agent.calls(service)] == ["deny"] * 5 + ["allow"]
    assert len(quiet.calls(service)) == 1
    assert service.metrics()["refusals_counted_total"] == 1003

    service.kill()
    service = serve(env=Clock(directory, "+61").env)
    entries = wait_until(lambda: service.entries(caller=agent.id)[7:], "the count's entry")
    assert [(it["entry_type"], it["detail"]["counts"]) for it in entries] == [
        ("refusals_counted", {"SCHEMA_VIOLATION": 1000, "TOOL_NOT_IN_CATALOG": 3})
    ]
    assert service.get("/audit/summary")["callers"][agent.id]["deny"] == 1008


def test_one_callers_large_calls_leave_room_for_another(
    postgres, new_database, serve, guard, agent
):
    database = new_database()
    service = serve(state=postgres.url(database))
    gate = guard(service)
    large = rpc.call("chat.post", {"channel": "general", "text": "a" * 4_000_000})
    key = hashlib.sha256(f"{len(agent.id)}:{agent.id}".encode()).hexdigest()
    with ThreadPoolExecutor(16) as pool:
        with postgres.holding_lock(lock_of(key), database):
            greedy = [pool.submit(agent.send, gate, "/chat", large) for _ in range(10)]
            wait_until(lambda: service.metrics()["checks_shed_total"] == 2, "two refusals")
            assert Agent().send(gate, "/chat", large).error_code is None
        refused = [it.result().body for it in greedy if it.result().error_code]
    assert len(refused) == 2 and all(b"too many of the caller's requests" in it for it in refused)


def test_an_unreadable_caller_fails_alone_until_it_is_reset(each_store, sql, gate, service, agent):
    other = Agent()
    agent.read_pii(gate)
    session = agent.session(service)
    sql(f"UPDATE toolgate_callers SET state = '[]' WHERE state LIKE '%{agent.subject}%'")
    assert b"an operator must reset it" in agent.send(gate, "/chat", POST).body
    report_refusals(service, [agent.id, other.id])
    assert other.read_pii(gate) is None and len(other.calls(service)) == 2
    assert service.ready
    # The refusal reported above, and Envoy's own report of the call that failed.
    wait_until(
        lambda: [it["detail"]["count"] for it in service.own_entries("events_lost")] == [1, 1],
        "both losses",
    )

    assert agent.session(service) == session
    assert service.command("session", "reset", session).returncode == 0
    assert agent.post_to_chat(gate) is None
