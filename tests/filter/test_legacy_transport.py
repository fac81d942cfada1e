"""HTTP+SSE of 2024-11-05, where every answer travels on one GET stream."""

import json
import uuid

import pytest

from filter.examples import FILTERED, LEAKY, LEGACY_CATALOG, LIST, LISTED, MARKER, assert_redacted
from harness import rpc
from harness.authorizer import allow, deny


class Session:
    """Both ends of one session: the client's, through the gate, and the server's."""

    def __init__(self, gate, next_request, endpoint="/messages?sessionId="):
        self.gate, self.next_request = gate, next_request
        self.response = gate.get("/sse")
        self.stream = next_request()
        self.stream.start()
        id = uuid.uuid4()
        self.path = f"/messages?sessionId={id}"
        self.stream.send(f"event: endpoint\ndata: {endpoint}{id}\n\n".encode())
        self.events = self.response.events()
        assert next(self.events) == {"event": "endpoint", "data": f"{endpoint}{id}"}

    def send(self, message):
        """Returns what the server receives."""
        response = self.gate.begin(message, path=self.path)
        exchange = self.next_request()
        exchange.respond("Accepted", 202, {})
        assert response.read().status == 202
        return exchange.json

    def answer(self, message):
        """Returns what the client receives."""
        self.stream.send(b"event: message\n" + rpc.event(message))
        return json.loads(next(self.events)["data"])


@pytest.fixture
def connect(guard, upstream, buffer):
    next_request = upstream.by_hand()
    return lambda *endpoint, **keys: Session(
        guard(LEGACY_CATALOG, buffer=buffer, **keys), next_request, *endpoint
    )


@pytest.mark.parametrize("base", ["/", "", "http://legacy.example/"])
def test_a_list_on_the_get_stream_is_filtered(connect, base):
    session = connect(f"{base}messages?sessionId=")
    assert session.send(LIST) == LIST
    assert session.answer(LISTED) == FILTERED


def test_results_in_any_order_are_each_held_to_their_own_tool(connect):
    session = connect()
    session.send(rpc.call("balance", {}, id=1))
    session.send(rpc.call("lookup", {}, id=2))
    assert session.answer(rpc.result(LEAKY, 2)) == rpc.result(LEAKY, 2)
    assert_redacted(session.answer(rpc.result(LEAKY, 1))["result"])


@pytest.mark.parametrize("id", [1, "1"])
def test_an_id_cannot_be_used_again_before_its_answer(connect, id):
    session = connect()
    session.send(rpc.call("balance", {}, id=1))
    assert session.gate.post(rpc.call("lookup", {}, id), path=session.path).status == 400
    assert_redacted(session.answer(rpc.result(LEAKY, 1))["result"])


def test_a_call_whose_stream_is_not_open_here_is_refused(connect, upstream):
    response = connect().gate.call("lookup", path="/messages?sessionId=elsewhere")
    assert (response.status, response.error_code) == (400, "MCP_INVALID_REQUEST")
    assert not [request for request in upstream.requests if request.body]


def test_a_target_that_is_not_utf8_cannot_hide_its_session(connect, upstream):
    session = connect()
    upstream.reset()
    response = session.gate.call("balance", path=f"{session.path}&a=\xff", http2=True)
    assert (response.status, response.error_code) == (400, "MCP_INVALID_REQUEST")
    assert not upstream.requests


def test_sessions_with_the_same_ids_are_kept_apart(connect):
    first, second = connect(), connect()
    first.send(rpc.call("balance", {}))
    second.send(rpc.call("lookup", {}))
    assert_redacted(first.answer(rpc.result(LEAKY))["result"])
    assert second.answer(rpc.result(LEAKY)) == rpc.result(LEAKY)


def test_a_result_that_nobody_asked_for_becomes_an_error(connect):
    assert rpc.error_code(connect().answer(LISTED)) == "RESPONSE_UNMATCHED"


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
    assert session.send(message) == rpc.request("ping", id=5)
    refusal = session.answer(rpc.result({}, 5))
    assert (refusal["id"], rpc.error_code(refusal)) == (5, code)


def test_the_callers_list_applies_on_the_get_stream(connect, authorizer):
    authorizer.decide = lambda _: allow(tools=["balance"])
    session = connect(authz={"cluster": "authorizer"})
    session.send(LIST)
    assert session.answer(LISTED)["result"]["tools"] == []


@pytest.mark.parametrize("endpoint", ["/health?a", "health?a", "/a/../health?a", "//a/health?a"])
def test_a_server_cannot_announce_an_exempt_path_as_its_endpoint(guard, upstream, endpoint):
    announcements = [f"event: endpoint\ndata: {each}\n\n".encode() for each in (endpoint, "/b?a")]
    upstream.on_request(lambda exchange: exchange.stream(announcements))
    events = guard(LEGACY_CATALOG, exempt_paths=["/health"]).get("/sse").events()
    assert [event["data"] for event in events if "data" in event] == ["/b?a"]
