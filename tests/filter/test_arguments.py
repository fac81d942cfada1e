"""What the server receives of a call's arguments, in each mode."""

import pytest

from filter.examples import (
    INTEGER,
    MARKER,
    STRING,
    assert_refused,
    modern_headers,
    outcomes,
    raw_arguments,
    raw_call,
    record,
)
from harness import rpc
from harness.catalog import entry, tool

ODDLY_WRITTEN = (
    ' {"params" : {"arguments":{ "q":"\\u00e9\\/é😀", "limit":1e2,\r\n'
    '"labels":{"n":123456789012345678901234567890,"f":1.10}},\t"name":"NAME"},'
    '"method":"tools\\/call","id":"\\u0031","jsonrpc":"2.0"}\n'
)


@pytest.mark.parametrize("name", ["lookup", "lookup_strict", "lookup_log"])
def test_valid_arguments_pass_byte_for_byte(guard, upstream, buffer, name):
    body = ODDLY_WRITTEN.replace("NAME", name).encode()
    for response in guard(buffer=buffer).post_every_way(body):
        assert response.json["result"] == upstream.call_result
    assert upstream.bodies() == [body] * 8


# Arguments with undeclared members, and what is left of them.
EXTRAS = [
    ('{"q":"é","junk":"xxxxxxxxxxxx"}', '{"q":"é"}'),
    ('{"junk":1,"q":"\\u00e9","more":[{}],"limit":1e2}', '{"q":"\\u00e9","limit":1e2}'),
    ('{"junk":1,"more":2}', "{}"),
    ('{"where":{"junk":1,"field":"a"}}', '{"where":{"field":"a"}}'),
    ('{"rows":[{"id":1},{"id":2,"junk":{"id":3}}]}', '{"rows":[{"id":1},{"id":2}]}'),
    ('{"labels":{"any":{"thing":1.10}},"junk":1}', '{"labels":{"any":{"thing":1.10}}}'),
]


@pytest.mark.parametrize(("sent", "left"), EXTRAS)
def test_redact_removes_undeclared_members_and_nothing_else(guard, upstream, buffer, sent, left):
    for response in guard(buffer=buffer).post_every_way(raw_arguments(sent)):
        assert response.json["result"] == upstream.call_result
    expected = raw_arguments(left).encode()
    assert upstream.bodies() == [expected] * 8
    for request in upstream.requests:
        assert int(request.headers.get("content-length", len(expected))) == len(expected)


@pytest.mark.parametrize(("sent", "left"), EXTRAS)
def test_strict_refuses_what_redact_removes(gate, upstream, sent, left):
    response = gate.post(raw_arguments(sent, "lookup_strict"))
    assert_refused(response, "SCHEMA_VIOLATION")
    assert b"junk" in response.body
    assert gate.post(raw_arguments(left, "lookup_strict")).error_code is None
    assert len(upstream.calls()) == 1


@pytest.mark.parametrize("arguments", ['{"junk":1}', '{"limit":"ten"}'])
def test_log_forwards_any_violation_unchanged(gate, upstream, arguments):
    body = raw_arguments(arguments, "lookup_log")
    assert gate.post(body).error_code is None
    assert upstream.bodies() == [body.encode()]


def test_redaction_keeps_the_siblings_of_arguments(gate, upstream):
    siblings = (
        '"_meta":{"progressToken":0},"requestState":"s1","inputResponses":{"a":{"action":"accept"}}'
    )
    response = gate.post(
        raw_arguments('{"junk":1},' + siblings), modern_headers("tools/call", "lookup")
    )
    assert response.json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [raw_arguments("{}," + siblings).encode()]


def test_what_is_left_after_redaction_is_validated(gate, upstream):
    assert_refused(gate.call("lookup", {"junk": 1, "limit": "ten"}), "SCHEMA_VIOLATION")
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize(
    ("arguments", "spelling"),
    [
        ({"dry_run": True}, "dryRun"),
        ({"DRY-RUN": True}, "dryRun"),
        ({"limit": 1, "Limit": 999}, "limit"),
        ({"where": {"Field": "a"}}, "field"),
    ],
)
def test_a_near_miss_is_refused_with_the_right_spelling(gate, upstream, arguments, spelling):
    response = gate.call("lookup", arguments)
    assert_refused(response, "SCHEMA_VIOLATION")
    assert spelling in response.json["result"]["content"][0]["text"]
    gate.assert_received_nothing(upstream)


