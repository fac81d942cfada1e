"""HTTP+SSE of 2024-11-05, where every answer travels on one GET stream."""

import json
import time
import uuid
from urllib.parse import urljoin

import pytest

from filter.examples import (
    FILTERED,
    LEAKY,
    LEGACY_CATALOG,
    LIST,
    LISTED,
    MARKER,
    assert_redacted_answer,
    assert_refused,
    unshared_catalog,
)
from harness import rpc
from harness.authorizer import allow, deny
from harness.session import open_session


class Session:
    """Both ends of one session: the client's, through the gate, and the server's."""

    def __init__(self, gate, next_request, endpoint="/messages?sessionId="):
        self.gate, self.next_request = gate, next_request
        self.response = gate.get("/sse")
        self.stream = next_request()
        self.stream.start()
        self.id = str(uuid.uuid4())
        announced = endpoint + self.id
        self.path = urljoin("/sse", announced.removeprefix("http://legacy.example"))
        self.stream.send(f"event: endpoint\ndata: {announced}\n\n".encode())
        self.events = self.response.events()
        assert next(self.events) == {"event": "endpoint", "data": announced}

    def send(self, message):
        """Returns what the server receives."""
        response = self.gate.begin(message, path=self.path)
        exchange = self.next_request()
        exchange.respond("Accepted", 202, {})
        assert response.read().status == 202
        return exchange.json

    def answer(self, received, result):
        """Answers a request that the server received. Returns what the client receives."""
        self.stream.send(b"event: message\n" + rpc.event(rpc.result(result, received["id"])))
        return json.loads(next(self.events)["data"])


@pytest.fixture
def connect(guard, upstream, buffer):
    next_request = upstream.by_hand()
    return lambda *endpoint, catalog=LEGACY_CATALOG, **keys: Session(
        guard(catalog, buffer=buffer, **keys), next_request, *endpoint
    )


@pytest.mark.parametrize("base", ["/", "", "http://legacy.example/"])
def test_a_list_on_the_get_stream_is_filtered(connect, base):
    session = connect(f"{base}messages?sessionId=")
    received = session.send(LIST)
    assert received == LIST | {"id": received["id"]}
    assert session.answer(received, LISTED["result"]) == FILTERED


def test_results_in_any_order_are_each_held_to_their_own_tool(connect):
    session = connect()
    balance = session.send(rpc.call("balance", {}, id=1))
    lookup = session.send(rpc.call("lookup", {}, id=2))
    assert session.answer(lookup, LEAKY) == rpc.result(LEAKY, 2)
    assert_redacted_answer(session.answer(balance, LEAKY))


@pytest.mark.parametrize("id", [1, "1"])
def test_an_id_can_be_used_again_before_its_answer(connect, id):
    session = connect()
    balance = session.send(rpc.call("balance", {}, id=1))
    lookup = session.send(rpc.call("lookup", {}, id))
    assert_redacted_answer(session.answer(balance, LEAKY))
    assert session.answer(lookup, LEAKY) == rpc.result(LEAKY, id)


def test_an_answer_may_come_before_its_request_is_accepted(guard, upstream):
    """The official servers send the two from different tasks, so a busy one reorders them."""
    upstream.call_result = LEAKY

    def answer_and_then_accept(exchange):
        if exchange.method == "GET":
            exchange.start()
            exchange.send(f"event: endpoint\ndata: /messages?sessionId={uuid.uuid4()}\n\n".encode())
            return
        if "id" in exchange.json:
            upstream.requests[0].send(rpc.event(upstream.reply_to(exchange.json)))
            time.sleep(0.2)  # Lets the client act on the answer.
        exchange.respond("Accepted", 202, {})

    upstream.on_request(answer_and_then_accept)
    with open_session(guard(LEGACY_CATALOG).port, "http-sse") as session:
        assert_redacted_answer(session.ask(rpc.call("balance", {})))


def test_a_call_whose_stream_is_not_open_here_is_refused(connect, upstream):
    response = connect().gate.call("lookup", path="/messages?sessionId=elsewhere")
    assert response.status == 400
    assert_refused(response, "MCP_INVALID_REQUEST")
    assert not [request for request in upstream.requests if request.body]


