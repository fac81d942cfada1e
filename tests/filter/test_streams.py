"""Event streams are read as clients read them, and released event by event."""

import json

import pytest

from filter.examples import (
    FILTERED,
    LEAKY,
    LIST,
    LISTED,
    MARKER,
    assert_redacted,
    assert_redacted_answer,
    assert_refused,
    outcomes,
    session,
)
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
    ("stream", "data"),
    [
        (f"data: {TEXT}", []),
        (f"data: {TEXT}\n", []),
        (f"event: other\ndata: {TEXT}\n\n", [FILTERED]),
        (f"event: message \ndata: {TEXT}\n\n", [FILTERED]),
        (f"\ufeff\ufeffdata: {TEXT}\n\n", []),
        (f": comment\u2028data: {TEXT}\n\n", []),
        (f"id: 1\x0bdata: {TEXT}\n\n", []),
    ],
    ids=["no end", "half an end", "type", "spaced type", "BOMs", "U+2028", "VT"],
)
def test_what_a_lenient_client_would_read_is_filtered_or_dropped(gate, upstream, stream, data):
    serve(upstream, stream)
    response = gate.post(LIST)
    assert (response.status, response.headers["content-type"]) == (200, "text/event-stream")
    assert [json.loads(event["data"]) for event in response.events() if "data" in event] == data
    assert MARKER.encode() not in response.body


def test_a_second_answer_becomes_an_error(gate, upstream):
    serve(upstream, rpc.event(FILTERED), rpc.event(LISTED))
    response = gate.post(LIST)
    assert next(response.messages()) == FILTERED
    assert outcomes(response) == [(1, None), (1, "RESPONSE_UNMATCHED")]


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
        self.received_id = upstream.requests[-1].json["id"]

    def replay(self, result, headers=None):
        serve(self.upstream, rpc.event(rpc.result(result, self.received_id), "p1"))
        return self.gate.get(headers=(headers or self.session) | {"last-event-id": "p0"}).read()


def test_a_list_on_a_resumed_stream_is_filtered(gate, upstream):
    assert Resumed(gate, upstream, LIST).replay(LISTED["result"]).json == FILTERED


def test_a_result_on_a_resumed_stream_is_checked_each_time_it_is_replayed(gate, upstream):
    resumed = Resumed(gate, upstream, CALL)
    for _ in range(2):
        [message] = resumed.replay(LEAKY).messages()
        assert_redacted_answer(message)


def test_an_unchecked_tools_result_passes_on_a_resumed_stream(gate, upstream):
    resumed = Resumed(gate, upstream, rpc.call("lookup", {}))
    assert resumed.replay(LEAKY).json == rpc.result(LEAKY)


def test_a_pending_call_of_one_session_does_not_vouch_for_another(gate, upstream):
    resumed = Resumed(gate, upstream, rpc.call("lookup", {}))
    assert_refused(resumed.replay(LEAKY, session()), "RESPONSE_UNMATCHED")


@pytest.mark.parametrize(
    "reuse", [rpc.request("ping"), rpc.call("lookup", {})], ids=["ping", "call"]
)
def test_a_reused_id_does_not_weaken_the_check_of_a_pending_call(gate, upstream, reuse):
    resumed = Resumed(gate, upstream, CALL)
    upstream.reset()
    assert outcomes(gate.post(reuse, resumed.session)) == [(1, None)]
    [message] = resumed.replay(LEAKY).messages()
    assert_redacted_answer(message)


@pytest.mark.parametrize("message", [LISTED, rpc.result(LEAKY)], ids=["list", "result"])
def test_a_result_that_nobody_asked_for_becomes_an_error(gate, upstream, message):
    serve(upstream, rpc.event(NOTE), rpc.event(message))
    response = gate.get(headers=session()).read()
    note, error = response.messages()
    assert note == NOTE
    assert (error["id"], rpc.error_code(error)) == (1, "RESPONSE_UNMATCHED")
    assert MARKER.encode() not in response.body


@pytest.mark.parametrize(("first", "second"), [("balance", "lookup"), ("lookup", "balance")])
def test_a_checked_and_an_unchecked_call_can_share_an_id(gate, upstream, first, second):
    headers, next_request = session(), upstream.by_hand()
    responses, exchanges = {}, []
    for name in (first, second):
        responses[name] = gate.begin(rpc.call(name, {}), headers)
        exchanges.append(next_request())
    assert exchanges[0].json["id"] != exchanges[1].json["id"]
    for exchange in exchanges:
        exchange.answer(LEAKY)
    assert responses["lookup"].json == rpc.result(LEAKY)
    assert_redacted_answer(responses["balance"].json)
