"""Each refusal has its answer, and none lets a byte of the body through."""

import gzip
import json
import time

import pytest

from filter.examples import (
    MARKER,
    MODERN_META,
    assert_refused,
    modern_headers,
    raw_arguments,
    raw_call,
)
from filter.gate import HTTP1_TRAILERS, TRAILERS
from harness import client, rpc
from harness.authorizer import allow, deny

KEYS = {
    "authz": {"cluster": "authorizer"},
    "identity": {"source": "header", "trusted_header": "x-caller"},
    "limits": {"request_bytes": 2000},
}
CALLER = {"x-caller": "agent"}
LOOKUP = rpc.call("lookup", {"q": "x"})
ALSO_A_FORM = rpc.call("lookup", {"q": "&jsonrpc=2.0&id=1&method=tools/call&params[name]=purge&"})

# Code: message, headers, status in the `mcp` style, status in the `http` style.
REFUSALS = {
    "TOOL_NOT_IN_CATALOG": (rpc.call("purge", {}), CALLER, 200, 403),
    "SCHEMA_VIOLATION": (rpc.call("lookup", {"limit": MARKER}), CALLER, 200, 422),
    "POLICY_DENY": (LOOKUP, {"x-caller": "denied"}, 200, 403),
    "CATALOG_DRIFT": (LOOKUP, {"x-caller": "drifted"}, 200, 503),
    "AUTHZ_UNAVAILABLE": (LOOKUP, {"x-caller": "failed"}, 200, 503),
    "IDENTITY_REQUIRED": (LOOKUP, {}, 403, 403),
    "MCP_PARSE_FAILURE": ('{"jsonrpc":"2.0",', CALLER, 400, 400),
    "MCP_INVALID_REQUEST": ([LOOKUP], CALLER, 400, 400),
    "REQUEST_TOO_LARGE": (rpc.call("lookup", {"q": "x" * 2000}), CALLER, 413, 413),
}
BEFORE_THE_ID_IS_READ = {
    "IDENTITY_REQUIRED",
    "MCP_PARSE_FAILURE",
    "MCP_INVALID_REQUEST",
    "REQUEST_TOO_LARGE",
}


@pytest.fixture(autouse=True)
def decisions(authorizer):
    replies = {"denied": deny(), "drifted": deny(error_code="CATALOG_DRIFT"), "failed": None}
    authorizer.decide = lambda check: replies.get(check.source.principal, allow())


@pytest.mark.parametrize("style", ["mcp", "http"])
@pytest.mark.parametrize("code", REFUSALS)
def test_a_refused_body_never_reaches_the_server(guard, upstream, buffer, code, style):
    message, headers, mcp_status, http_status = REFUSALS[code]
    gate = guard(buffer=buffer, refusals=style, **KEYS)
    for response in gate.post_every_way(message, headers):
        assert response.status == (mcp_status if style == "mcp" else http_status)
        assert_refused(response, code, id=None if code in BEFORE_THE_ID_IS_READ else 1)
        assert response.headers["content-type"].startswith("application/json")
    gate.assert_received_nothing(upstream)


def test_an_allowed_body_arrives_whole_however_it_is_sent(guard, upstream, buffer):
    for response in guard(buffer=buffer, **KEYS).post_every_way(LOOKUP, CALLER):
        assert response.json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(LOOKUP)] * 8


def test_a_body_is_held_where_envoy_passes_http1_trailers(guard, upstream, buffer):
    gate = guard(buffer=buffer, listener={"manager": HTTP1_TRAILERS}, **KEYS)
    denied = gate.post(LOOKUP, {"x-caller": "denied"}, trailers=TRAILERS)
    assert_refused(denied, "POLICY_DENY")
    assert_refused(gate.call("purge", {}, CALLER, trailers=TRAILERS), "TOOL_NOT_IN_CATALOG")
    redacted = gate.call("lookup", {"q": "x", "junk": MARKER}, CALLER, trailers=TRAILERS)
    assert redacted.json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(LOOKUP)]
    if not buffer:  # The buffer filter sets a length, and HTTP/1 then has no place for them.
        assert TRAILERS in [request.trailers for request in upstream.requests]


