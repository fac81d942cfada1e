"""A tool's result is held to its output schema, and nothing unchecked gets past."""

import base64
import gzip
import json
from itertools import product

import pytest

from filter.examples import BALANCE, FILTERED, LEAKY, LIST, LISTED, MARKER, assert_redacted
from harness import client, rpc
from harness.catalog import entry, tool
from harness.upstream import JSON, SSE

CALL = rpc.call("balance", {})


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
    assert response.error_code == "RESPONSE_SCHEMA_VIOLATION"
    assert (response.json["id"], response.json["result"]["isError"]) == (1, True)
    assert MARKER.encode() not in response.body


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
    assert gate.post(CALL).json == message


@pytest.mark.parametrize("kind", [{"isError": True}, {"resultType": "input_required"}])
def test_structured_content_that_fails_is_dropped_from_those(gate, answer, kind):
    answer(rpc.result({"content": [], "structuredContent": {"ok": MARKER}, **kind}))
    result = gate.post(CALL).json["result"]
    assert "structuredContent" not in result
    assert result.items() >= kind.items()


def test_structured_content_may_be_any_json_value(guard, answer):
    rows = tool("rows", outputSchema={"type": "array", "items": BALANCE["outputSchema"]})
    answer(rpc.result(rpc.structured_result([{"ok": True, "pin": MARKER}])))
    assert guard([entry(rows)]).call("rows").json["result"]["structuredContent"] == [{"ok": True}]


GOOD = json.dumps(rpc.structured_result({"ok": True}))
BAD = json.dumps(LEAKY)
SMUGGLED = {
    "another id": rpc.result(LEAKY, 2),
    "the id as a string": rpc.result(LEAKY, "1"),
    "a null id": rpc.result(LEAKY, None),
    "no id": {"jsonrpc": "2.0", "result": LEAKY},
    "a batch": [rpc.result(LEAKY)],
    "beside a method": rpc.result(LEAKY) | {"method": "notifications/message"},
    "beside an error": rpc.result(LEAKY) | {"error": {"code": 1, "message": ""}},
    "two results": f'{{"jsonrpc":"2.0","id":1,"result":{GOOD},"result":{BAD}}}',
    "case of result": f'{{"jsonrpc":"2.0","id":1,"result":{GOOD},"Result":{BAD}}}',
    "case of structuredContent": rpc.result(json.loads(GOOD) | {"StructuredContent": MARKER}),
    "trailing data": json.dumps(rpc.result(json.loads(GOOD))) + json.dumps(rpc.result(LEAKY)),
    "a cut message": json.dumps(rpc.result(LEAKY))[:-1],
    "invalid UTF-8": rpc.encode(rpc.result(LEAKY)).replace(b"text", b"te\xffxt"),
    "an unknown result type": rpc.result(LEAKY | {"resultType": "other"}),
}


@pytest.mark.parametrize("way", SMUGGLED)
def test_no_result_is_smuggled_past_the_check(gate, answer, way):
    answer(SMUGGLED[way])
    response = gate.post(CALL)
    assert MARKER.encode() not in response.body
    assert response.json["id"] == 1, "the client is left without an answer"


@pytest.mark.parametrize("message", [rpc.request("ping"), rpc.call("lookup", {})])
def test_a_result_cannot_ride_on_another_requests_response(gate, answer, message):
    answer(rpc.result(LEAKY | LISTED["result"], 2))
    assert MARKER.encode() not in gate.post(message).body


@pytest.mark.parametrize("message", [rpc.notification("notifications/initialized"), rpc.result({})])
def test_a_result_cannot_ride_on_the_response_to_a_notification(gate, answer, message):
    answer(LISTED)
    assert MARKER.encode() not in gate.post(message).body


JSON_LABELS = ["application/json", "Application/JSON; charset=utf-8", "application/json-rpc"]


@pytest.mark.parametrize(
    ("status", "label"),
    [*product([200, 201, 400, 500], JSON_LABELS), *product([200, 201], ["text/plain", ""])],
)
def test_a_result_is_checked_wherever_a_client_could_read_one(gate, upstream, status, label):
    headers = {"content-type": label} if label else {}
    upstream.on_request(lambda exchange: exchange.respond(LISTED, status, headers))
    assert MARKER.encode() not in gate.post(LIST).body


@pytest.mark.parametrize(
    "headers",
    [
        {"content-type": "application/json; x=text/event-stream"},
        {"content-type": "text/event-stream; x=application/json"},
        [("content-type", "application/json"), ("content-type", "text/event-stream")],
    ],
)
@pytest.mark.parametrize(
    "body", [rpc.encode(LISTED) + b"\n\n", rpc.event(LISTED)], ids=["json", "sse"]
)
def test_an_ambiguous_label_hides_nothing(gate, upstream, headers, body):
    upstream.on_request(lambda exchange: exchange.respond(body, 200, headers))
    assert MARKER.encode() not in gate.post(LIST).body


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
    assert (response.json["id"], response.error_code) == (1, "RESPONSE_UNREADABLE")


@pytest.mark.parametrize("http2", [False, True])
@pytest.mark.parametrize("label", [JSON, SSE], ids=["json", "sse"])
def test_a_response_that_ends_with_trailers_is_checked(guard, upstream, http2, label):
    gate = guard(listener={"upstream_http2": http2})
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
    assert MARKER.encode() not in stream.body


def test_a_json_result_cut_at_every_offset_is_redacted_alike(gate, upstream):
    body = rpc.encode(rpc.result(LEAKY))
    for offset in range(1, len(body)):
        upstream.on_request(lambda e, at=offset: e.stream([body[:at], body[at:]], JSON))
        assert_redacted(gate.post(CALL).json["result"])
