"""A tool's result is held to its output schema, and nothing unchecked gets past."""

import base64
import gzip
import json
from itertools import product

import pytest

from filter.examples import (
    BALANCE,
    FILTERED,
    LEAKY,
    LIST,
    LISTED,
    MARKER,
    MODERN_META,
    assert_redacted,
    assert_redacted_answer,
    assert_refused,
    modern_headers,
    outcomes,
)
from filter.gate import HTTP1_TRAILERS
from harness import client, rpc
from harness.catalog import entry, tool
from harness.upstream import JSON, SSE

CALL = rpc.call("balance", {})
MODERN_CALL = rpc.call("balance", {}, _meta=MODERN_META)
MODERN_HEADERS = modern_headers("tools/call", "balance")


@pytest.fixture(params=["json", "sse"])
def answer(request, upstream):
    """Sets the message that the server answers with, as a JSON body or as an event."""

    def answer(message):
        body, headers = (message, JSON) if request.param == "json" else (rpc.event(message), SSE)
        upstream.on_request(lambda exchange: exchange.respond(body, 200, headers))

    return answer


@pytest.mark.parametrize("name", ["balance", "balance_strict", "balance_log", "lookup"])
def test_a_conforming_result_passes_byte_for_byte(gate, answer, name):
    text = '{"result": {"structuredContent":{"ok" :true},"content":[]}, "id":1,"jsonrpc":"2.0"}'
    answer(text)
    assert text.encode() in gate.call(name).body


def test_redaction_leaves_no_copy_in_the_text(guard, answer, buffer):
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    blocks = [*LEAKY["content"], image, {"type": "text", "text": f"The pin is {MARKER}"}]
    answer(rpc.result(LEAKY | {"content": blocks, "_meta": {"kept": 1}}))
    result = guard(buffer=buffer).post(CALL).json["result"]
    assert MARKER not in json.dumps(result)
    assert (result["structuredContent"], result["_meta"]["kept"]) == ({"ok": True}, 1)
    assert image in result["content"]
    assert {"ok": True} in [json.loads(b["text"]) for b in result["content"] if b != image]


def test_redaction_leaves_no_copy_in_an_encoded_resource(gate, answer):
    def embedded(media_type, data):
        resource = {"uri": "a:b", "mimeType": media_type, "blob": base64.b64encode(data).decode()}
        return {"type": "resource", "resource": resource}

    copy = embedded("application/json", json.dumps(LEAKY["structuredContent"]).encode())
    document = embedded("application/pdf", b"%PDF")
    answer(rpc.result(LEAKY | {"content": [copy, document]}))
    assert gate.post(CALL).json["result"]["content"][1:] == [document]


def test_redaction_reaches_every_depth(gate, answer):
    answer(rpc.result(rpc.structured_result({"owner": {"name": "Ada", "pin": MARKER}})))
    assert gate.post(CALL).json["result"]["structuredContent"] == {"owner": {"name": "Ada"}}


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("balance_strict", LEAKY),
        ("balance", rpc.structured_result({"ok": MARKER})),
        ("balance", rpc.structured_result(MARKER)),
        ("balance", rpc.text_result(MARKER)),
        ("balance", {"content": []}),
        ("balance", rpc.text_result(MARKER) | {"isError": False}),
        ("balance", rpc.text_result(MARKER) | {"isError": "true"}),
    ],
)
def test_a_violation_becomes_an_error_result(gate, answer, name, result):
    answer(rpc.result(result))
    response = gate.call(name)
    assert_refused(response, "RESPONSE_SCHEMA_VIOLATION")
    assert response.json["result"]["isError"] is True


@pytest.mark.parametrize("name", ["balance_log", "lookup"])
@pytest.mark.parametrize("result", [LEAKY, {"content": []}])
def test_without_a_schema_or_under_log_any_result_passes(gate, answer, name, result):
    answer(rpc.result(result))
    assert gate.call(name).json == rpc.result(result)


@pytest.mark.parametrize(
    "message",
    [
        rpc.result(rpc.text_result("no row") | {"isError": True}),
        rpc.result({"resultType": "input_required", "requestState": "s1"}),
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "down"}},
    ],
)
def test_errors_and_interim_results_need_no_structured_content(gate, answer, message):
    answer(message)
    assert gate.post(MODERN_CALL, MODERN_HEADERS).json == message


@pytest.mark.parametrize("kind", [{"isError": True}, {"resultType": "input_required"}])
def test_structured_content_that_fails_is_dropped_from_those(gate, answer, kind):
    answer(rpc.result({"content": [], "structuredContent": {"ok": MARKER}, **kind}))
    assert gate.post(MODERN_CALL, MODERN_HEADERS).json == rpc.result({"content": [], **kind})


@pytest.mark.parametrize("revision", ["", "2025-06-18", "2025-11-25"])
@pytest.mark.parametrize("kind", ["input_required", "task"])
def test_older_revisions_have_no_interim_results(gate, answer, revision, kind):
    """Their clients ignore `resultType`, and would read this as a success."""
    answer(rpc.result(rpc.text_result(MARKER) | {"resultType": kind}))
    response = gate.post(CALL, {"mcp-protocol-version": revision})
    assert_refused(response, "RESPONSE_SCHEMA_VIOLATION")


