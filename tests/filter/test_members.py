"""Unknown members around a call's arguments follow the tool's mode, as those within them do."""

import json

import pytest

from filter.examples import AUTHZ, MARKER, MODERN_META, assert_refused, modern_headers
from harness import rpc

MODERN, OLDER = "2026-07-28", "2025-11-25"
ANSWER = {"action": "accept", "content": {"any": "thing"}}

# The revision, the members that `params` has and keeps, and where the unknown one is.
UNKNOWN = {
    "in params": (OLDER, {"extra": MARKER}, {}, "/params/extra"),
    "in modern params": (MODERN, {"extra": MARKER}, {}, "/params/extra"),
    "in task": (
        OLDER,
        {"task": {"ttl": 5, "extra": MARKER}},
        {"task": {"ttl": 5}},
        "/params/task/extra",
    ),
    "in an input response": (
        MODERN,
        {"inputResponses": {"a": ANSWER | {"extra": MARKER}}},
        {"inputResponses": {"a": ANSWER}},
        "/params/inputResponses/a/extra",
    ),
    "of the wrong type in an input response": (
        MODERN,
        {"inputResponses": {"a": ANSWER | {"model": [MARKER]}}},
        {"inputResponses": {"a": ANSWER}},
        "/params/inputResponses/a/model",
    ),
    "another revision than the header's": (
        OLDER,
        {"_meta": MODERN_META, "requestState": MARKER},
        {"_meta": MODERN_META},
        "/params/requestState",
    ),
    "early input responses": (
        OLDER,
        {"inputResponses": {"a": ANSWER}},
        {},
        "/params/inputResponses",
    ),
    "early request state": (OLDER, {"requestState": MARKER}, {}, "/params/requestState"),
}


def call(name, revision, params):
    """A message and its headers."""
    if revision == MODERN:
        return rpc.call(name, {}, _meta=MODERN_META, **params), modern_headers("tools/call", name)
    return rpc.call(name, {}, **params), {"mcp-protocol-version": revision}


@pytest.fixture
def gate(guard, authorizer):
    return guard(authz=AUTHZ)


def finding(authorizer):
    [check] = authorizer.checks
    return json.loads(check.context_extensions["finding"])


@pytest.mark.parametrize("place", UNKNOWN)
def test_redact_removes_and_records_it(gate, upstream, authorizer, place):
    revision, sent, kept, pointer = UNKNOWN[place]
    assert gate.post(*call("lookup", revision, sent)).json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(call("lookup", revision, kept)[0])]
    assert finding(authorizer) == {"outcome": "redacted", "fields": [pointer], "count": 1}
    assert [authorizer.checks[0].request.http.body.encode()] == upstream.bodies()


@pytest.mark.parametrize("place", UNKNOWN)
def test_strict_refuses_it(gate, upstream, place):
    revision, sent, _, pointer = UNKNOWN[place]
    response = gate.post(*call("lookup_strict", revision, sent))
    assert_refused(response, "SCHEMA_VIOLATION")
    assert pointer.encode() in response.body
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("place", UNKNOWN)
def test_log_forwards_and_records_it(gate, upstream, authorizer, place):
    revision, sent, _, pointer = UNKNOWN[place]
    message, headers = call("lookup_log", revision, sent)
    assert gate.post(message, headers).json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(message)]
    logged = finding(authorizer)
    assert (logged["outcome"], logged["code"]) == ("logged", "SCHEMA_VIOLATION")
    assert pointer in logged["reason"]


def test_a_member_of_the_message_itself_follows_the_mode(gate, upstream):
    def sent(name):
        return rpc.call(name, {}) | {"extra": MARKER}

    assert_refused(gate.post(sent("lookup_strict")), "SCHEMA_VIOLATION")
    for name in ("lookup", "lookup_log"):
        assert gate.post(sent(name)).json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(rpc.call("lookup", {})), rpc.encode(sent("lookup_log"))]


def test_removals_within_and_around_the_arguments_are_recorded_together(gate, upstream, authorizer):
    response = gate.post(rpc.call("lookup", {"junk": MARKER}, extra=MARKER))
    assert response.json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(rpc.call("lookup", {}))]
    assert sorted(finding(authorizer)["fields"]) == ["/junk", "/params/extra"]
    assert finding(authorizer)["count"] == 2


def test_all_that_mcp_defines_passes_under_strict(gate, upstream):
    sampled = {"role": "assistant", "model": "m", "stopReason": "endTurn", "content": {}}
    responses = {"a": ANSWER | {"_meta": {"b": 1}}, "b": sampled, "c": {"roots": []}}
    calls = [
        call("lookup_strict", MODERN, {"inputResponses": responses, "requestState": "s1"}),
        call("lookup_strict", OLDER, {"task": {"ttl": 5}, "_meta": {"progressToken": 1}}),
    ]
    for message, headers in calls:
        assert gate.post(message, headers).json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(message) for message, _ in calls]
