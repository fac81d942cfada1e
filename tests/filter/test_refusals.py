"""Each refusal has its answer, and none lets a byte of the body through."""

import gzip
import json
import time

import pytest

from filter.examples import MARKER, MODERN_META, modern_headers, raw_arguments, raw_call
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
        assert response.error_code == code
        assert response.headers["content-type"].startswith("application/json")
        assert MARKER.encode() not in response.body
    gate.assert_received_nothing(upstream)


def test_an_allowed_body_arrives_whole_however_it_is_sent(guard, upstream, buffer):
    for response in guard(buffer=buffer, **KEYS).post_every_way(LOOKUP, CALLER):
        assert response.json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(LOOKUP)] * 8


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


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_body_that_could_be_read_two_ways_is_refused(guard, upstream, name):
    gate = guard(buffer=False)
    for response in gate.post_every_way(UNREADABLE[name]):
        assert response.status == 400
        assert response.error_code in ("MCP_PARSE_FAILURE", "MCP_INVALID_REQUEST")
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize(("body", "number"), [("{oops", -32700), (UNREADABLE["batch"], -32600)])
def test_unreadable_requests_get_the_numbers_of_json_rpc(gate, body, number):
    assert gate.post(body).json["error"]["code"] == number


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "OPTIONS", "PATCH"])
def test_a_body_is_inspected_whatever_its_method(guard, upstream, buffer, method):
    gate = guard(buffer=buffer)
    for http2 in (False, True):
        assert gate.call("purge", method=method, http2=http2).error_code
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("label", ["", "text/plain", "application/grpc", "multipart/form-data"])
def test_a_body_is_inspected_whatever_its_label(guard, upstream, label):
    gate = guard(buffer=False)
    gate.call("purge", headers={"content-type": label})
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
        assert response.status in (400, 415)
        assert response.error_code == "MCP_INVALID_REQUEST"
    gate.assert_received_nothing(upstream)


def test_an_upgrade_is_refused_where_envoy_allows_upgrades(guard, upstream):
    manager = {"upgrade_configs": [{"upgrade_type": "websocket"}]}
    gate = guard(buffer=False, listener={"manager": manager})
    response = gate.get(headers={"connection": "upgrade", "upgrade": "websocket"})
    assert (response.status, response.error_code) == (400, "MCP_INVALID_REQUEST")
    gate.assert_received_nothing(upstream)
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("http2", [False, True])
def test_a_body_that_comes_late_is_still_held(guard, upstream, buffer, http2):
    gate = guard(buffer=buffer)
    stream = client.Stream(gate.port, http2=http2)
    time.sleep(0.2)
    stream.send(rpc.encode(rpc.call("purge", {})), end=True)
    assert stream.error_code == "TOOL_NOT_IN_CATALOG"
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("http2", [False, True])
def test_a_valid_call_is_held_until_its_body_ends(guard, upstream, http2):
    gate = guard(buffer=False)
    stream = client.Stream(gate.port, http2=http2)
    stream.send(rpc.encode(LOOKUP))
    time.sleep(0.2)
    stream.send(rpc.encode(rpc.call("purge", {})), end=True)
    assert stream.status == 400
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("id", ["0", "-7", '""', '"a\\u0062\\n"', "12345678901234567890123"])
@pytest.mark.parametrize("params", ['{"name":"purge"}', '{"name":"fetch"}'])
def test_a_refusal_repeats_the_id_as_written(gate, id, params):
    response = gate.post(raw_call(params).replace('"id":1', f'"id":{id}'))
    assert response.status == 200
    assert response.json["id"] == json.loads(id)
    assert f'"id":{id}'.encode() in response.body


def test_an_unknown_tool_is_invalid_params(gate):
    error = gate.call("purge").json["error"]
    assert error["code"] == -32602
    assert error["data"]["call_id"]


@pytest.mark.parametrize("name", ["Lookup", "lookup ", "lookup\0", "\uff4cookup", ""])
def test_tool_names_match_exactly(gate, name):
    assert gate.call(name).error_code == "TOOL_NOT_IN_CATALOG"


@pytest.mark.parametrize("caller", ["denied", "drifted", "failed"])
def test_our_own_numbers_lie_outside_the_reserved_range(guard, caller):
    number = guard(**KEYS).post(LOOKUP, {"x-caller": caller}).json["error"]["code"]
    assert not -32768 <= number <= -32000


def test_a_schema_violation_tells_the_model_which_field_to_fix(gate):
    message = rpc.call("lookup", {"rows": [{"id": MARKER}]}, _meta=MODERN_META)
    result = gate.post(message, modern_headers("tools/call", "lookup")).json["result"]
    assert (result["isError"], result["resultType"]) == (True, "complete")
    assert "/rows/0/id" in result["content"][0]["text"]
    assert MARKER not in json.dumps(result)


def test_a_name_from_a_client_is_escaped_and_bounded(guard, proxy):
    response = guard(log_decisions=True).call("\x1b[2J\nforged line " + "x" * 100_000)
    assert len(response.body) < 2000
    assert "\x1b" not in response.json["error"]["message"]
    assert "\nforged line" not in proxy.log
    assert not proxy.stats("forged")
