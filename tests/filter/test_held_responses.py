"""A response that waits for the authorizer, because it reveals a label."""

import json
import threading

import pytest

from filter.gate import TRAILERS
from harness import peers, rpc
from harness.authorizer import allow
from harness.catalog import entry, tool
from harness.process import wait_until
from harness.session import open_session

LABELLING = {
    "authz": {"cluster": "authorizer", "timeout_ms": 20_000},
    "detectors": [
        {"name": "customer", "pattern": "CUST-[0-9]+", "results": "label", "label": "pii"}
    ],
}
CATALOG = [entry(tool("note"))]
RESULT = rpc.result(rpc.text_result("CUST-1"))


def progress(text):
    return rpc.notification("notifications/progress", progressToken=1, progress=1, message=text)


def is_label(check):
    return check.context_extensions["method"] == "toolgate/label"


@pytest.mark.parametrize("trailers", [None, TRAILERS], ids=["plain", "trailers"])
@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
def test_a_stream_keeps_its_order_and_goes_on_afterwards(
    guard, upstream, authorizer, trailers, http2
):
    gate = guard(CATALOG, listener={"upstream_http2": http2}, **LABELLING)
    may_answer = threading.Semaphore(0)
    authorizer.decide = lambda check: (
        allow() if not is_label(check) or may_answer.acquire(timeout=30) else None
    )
    next_request = upstream.by_hand()
    stream = gate.begin(rpc.call("note", {}), http2=http2)
    server = next_request()
    server.start()
    received = stream.messages()

    def send(*messages):
        for message in messages:
            server.send(rpc.event(message))

    send(progress("a"))
    assert next(received) == progress("a")
    send(progress("CUST-1"), progress("b"))
    wait_until(lambda: len(authorizer.checks) == 2, "the label")
    may_answer.release()
    assert [next(received), next(received)] == [progress("CUST-1"), progress("b")]
    for text in "cd":
        send(progress(text))
        assert next(received) == progress(text)
    send(RESULT)
    server.finish(trailers)
    may_answer.release()
    assert list(received) == [RESULT]
    (hit,) = json.loads(authorizer.checks[-1].context_extensions["detected"])
    assert hit == {
        "detector": "customer",
        "action": "label",
        "field": "/result/content/0/text",
        "label": "pii",
    }


def test_one_label_serves_all_the_messages_that_wait_for_it(guard, upstream, authorizer):
    messages = [*(progress(f"CUST-{number}") for number in range(20)), RESULT]
    upstream.on_request(lambda it: it.stream([b"".join(map(rpc.event, messages))]))
    assert list(guard(CATALOG, **LABELLING).call("note").messages()) == messages
    assert sum(map(is_label, authorizer.checks)) == 1


def test_a_servers_request_without_its_label_fails_the_call(guard, upstream, authorizer):
    authorizer.decide = lambda check: None if is_label(check) else allow()
    question = rpc.request("elicitation/create", {"message": "CUST-1"}, id="q")
    upstream.on_request(lambda it: it.stream([rpc.event(question)]))
    answer = next(guard(CATALOG, **LABELLING).call("note").messages())
    assert (answer["id"], rpc.error_code(answer)) == (RESULT["id"], "AUTHZ_UNAVAILABLE")


def test_a_stream_that_ends_after_its_wait_ends_once(guard, upstream, authorizer):
    next_request = upstream.by_hand()
    stream = guard(CATALOG, **LABELLING).begin(rpc.call("note", {}))
    server = next_request()
    server.start()
    server.send(rpc.event(RESULT))
    received = stream.messages()
    assert next(received) == RESULT
    server.finish()
    assert list(received) == []


@pytest.mark.parametrize("as_events", [False, True], ids=["json", "events"])
def test_without_its_label_a_result_is_withheld(guard, upstream, authorizer, as_events):
    authorizer.decide = lambda check: None if is_label(check) else allow()
    events = [rpc.event(it) for it in (progress("CUST-1"), progress("a"), RESULT)]
    upstream.on_request(lambda it: it.stream(events) if as_events else it.respond(RESULT))
    *before, answer = guard(CATALOG, **LABELLING).call("note").messages()
    assert before == [progress("a")] * as_events
    assert (
        rpc.error_code(answer) == "AUTHZ_UNAVAILABLE"
        and "the call ran" in answer["error"]["message"]
    )


@pytest.mark.parametrize("name", peers.CLIENTS)
def test_an_http_sse_stream_carries_on_for_an_official_client(guard, authorizer, name):
    with peers.Desk("http-sse") as desk:
        with open_session(desk.port, "http-sse") as session:
            listed = session.ask(rpc.request("tools/list"))["result"]["tools"]
        catalog = [entry(it, url=desk.url, transport="http-sse") for it in listed]
        gate = guard(catalog, port=desk.port, **LABELLING)
        steps = [
            peers.call(tool, {"number": n})
            for tool in ("read_ticket", "watch_ticket")
            for n in (2, 1)
        ]
        outcomes = peers.run_client(
            name, gate.url.replace("/mcp", "/sse"), steps, transport="http-sse"
        )
    assert [rpc.error_code(it) for it in outcomes] == [None] * 4
    assert "CUST-004711" in outcomes[0]["result"]["structuredContent"]["text"]
    assert sum(map(is_label, authorizer.checks)) >= 2, "one for each call on the second ticket"