UNREADABLE = {
    "batch": f" \n[{json.dumps(rpc.call('purge', {}))}]",
    "empty batch": "[]",
    "scalar": "12345",
    "trailing data": json.dumps(LOOKUP) + json.dumps(rpc.call("purge", {})),
    "trailing NUL": json.dumps(LOOKUP) + "\0",
    "duplicate name": raw_call('{"name":"lookup","name":"purge"}'),
    "escaped duplicate name": raw_call('{"name":"lookup","n\\u0061me":"purge"}'),
    "duplicate in a free-form map": raw_arguments('{"labels":{"a":{"b":1,"\\u0062":2}}}'),
    "duplicate method": '{"jsonrpc":"2.0","id":1,"method":"tools/call","method":"ping"}',
    "case of name": raw_call('{"name":"lookup","NAME":"purge"}'),
    "case of arguments": raw_call('{"name":"lookup","Arguments":{"junk":1}}'),
    "long s in arguments": raw_call('{"name":"lookup","argument\u017f":{"junk":1}}'),
    "case of method": '{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}',
    "case of params": raw_call('{"name":"lookup"},"PARAMS":{"name":"purge"}'),
    "method beside a result": '{"jsonrpc":"2.0","id":1,"result":{},"METHOD":"tools/call"}',
    "invalid UTF-8": raw_arguments('{"q":"?"}').encode().replace(b"?", b"\xff"),
    "UTF-16": json.dumps(rpc.call("purge", {})).encode("utf-16"),
    "comment": raw_call('{"name":"lookup"/*,"name":"purge"*/}'),
    "NaN": raw_arguments('{"limit":NaN}'),
    "call without an id": '{"jsonrpc":"2.0","method":"tools/call","params":{"name":"lookup"}}',
    "call with a null id": rpc.call("lookup", {}, id=None),
    "call with an object as id": rpc.call("lookup", {}, id={}),
    "name that is no string": raw_call('{"name":["lookup"]}'),
    "params by position": raw_call('["purge",{}]'),
    "too deep": raw_arguments('{"labels":{"a":' + "[" * 70 + "]" * 70 + "}}"),
}
NOT_JSON = {"trailing data", "trailing NUL", "invalid UTF-8", "UTF-16", "comment", "NaN"}
WITH_A_READABLE_ID = {
    "case of name",
    "case of arguments",
    "long s in arguments",
    "case of method",
    "case of params",
    "name that is no string",
    "params by position",
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_body_that_could_be_read_two_ways_is_refused(guard, upstream, name):
    gate = guard(buffer=False)
    code = "MCP_PARSE_FAILURE" if name in NOT_JSON else "MCP_INVALID_REQUEST"
    for response in gate.post_every_way(UNREADABLE[name]):
        assert response.status == 400
        assert_refused(response, code, id=1 if name in WITH_A_READABLE_ID else None)
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize(("body", "number"), [("{oops", -32700), (UNREADABLE["batch"], -32600)])
def test_unreadable_requests_get_the_numbers_of_json_rpc(gate, body, number):
    message = gate.post(body).json
    assert (message["id"], message["error"]["code"]) == (None, number)


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "OPTIONS", "PATCH"])
def test_a_body_is_inspected_whatever_its_method(guard, upstream, buffer, method):
    gate = guard(buffer=buffer)
    for http2 in (False, True):
        assert_refused(gate.call("purge", method=method, http2=http2), "TOOL_NOT_IN_CATALOG")
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize(
    ("label", "code", "id"),
    [
        ("", "TOOL_NOT_IN_CATALOG", 1),
        ("text/plain", "TOOL_NOT_IN_CATALOG", 1),
        ("multipart/form-data", "MCP_INVALID_REQUEST", None),
    ],
)
def test_a_body_is_inspected_whatever_its_label(guard, upstream, label, code, id):
    gate = guard(buffer=False)
    assert_refused(gate.call("purge", headers={"content-type": label}), code, id)
    gate.assert_received_nothing(upstream)


def test_a_body_that_is_labelled_grpc_is_refused_in_grpcs_form(guard, upstream):
    gate = guard(buffer=False)
    response = gate.call("purge", headers={"content-type": "application/grpc"})
    assert "MCP_INVALID_REQUEST" in response.headers["grpc-message"]
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("label", ["", "text/plain;charset=UTF-8", 'Application/JSON ; a="b"'])
def test_a_call_passes_under_any_label_that_means_json(gate, label):
    assert gate.call("lookup", headers={"content-type": label}).error_code is None


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (gzip.compress(rpc.encode(LOOKUP)), [("content-encoding", "gzip")]),
        (LOOKUP, [("content-encoding", "br")]),
        (LOOKUP, [("content-encoding", "identity"), ("content-encoding", "gzip")]),
        (LOOKUP, [("content-type", "application/json; charset=utf-7")]),
        (ALSO_A_FORM, [("content-type", "application/x-www-form-urlencoded; a=application/json")]),
        (ALSO_A_FORM, [("content-type", "application/json"), ("content-type", "multipart/mixed")]),
    ],
    ids=["gzip", "br", "second header", "charset", "form", "second label"],
)
def test_a_body_that_the_server_would_decode_is_refused(guard, upstream, buffer, body, headers):
    gate = guard(buffer=buffer)
    for response in gate.post_every_way(body, headers):
        assert response.status == 400
        assert_refused(response, "MCP_INVALID_REQUEST", id=None)
    gate.assert_received_nothing(upstream)


