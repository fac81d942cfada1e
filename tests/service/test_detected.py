"""What the service makes of detectors' matches."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import rpc
from harness.process import wait_until
from service.controls import LARGE_REFUNDS, Clerk, configure
from service.example import POST, Agent
from service.load import assert_chains_verify

CARD, PATIENT = "4111111111111111", "MRN-00112233"
DETECTORS = [
    {"builtin": "payment_card", "arguments": "note", "results": "mask"},
    {
        "name": "patient",
        "pattern": "MRN-[0-9]{8}",
        "arguments": "label",
        "results": "label",
        "label": "pii",
    },
]
POLICY = """@id("cards") forbid (principal, action == Action::"chat.post", resource)
    when { context.detected.contains("payment_card") };"""


@pytest.fixture
def directory(directory):
    configure(directory, POLICY + LARGE_REFUNDS, detectors=DETECTORS, resources=[])
    return directory


@pytest.fixture
def gate(guard, service):
    return guard(service, detectors=DETECTORS, check_resources=True, log_decisions=True)


def post(agent, gate, text):
    return agent.send(
        gate, "/chat", rpc.call("chat.post", {"channel": "a", "text": text})
    ).error_code


def test_policy_sees_a_match_and_a_labelled_argument_raises_the_session(gate, service, agent):
    codes = [post(agent, gate, text) for text in (CARD, "hello", PATIENT, "hello")]
    assert codes == ["POLICY_DENY", None, None, "POLICY_DENY"]
    assert agent.calls(service)[0]["detail"]["detected"] == [
        {"detector": "payment_card", "action": "note", "field": "/params/arguments/text"}
    ]


def test_a_label_is_committed_before_its_result_leaves(gate, service, agent, upstream, directory):
    next_request = upstream.by_hand()
    with ThreadPoolExecutor() as pool, sqlite3.connect(directory / "state.db") as store:
        answer = pool.submit(agent.send, gate, "/chat", POST)
        request = next_request()
        store.execute("BEGIN IMMEDIATE")
        request.answer(rpc.text_result(PATIENT))
        wait_until(lambda: service.metrics()["checks_in_flight"], "the label to wait for the store")
        assert not answer.done()
        store.rollback()
    assert answer.result().json["result"] == rpc.text_result(PATIENT)
    upstream.reset()
    service.kill()
    assert (
        json.dumps("pii")
        in store.execute("SELECT state FROM toolgate_callers WHERE key <> 'toolgate'").fetchone()[0]
    )
    store.close()


def test_an_advisory_proxy_gives_the_label_with_its_report(guard, service, gate, agent, upstream):
    advisory = guard(service, detectors=DETECTORS, enforcement="advisory")
    upstream.call_result = rpc.text_result(f"{PATIENT} {CARD}")
    assert agent.send(advisory, "/chat", POST).json["result"] == upstream.call_result
    upstream.reset()
    wait_until(lambda: any("detected" in it["detail"] for it in service.entries()), "the report")
    assert agent.post_to_chat(gate) == "POLICY_DENY"


def test_no_match_reaches_a_log_a_metric_or_the_store(
    gate, service, upstream, proxies, directory, tmp_path
):
    clerk = Clerk()
    upstream.call_result = rpc.text_result(CARD) | {"_meta": {CARD: {PATIENT: 1}}}
    for message in [
        rpc.call("crm.query", {"query": CARD, CARD: 1, PATIENT: 2}),
        rpc.call(CARD, {}),
        rpc.call("crm.query", {"query": {CARD: 1}}),
        rpc.request(CARD),
        rpc.request("resources/read", {"uri": f"crm://cards/{CARD}"}),
        rpc.request("ping", {CARD: PATIENT}),
        f'{{"{CARD}": 1, "{CARD}": 2}}',
    ]:
        clerk.send(gate, "/records", message)
    clerk.ask(gate, payment=CARD)
    Agent().settle(service, gate)
    entries = assert_chains_verify(service, tmp_path)
    assert "crm://cards/[payment_card]" in [it["detail"].get("uri") for it in entries]
    proxy = proxies[0]
    stats = proxy.admin("/stats")
    assert "detections.outcome.mask.detector.payment_card" in stats
    files = "".join(it.read_bytes().decode("latin-1") for it in directory.glob("state.db*"))
    for text in (
        json.dumps(entries),
        json.dumps(service.metrics()),
        service.log,
        proxy.log,
        stats,
        files,
    ):
        assert CARD not in text and PATIENT not in text