def test_a_case_variant_is_refused_even_where_extra_members_pass(guard, upstream):
    schema = {**record(limit=INTEGER), "additionalProperties": True}
    gate = guard([entry(tool("open", inputSchema=schema))])
    assert_refused(gate.call("open", {"limit": 1, "Limit": 999}), "SCHEMA_VIOLATION")
    gate.assert_received_nothing(upstream)


def test_a_case_variant_is_refused_in_log_mode_too(gate, upstream):
    assert_refused(gate.call("lookup_log", {"limit": 1, "Limit": 999}), "SCHEMA_VIOLATION")
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("arguments", ["", ',"arguments":null'])
def test_absent_arguments_are_checked_as_an_empty_object(gate, upstream, arguments):
    body = raw_call(f'{{"name":"lookup"{arguments}}}')
    assert gate.post(body).error_code is None
    assert_refused(gate.post(body.replace("lookup", "fetch")), "SCHEMA_VIOLATION")
    assert upstream.bodies() == [body.encode()]


@pytest.mark.parametrize("name", ["lookup", "lookup_log"])
@pytest.mark.parametrize("arguments", ["[]", '"{}"', "0"])
def test_arguments_that_are_no_object_are_invalid_params(gate, upstream, name, arguments):
    response = gate.post(raw_arguments(arguments, name))
    assert_refused(response, "MCP_INVALID_REQUEST")
    assert response.json["error"]["code"] == -32602
    gate.assert_received_nothing(upstream)


TUPLE = record(t={"items": [INTEGER], "additionalItems": False})
SCHEMAS = {
    "draft7": {"$schema": "http://json-schema.org/draft-07/schema#", **TUPLE},
    "draft7_bare": {"$schema": "http://json-schema.org/draft-07/schema", **TUPLE},
    "none": record(),
    "free": {"type": "object"},
    "format": record(at={"type": "string", "format": "date-time"}),
    "referenced": {**record(a={"$ref": "#/$defs/a"}), "$defs": {"a": record(b=STRING)}},
    "patterned": {"type": "object", "patternProperties": {"^x-": STRING}},
    "union": record(
        field={
            "oneOf": [
                {**record(id=INTEGER), "required": ["id"], "additionalProperties": False},
                {**record(name=STRING), "required": ["name"], "additionalProperties": False},
            ]
        }
    ),
}
REFUSED = None


@pytest.mark.parametrize(
    ("name", "sent", "received"),
    [
        ("draft7", {"t": [1]}, {"t": [1]}),
        ("draft7", {"t": [1, 2]}, REFUSED),
        ("draft7_bare", {"t": [1]}, {"t": [1]}),
        ("draft7_bare", {"t": [1, 2]}, REFUSED),
        ("none", {"junk": 1}, {}),
        ("free", {"any": {"thing": 1}}, {"any": {"thing": 1}}),
        ("format", {"at": "tomorrow"}, {"at": "tomorrow"}),
        ("referenced", {"a": {"b": "x", "junk": 1}}, {"a": {"b": "x"}}),
        ("patterned", {"x-a": "x", "junk": 1}, {"x-a": "x"}),
        ("union", {"field": {"id": 1, "junk": MARKER}}, {"field": {"id": 1}}),
        ("union", {"field": {"id": 1, "name": "both"}}, REFUSED),
    ],
)
def test_the_schema_decides_what_is_declared(guard, upstream, name, sent, received):
    gate = guard([entry(tool(name, inputSchema=schema)) for name, schema in SCHEMAS.items()])
    code = "SCHEMA_VIOLATION" if received is REFUSED else None
    assert outcomes(gate.call(name, sent)) == [(1, code)]
    assert [call["arguments"] for call in upstream.calls()] == [received] * (
        received is not REFUSED
    )


def test_a_body_cut_at_every_offset_is_redacted_alike(guard, upstream):
    body = rpc.encode(rpc.call("lookup", {"q": "é", "junk": "xxxxxxxxxxxx"}))
    gate = guard(buffer=False)
    for offset in range(1, len(body)):
        response = gate.post(body, cuts=[offset], http2=offset % 2 == 0)
        assert response.json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(rpc.call("lookup", {"q": "é"}))] * (len(body) - 1)
