"""What a caller has read follows it across servers, proxies, replicas and restarts."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import client
from harness.process import wait_until
from service.example import POST, Agent
from service.load import Load

pytestmark = pytest.mark.usefixtures("each_store")

ONLY_THE_HIGHEST_LABEL = """
permit (principal, action, resource);
forbid (principal, action == Action::"chat.post", resource)
when { context.session_sensitivity == "pii" };
"""


def test_the_very_next_call_through_another_proxy_and_replica_sees_the_label(
    directory, serve, guard, upstream
):
    (directory / "policies/access.cedar").unlink()
    (directory / "policies/data.cedar").write_text(ONLY_THE_HIGHEST_LABEL)
    replicas = serve(), serve()
    gates = guard(replicas[0]), guard(replicas[1], proxy=1)
    for here, there in [gates, gates[::-1]] * 10:
        agent = Agent()
        assert agent.post_to_chat(there) is None
        assert agent.read_pii(here) is None
        assert agent.post_to_chat(there) == "POLICY_DENY"
    upstream.reset()

    other = Agent()
    forged = dict.fromkeys(["x-caller", "x-user", "x-session-id", "x-request-id"], other.id)
    for headers in {"mcp-session-id": "a-new-one"}, {}, forged:
        assert [agent.post_to_chat(gate, headers) for gate in gates] == ["POLICY_DENY"] * 2

    reset = f"/sessions/{agent.session(replicas[0])}/reset"
    refusal = client.post(replicas[0].admin_port, b"", agent.headers, path=reset)
    assert (refusal.status, refusal.json["error_code"]) == (401, "INVALID_BEARER_TOKEN")

    replicas[1].kill()
    assert agent.post_to_chat(gates[0]) == "POLICY_DENY"
    serve(port=replicas[1].port)
    assert agent.post_to_chat(gates[1]) == "POLICY_DENY"
    assert upstream.calls() == []
    assert [other.post_to_chat(gate) for gate in gates] == [None, None]


def test_replicas_that_write_one_session_at_once_keep_one_chain(serve, guard, tmp_path):
    first, second = serve(), serve()
    with Load(guard(first), guard(second, proxy=1)) as load:
        load.wait_for_allowed(200)
    assert set(load.outcomes) == {None}
    sessions = [it for it in first.get("/sessions")["sessions"] if it["caller"] != "(toolgate)"]
    claims = [second.admin("POST", f"/sessions/{it['session_id']}/close").json for it in sessions]
    assert len(claims) == 3
    allowed = [claim["gateway"]["call_summary"]["tool_calls_allowed"] for claim in claims]
    assert sum(allowed) == len(load.outcomes)


def test_the_label_is_stored_before_the_server_hears_of_the_call(gate, agent, upstream):
    next_request = upstream.by_hand()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(agent.read_pii, gate)
        unanswered = next_request()
        assert agent.post_to_chat(gate) == "POLICY_DENY"
        unanswered.answer(upstream.call_result)
        assert reading.result() is None


def test_a_denied_call_adds_no_label(gate, agent):
    assert agent.call(gate, "crm.query", {"query": "a", "limit": 51}) == "POLICY_DENY"
    assert agent.post_to_chat(gate) is None


def test_the_caller_reads_the_reason_and_not_the_policy(gate, agent):
    agent.read_pii(gate)
    refusal = agent.send(gate, "/chat", POST).body.decode()
    assert "this session has read personal data" in refusal
    assert "session_labels" not in refusal and "no-external-after-pii" not in refusal


def test_closing_keeps_the_labels_and_resetting_clears_them(gate, service, agent):
    agent.read_pii(gate)
    first = agent.session(service)
    assert service.admin("GET", f"/sessions/{first}/trace-claim").status == 404
    claim = json.loads(service.command("session", "close", first).stdout)
    assert claim["trace"]["data_class"] == "pii"
    assert json.loads(service.command("session", "claim", first).stdout) == claim
    assert agent.post_to_chat(gate) == "POLICY_DENY"

    second = agent.session(service)
    (row,) = service.command("session", "list", "--caller", agent.id).stdout.splitlines()[1:]
    assert row.split()[:4] == [second, agent.id, "-", "pii"]
    reset = service.command("session", "reset", second, "--authorized-by", "on-call")
    assert "Cleared labels: pii" in reset.stdout
    assert agent.post_to_chat(gate) is None

    start, *_, end = service.entries(session_id=second)
    assert start["detail"]["previous_tip"] == claim["gateway"]["audit_chain"]["tip"]
    assert (end["detail"]["reason"], end["detail"]["authorized_by"]) == ("reset", "on-call")


def test_labels_go_after_the_idle_time_and_not_while_the_caller_is_busy(serve, guard, agent):
    service = serve("--idle-expiry", "2s")
    gate = guard(service)
    agent.read_pii(gate)
    session, until = agent.session(service), time.monotonic() + 2.5
    while time.monotonic() < until:
        assert agent.post_to_chat(gate) == "POLICY_DENY"
        time.sleep(0.1)
    claim = f"/sessions/{session}/trace-claim"
    wait_until(lambda: service.admin("GET", claim).status == 200, "the idle session to close")
    assert service.entries(session_id=session)[-1]["detail"]["reason"] == "idle"
    assert agent.post_to_chat(gate) is None


def test_an_advisory_proxy_records_what_it_would_have_refused(guard, service, agent):
    gate = guard(service, enforcement="advisory")
    assert (agent.read_pii(gate), agent.post_to_chat(gate)) == (None, None)
    assert [it["policy_decision"] for it in agent.calls(service)] == ["allow", "advisory_deny"]
    claim = service.admin("POST", f"/sessions/{agent.session(service)}/close").json
    assert claim["trace"]["policy"]["enforcement_mode"] == "advisory"