def test_an_upgrade_is_refused_where_envoy_allows_upgrades(guard, upstream):
    manager = {"upgrade_configs": [{"upgrade_type": "websocket"}]}
    gate = guard(buffer=False, listener={"manager": manager})
    response = gate.get(headers={"connection": "upgrade", "upgrade": "websocket"})
    assert response.status == 400
    assert_refused(response, "MCP_INVALID_REQUEST", id=None)
    gate.assert_received_nothing(upstream)
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("http2", [False, True])
def test_a_body_that_comes_late_is_still_held(guard, upstream, buffer, http2):
    gate = guard(buffer=buffer)
    stream = client.Stream(gate.port, http2=http2)
    time.sleep(0.2)
    stream.send(rpc.encode(rpc.call("purge", {})), end=True)
    assert_refused(stream, "TOOL_NOT_IN_CATALOG")
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("http2", [False, True])
def test_a_valid_call_is_held_until_its_body_ends(guard, upstream, http2):
    gate = guard(buffer=False)
    stream = client.Stream(gate.port, http2=http2)
    stream.send(rpc.encode(LOOKUP))
    time.sleep(0.2)
    stream.send(rpc.encode(rpc.call("purge", {})), end=True)
    assert stream.status == 400
    assert_refused(stream, "MCP_PARSE_FAILURE", id=None)
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("id", ["0", "-7", '""', '"a\\u0062\\n"', "12345678901234567890123"])
@pytest.mark.parametrize(
    ("name", "code"), [("purge", "TOOL_NOT_IN_CATALOG"), ("fetch", "SCHEMA_VIOLATION")]
)
def test_a_refusal_repeats_the_id_as_written(gate, id, name, code):
    response = gate.post(raw_call(f'{{"name":"{name}"}}').replace('"id":1', f'"id":{id}'))
    assert response.status == 200
    assert_refused(response, code, json.loads(id))
    assert f'"id":{id}'.encode() in response.body


def test_an_unknown_tool_is_invalid_params(gate):
    response = gate.call("purge")
    assert_refused(response, "TOOL_NOT_IN_CATALOG")
    error = response.json["error"]
    assert error["code"] == -32602
    assert error["data"]["call_id"]


@pytest.mark.parametrize("name", ["Lookup", "lookup ", "lookup\0", "\uff4cookup", ""])
def test_tool_names_match_exactly(gate, name):
    assert_refused(gate.call(name), "TOOL_NOT_IN_CATALOG")


@pytest.mark.parametrize("code", ["POLICY_DENY", "CATALOG_DRIFT", "AUTHZ_UNAVAILABLE"])
def test_our_own_numbers_lie_outside_the_reserved_range(guard, code):
    message, headers, *_ = REFUSALS[code]
    response = guard(**KEYS).post(message, headers)
    assert_refused(response, code)
    number = response.json["error"]["code"]
    assert not -32768 <= number <= -32000


def test_a_schema_violation_tells_the_model_which_field_to_fix(gate):
    message = rpc.call("lookup", {"rows": [{"id": MARKER}]}, _meta=MODERN_META)
    response = gate.post(message, modern_headers("tools/call", "lookup"))
    assert_refused(response, "SCHEMA_VIOLATION")
    result = response.json["result"]
    assert (result["isError"], result["resultType"]) == (True, "complete")
    assert "/rows/0/id" in result["content"][0]["text"]


def test_a_name_from_a_client_is_escaped_and_bounded(guard, proxy):
    response = guard(log_decisions=True).call("\x1b[2J\nforged line " + "x" * 100_000)
    assert_refused(response, "TOOL_NOT_IN_CATALOG")
    assert len(response.body) < 2000
    assert "\x1b" not in response.json["error"]["message"]
    assert "\nforged line" not in proxy.log
    assert not proxy.stats("forged")
