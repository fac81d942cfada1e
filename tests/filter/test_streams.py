"""Event streams are read as clients read them, and released event by event."""

import json

import pytest

from filter.examples import FILTERED, LEAKY, LIST, LISTED, MARKER, assert_redacted, session
from harness import rpc
from harness.catalog import entry, tool

TEXT = json.dumps(LISTED)
NOTE = rpc.notification("notifications/message", level="info", data="hi")
CALL = rpc.call("balance", {})


def serve(upstream, *chunks):
    upstream.on_request(lambda exchange: exchange.stream([rpc.encode(chunk) for chunk in chunks]))


@pytest.mark.parametrize("newline", ["\r\n", "\n", "\r"], ids=["CRLF", "LF", "CR"])
def test_a_stream_cut_at_every_offset_gives_the_same_output(guard, upstream, newline):
    small = tool("a", description="é")
    gate = guard([entry(small)])
    listed = rpc.encode(rpc.result({"tools": [small, {"name": "purge"}]})).decode()
    text = f"\ufeffid: p0\ndata:\n\n: tick\n\nevent: message\ndata: {listed}\n\n"
    stream = text.replace(',"result"', ',\ndata: "result"').replace("\n", newline).encode()
    serve(upstream, stream)
    whole = gate.post(LIST)
    assert list(whole.messages()) == [rpc.result({"tools": [small]})]
    for offset in range(1, len(stream)):
        serve(upstream, stream[:offset], stream[offset:])
        assert gate.post(LIST).body == whole.body, offset
    serve(upstream, *(bytes([byte]) for byte in stream))
    assert gate.post(LIST).body == whole.body


@pytest.mark.parametrize("ending", ["\n\n", "\r\n\r\n", "\r\n\r", "\r\r"])
def test_an_event_is_released_as_soon_as_it_ends(gate, upstream, ending):
    next_request = upstream.by_hand()
    response = gate.begin(LIST)
    exchange = next_request()
    exchange.start()
    exchange.send(f"data: {TEXT}{ending}".encode())
    assert next(response.messages()) == FILTERED
    exchange.finish()


def test_empty_events_comments_ids_and_notifications_pass(gate, upstream):
    serve(
        upstream,
        "id: p0\nretry: 500\ndata:\n\n",
        ": tick\n\n",
        rpc.event(NOTE),
        rpc.event(TEXT, "p1"),
    )
    response = gate.post(LIST)
    priming, comment, _, last = response.events()
    assert priming == {"id": "p0", "retry": "500", "data": ""}
    assert (comment, last["id"]) == ({"": "tick"}, "p1")
    assert list(response.messages()) == [NOTE, FILTERED]


def test_an_unreadable_event_is_not_forwarded_and_opens_nothing(gate, upstream):
    serve(upstream, "data: {oops\n\n", rpc.event(LISTED))
    response = gate.post(LIST)
    assert b"oops" not in response.body
    assert list(response.messages()) == [FILTERED]


@pytest.mark.parametrize(
    "stream",
    [
        f"data:{TEXT}\n\n",
        f"data:   {TEXT}\n\n",
        f"data\ndata: {TEXT}\n\n",
        f"\ufeffdata: {TEXT}\n\n",
        f"event:\ndata: {TEXT}\n\n",
        f"event: other\ndata: {TEXT}\nevent: message\n\n",
        f": a comment\rdata: {TEXT}\n\n",
    ],
    ids=range(7),
)
def test_every_spelling_of_an_event_is_inspected(gate, upstream, stream):
    serve(upstream, stream)
    assert gate.post(LIST).json == FILTERED


@pytest.mark.parametrize(
    "stream",
    [
        f"data: {TEXT}",
        f"data: {TEXT}\n",
        f"event: other\ndata: {TEXT}\n\n",
        f"event: message \ndata: {TEXT}\n\n",
        f"\ufeff\ufeffdata: {TEXT}\n\n",
        f": comment\u2028data: {TEXT}\n\n",
        f"id: 1\x0bdata: {TEXT}\n\n",
        f"data: {json.dumps(FILTERED)}\n\ndata: {TEXT}\n\n",
    ],
    ids=["no end", "half an end", "type", "spaced type", "BOMs", "U+2028", "VT", "second answer"],
)
def test_what_a_lenient_client_would_read_is_not_forwarded(gate, upstream, stream):
    serve(upstream, stream)
    assert MARKER.encode() not in gate.post(LIST).body