@pytest.mark.parametrize(
    ("endpoint", "target"),
    [
        ("/messages/", "/messages/{first}?{second}"),
        ("/messages/", "/messages/{first}?sessionId={second}"),
        ("/messages?", "/{second}?{first}"),
        ("/messages?sessionId=", "/other?sessionId={first}"),
    ],
)
def test_a_target_must_match_one_endpoint_in_path_and_query(connect, upstream, endpoint, target):
    """The server could answer it on one stream while the filter waits on the other."""
    catalog = unshared_catalog(transport="http-sse")
    first, second = connect(endpoint, catalog=catalog), connect(endpoint, catalog=catalog)
    lookup = first.send(rpc.call("lookup", {}))
    upstream.reset()
    response = first.gate.call("balance", path=target.format(first=first.id, second=second.id))
    assert response.status == 400
    assert_refused(response, "MCP_INVALID_REQUEST")
    assert upstream.bodies() == []
    assert first.answer(lookup, LEAKY) == rpc.result(LEAKY)


def test_a_post_without_a_query_is_not_answered_on_a_stream_that_has_one(connect):
    """It is forwarded, because clients try Streamable HTTP first."""
    session = connect("/messages?", catalog=unshared_catalog(transport="http-sse"))
    session.path = f"/messages/{session.id}"
    error = session.answer(session.send(rpc.call("balance", {})), LEAKY)
    assert (error["id"], rpc.error_code(error)) == (1, "RESPONSE_UNMATCHED")


def test_an_answer_on_another_sessions_stream_becomes_an_error(connect):
    first, second = connect(), connect()
    first.send(rpc.call("lookup", {}))
    error = first.answer(second.send(rpc.call("balance", {})), LEAKY)
    assert (error["id"], rpc.error_code(error)) == (1, "RESPONSE_UNMATCHED")


def test_a_target_that_is_not_utf8_cannot_hide_its_session(connect, upstream):
    session = connect()
    upstream.reset()
    response = session.gate.call("balance", path=f"{session.path}&a=\xff", http2=True)
    assert response.status == 400
    assert_refused(response, "MCP_INVALID_REQUEST", id=None)
    assert not upstream.requests


def test_sessions_with_the_same_ids_are_kept_apart(connect):
    first, second = connect(), connect()
    balance = first.send(rpc.call("balance", {}))
    lookup = second.send(rpc.call("lookup", {}))
    assert_redacted_answer(first.answer(balance, LEAKY))
    assert second.answer(lookup, LEAKY) == rpc.result(LEAKY)


def test_a_result_that_nobody_asked_for_becomes_an_error(connect):
    error = connect().answer(LIST, LISTED["result"])
    assert (error["id"], rpc.error_code(error)) == (1, "RESPONSE_UNMATCHED")


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (rpc.call("purge", {"a": MARKER}, id=5), "TOOL_NOT_IN_CATALOG"),
        (rpc.call("lookup", {"limit": MARKER}, id=5), "SCHEMA_VIOLATION"),
        (rpc.call("lookup", {"q": MARKER}, id=5), "POLICY_DENY"),
    ],
)
def test_a_refusal_arrives_on_the_get_stream(connect, authorizer, message, code):
    authorizer.decide = lambda c: deny() if "lookup" in c.request.http.body else allow()
    session = connect(authz={"cluster": "authorizer"})
    received = session.send(message)
    assert received == rpc.request("ping", id=received["id"])
    refusal = session.answer(received, {})
    assert (refusal["id"], rpc.error_code(refusal)) == (5, code)


def test_the_callers_list_applies_on_the_get_stream(connect, authorizer):
    authorizer.decide = lambda _: allow(tools=["balance"])
    session = connect(authz={"cluster": "authorizer"})
    assert session.answer(session.send(LIST), LISTED["result"]) == rpc.result({"tools": []})


@pytest.mark.parametrize("endpoint", ["/health?a", "health?a", "/a/../health?a", "//a/health?a"])
def test_a_server_cannot_announce_an_exempt_path_as_its_endpoint(guard, upstream, endpoint):
    announcements = [f"event: endpoint\ndata: {each}\n\n".encode() for each in (endpoint, "/b?a")]
    upstream.on_request(lambda exchange: exchange.stream(announcements))
    events = guard(LEGACY_CATALOG, exempt_paths=["/health"]).get("/sse").events()
    assert [event["data"] for event in events if "data" in event] == ["/b?a"]


def test_a_second_result_for_one_request_becomes_an_error(connect):
    session = connect()
    received = session.send(rpc.call("lookup", {}))
    assert session.answer(received, LEAKY) == rpc.result(LEAKY)
    second = session.answer(received, LEAKY)
    assert (second["id"], rpc.error_code(second)) == (1, "RESPONSE_UNMATCHED")