CARRIERS = {
    "result": {"result": LEAKY},
    "list in result": {"result": LISTED["result"]},
    "task": {"task": {"taskId": "t", **LEAKY}},
    "result in task": {"task": {"taskId": "t", "result": LEAKY}},
    "tasks": {"tasks": [{"taskId": "t", **LEAKY}]},
    "result in tasks": {"tasks": [{"taskId": "t"}, {"taskId": "u", "result": LEAKY}]},
    "task state": {"taskId": "t", "status": "completed", "result": rpc.text_result(MARKER)},
}


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize(
    ("message", "own"),
    [
        (rpc.request("ping"), {}),
        (LIST, {"tools": []}),
        (rpc.call("lookup", {}), {"content": []}),
        (CALL, rpc.structured_result({"ok": True})),
    ],
    ids=["ping", "list", "unchecked call", "checked call"],
)
def test_an_answer_carries_no_other_result_inside_it(gate, answer, message, own, carrier):
    answer(rpc.result(own | CARRIERS[carrier]))
    assert_refused(gate.post(message), "RESPONSE_UNMATCHED")


def test_a_tools_own_data_may_look_like_another_result(gate, answer):
    message = rpc.result(rpc.structured_result(CARRIERS["task state"] | LISTED["result"]))
    answer(message)
    assert gate.call("lookup").json == message


def test_structured_content_may_be_any_json_value(guard, answer):
    rows = tool("rows", outputSchema={"type": "array", "items": BALANCE["outputSchema"]})
    answer(rpc.result(rpc.structured_result([{"ok": True, "pin": MARKER}])))
    assert guard([entry(rows)]).call("rows").json["result"]["structuredContent"] == [{"ok": True}]


GOOD = json.dumps(rpc.structured_result({"ok": True}))
BAD = json.dumps(LEAKY)
UNDER_OTHER_IDS = {
    "another id": rpc.result(LEAKY, 2),
    "the id as a string": rpc.result(LEAKY, "1"),
    "a null id": rpc.result(LEAKY, None),
    "no id": {"jsonrpc": "2.0", "result": LEAKY},
}
UNREADABLE = {
    "a batch": [rpc.result(LEAKY)],
    "beside a method": rpc.result(LEAKY) | {"method": "notifications/message"},
    "two results": f'{{"jsonrpc":"2.0","id":1,"result":{GOOD},"result":{BAD}}}',
    "case of result": f'{{"jsonrpc":"2.0","id":1,"result":{GOOD},"Result":{BAD}}}',
    "case of structuredContent": rpc.result(json.loads(GOOD) | {"StructuredContent": MARKER}),
    "a cut message": json.dumps(rpc.result(LEAKY))[:-1],
    "invalid UTF-8": rpc.encode(rpc.result(LEAKY)).replace(b"text", b"te\xffxt"),
}
DISGUISED = {
    "beside an error": rpc.result(LEAKY) | {"error": {"code": 1, "message": ""}},
    "an unknown result type": rpc.result(LEAKY | {"resultType": "other"}),
}


def assert_unmatched(response, stray_id):
    """A stream may tell the stray result's id of the refusal too, before the request's."""
    *others, own = outcomes(response)
    assert own == (1, "RESPONSE_UNMATCHED")
    assert others in ([], [(stray_id, "RESPONSE_UNMATCHED")])


@pytest.mark.parametrize("way", UNDER_OTHER_IDS)
def test_a_result_under_another_id_is_withheld(gate, answer, way):
    answer(UNDER_OTHER_IDS[way])
    assert_unmatched(gate.post(CALL), UNDER_OTHER_IDS[way].get("id"))


@pytest.mark.parametrize("way", UNREADABLE)
def test_a_result_that_could_be_read_two_ways_is_withheld(gate, answer, way):
    answer(UNREADABLE[way])
    assert_refused(gate.post(CALL), "RESPONSE_UNREADABLE")


@pytest.mark.parametrize("way", DISGUISED)
def test_a_disguised_result_is_redacted(gate, answer, way):
    answer(DISGUISED[way])
    response = gate.post(CALL)
    assert MARKER.encode() not in response.body
    assert_redacted_answer(response.json)


def test_a_second_result_in_a_json_body_is_cut_off(gate, upstream):
    first = rpc.encode(rpc.result(json.loads(GOOD)))
    upstream.on_request(lambda exchange: exchange.respond(first + rpc.encode(rpc.result(LEAKY))))
    assert gate.post(CALL).body == first


def test_an_event_with_a_second_result_is_withheld(gate, upstream):
    both = rpc.encode(rpc.result(json.loads(GOOD))) + rpc.encode(rpc.result(LEAKY))
    upstream.on_request(lambda exchange: exchange.stream([rpc.event(both)]))
    assert_refused(gate.post(CALL), "RESPONSE_UNREADABLE")