@pytest.mark.parametrize(
    "authz", [{}, {"authz": {"cluster": "authorizer"}}], ids=["alone", "authz"]
)
def test_a_server_can_wait_for_the_clients_answer(guard, upstream, authorizer, buffer, authz):
    gate = guard(buffer=buffer, **authz)
    next_request = upstream.by_hand()
    response = gate.begin(CALL)
    call = next_request()
    call.start()
    # The server's ids are its own, so this one may equal the call's.
    question = rpc.request("elicitation/create", {"message": "ok?"}, id=1)
    call.send(rpc.event(question))
    messages = response.messages()
    assert next(messages) == question

    accepted = gate.begin(rpc.result({"action": "accept"}, 1))
    reply = next_request()
    assert reply.json["result"] == {"action": "accept"}
    reply.respond(status=202, headers={})
    assert accepted.read().status == 202

    call.send(rpc.event(rpc.result(LEAKY)))
    call.finish()
    assert_redacted(next(messages)["result"])


class Resumed:
    """A request whose stream the server closed before it answered."""

    def __init__(self, gate, upstream, message):
        self.gate, self.upstream, self.session = gate, upstream, session()
        serve(upstream, "id: p0\ndata:\n\n")
        assert list(gate.post(message, self.session).events()) == [{"id": "p0", "data": ""}]

    def replay(self, message, headers=None):
        serve(self.upstream, rpc.event(message, "p1"))
        return self.gate.get(headers=(headers or self.session) | {"last-event-id": "p0"}).read()


def test_a_list_on_a_resumed_stream_is_filtered(gate, upstream):
    assert Resumed(gate, upstream, LIST).replay(LISTED).json == FILTERED


def test_a_result_on_a_resumed_stream_is_checked_each_time_it_is_replayed(gate, upstream):
    resumed = Resumed(gate, upstream, CALL)
    assert_redacted(resumed.replay(rpc.result(LEAKY)).json["result"])
    assert MARKER.encode() not in resumed.replay(rpc.result(LEAKY)).body


def test_an_unchecked_tools_result_passes_on_a_resumed_stream(gate, upstream):
    resumed = Resumed(gate, upstream, rpc.call("lookup", {}))
    assert resumed.replay(rpc.result(LEAKY)).json == rpc.result(LEAKY)


def test_a_pending_call_of_one_session_does_not_vouch_for_another(gate, upstream):
    resumed = Resumed(gate, upstream, rpc.call("lookup", {}))
    response = resumed.replay(rpc.result(LEAKY), session())
    assert (response.json["id"], response.error_code) == (1, "RESPONSE_UNMATCHED")


def test_a_reused_id_does_not_weaken_the_check_of_a_pending_call(gate, upstream):
    resumed = Resumed(gate, upstream, CALL)
    gate.post(rpc.request("ping"), resumed.session)
    assert MARKER.encode() not in resumed.replay(rpc.result(LEAKY)).body


@pytest.mark.parametrize("message", [LISTED, rpc.result(LEAKY)], ids=["list", "result"])
def test_a_result_that_nobody_asked_for_becomes_an_error(gate, upstream, message):
    serve(upstream, rpc.event(NOTE), rpc.event(message))
    response = gate.get(headers=session()).read()
    assert next(response.messages()) == NOTE
    assert response.error_code == "RESPONSE_UNMATCHED"
    assert MARKER.encode() not in response.body


@pytest.mark.parametrize(("first", "second"), [("balance", "lookup"), ("lookup", "balance")])
def test_a_checked_and_an_unchecked_call_cannot_share_an_id(gate, upstream, first, second):
    """A server sends both results to whichever request reached it last."""
    headers, next_request = session(), upstream.by_hand()
    response = gate.begin(rpc.call(first, {}), headers)
    exchange = next_request()
    assert gate.call(second, {}, headers).error_code == "MCP_INVALID_REQUEST"
    upstream.reset()
    upstream.call_result = rpc.structured_result({"ok": True})
    assert gate.call(second, {}, session()).error_code is None
    exchange.answer(upstream.call_result)
    assert response.error_code is None
    assert gate.call(second, {}, headers).error_code is None