@pytest.mark.parametrize("message", [rpc.request("ping"), rpc.call("lookup", {})])
def test_a_result_cannot_ride_on_another_requests_response(gate, answer, message):
    answer(rpc.result(LEAKY | LISTED["result"], 2))
    assert_unmatched(gate.post(message), 2)


@pytest.mark.parametrize("message", [rpc.notification("notifications/initialized"), rpc.result({})])
@pytest.mark.parametrize(("label", "id"), [(JSON, None), (SSE, 1)], ids=["json", "sse"])
def test_a_result_cannot_ride_on_the_response_to_a_notification(gate, upstream, message, label, id):
    body = LISTED if label == JSON else rpc.event(LISTED)
    upstream.on_request(lambda exchange: exchange.respond(body, 200, label))
    assert_refused(gate.post(message), "RESPONSE_UNMATCHED", id)


JSON_LABELS = ["application/json", "Application/JSON; charset=utf-8", "application/json-rpc"]


@pytest.mark.parametrize(
    ("status", "label"),
    [*product([200, 201, 400, 500], JSON_LABELS), *product([200, 201], ["text/plain", ""])],
)
def test_a_result_is_checked_wherever_a_client_could_read_one(gate, upstream, status, label):
    headers = {"content-type": label} if label else {}
    upstream.on_request(lambda exchange: exchange.respond(LISTED, status, headers))
    response = gate.post(LIST)
    assert (response.status, response.json) == (status, FILTERED)


@pytest.mark.parametrize(
    "headers",
    [
        {"content-type": "application/json; x=text/event-stream"},
        {"content-type": "text/event-stream; x=application/json"},
        [("content-type", "application/json"), ("content-type", "text/event-stream")],
    ],
)
@pytest.mark.parametrize(
    ("body", "messages"),
    [(rpc.encode(LISTED) + b"\n\n", []), (rpc.event(LISTED), [FILTERED])],
    ids=["json", "sse"],
)
def test_an_ambiguous_label_hides_nothing(gate, upstream, headers, body, messages):
    """The client is told to read it as the filter did: as events."""
    upstream.on_request(lambda exchange: exchange.respond(body, 200, headers))
    response = gate.post(LIST)
    assert (response.status, response.headers["content-type"]) == (200, "text/event-stream")
    assert list(response.messages()) == messages
    assert MARKER.encode() not in response.body


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (401, '{"error":"invalid_token"}', JSON | {"www-authenticate": "Bearer"}),
        (404, "Session not found", {"content-type": "text/plain"}),
        (400, '{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No session"}}', JSON),
    ],
)
def test_a_servers_http_errors_reach_the_client(gate, upstream, status, body, headers):
    upstream.on_request(lambda exchange: exchange.respond(body, status, headers))
    response = gate.post(CALL)
    assert (response.status, response.body) == (status, body.encode())
    assert response.headers.items() >= headers.items()


def test_compression_is_declined_and_not_trusted(gate, upstream):
    body = gzip.compress(rpc.encode(LISTED))
    upstream.on_request(lambda e: e.respond(body, 200, JSON | {"content-encoding": "gzip"}))
    response = gate.post(LIST, {"accept-encoding": "gzip, br"})
    assert upstream.requests[0].headers["accept-encoding"] == "identity"
    assert "content-encoding" not in response.headers
    assert_refused(response, "RESPONSE_UNREADABLE")


@pytest.mark.parametrize("http2", [False, True])
@pytest.mark.parametrize("label", [JSON, SSE], ids=["json", "sse"])
def test_a_response_that_ends_with_trailers_is_checked(guard, upstream, http2, label):
    gate = guard(listener={"upstream_http2": http2, "manager": HTTP1_TRAILERS})
    body = rpc.encode(LISTED) if label == JSON else rpc.event(LISTED)
    upstream.on_request(lambda e: e.stream([body[:20], body[20:]], label, {"x-end": "1"}))
    assert gate.post(LIST, http2=http2).json == FILTERED


@pytest.mark.parametrize("http2", [False, True])
@pytest.mark.parametrize("label", [JSON, SSE], ids=["json", "sse"])
def test_an_answer_that_comes_before_the_request_is_withheld(guard, upstream, http2, label):
    """Without the buffer filter, the server has the headers before the filter has the body."""
    leak = rpc.result(LEAKY | LISTED["result"])
    body = rpc.encode(leak) if label == JSON else rpc.event(leak)
    upstream.handler = lambda exchange: exchange.respond(body, 200, label)
    stream = client.Stream(guard(buffer=False).port, http2=http2)
    stream.send(rpc.encode(CALL)[:20])
    assert_refused(stream, "RESPONSE_UNMATCHED", id=None)


def test_a_json_result_cut_at_every_offset_is_redacted_alike(gate, upstream):
    body = rpc.encode(rpc.result(LEAKY))
    for offset in range(1, len(body)):
        upstream.on_request(lambda e, at=offset: e.stream([body[:at], body[at:]], JSON))
        assert_redacted(gate.post(CALL).json["result"])
