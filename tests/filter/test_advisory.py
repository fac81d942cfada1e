"""Advisory mode changes nothing, and the records of both modes say what happened."""

import json

import pytest

from filter.examples import LEAKY, LIST, LISTED, LOOKUP, MARKER, unshared_catalog
from harness import envoy, rpc
from harness.authorizer import deny
from harness.process import wait_until
from harness.upstream import JSON, SSE

ADVISORY = {"enforcement": "advisory", "limits": {"request_bytes": 2000, "result_bytes": 2000}}


def counter(outcome, tool, stage="requests"):
    return f"wasmcustom.toolgate.{stage}.outcome.{outcome}.tool.{tool}"


@pytest.mark.parametrize(
    ("message", "outcome", "tool"),
    [
        (rpc.call("purge", {}), "tool_not_in_catalog", "_none"),
        (rpc.call("lookup", {"junk": 1}), "redacted", "lookup"),
        (rpc.call("lookup", {"limit": "ten"}), "schema_violation", "lookup"),
        (rpc.call("lookup", {"q": "x" * 3000}), "request_too_large", "_none"),
        (rpc.request("admin/run"), "method_not_allowed", "_none"),
        ("{oops", "mcp_parse_failure", "_none"),
    ],
)
def test_requests_pass_unchanged_and_are_counted(
    guard, proxy, upstream, buffer, message, outcome, tool
):
    gate = guard(buffer=buffer, **ADVISORY)
    upstream.on_request(lambda exchange: exchange.respond(rpc.result(rpc.text_result("done"))))
    before = proxy.stat(counter(f"would_be_{outcome}", tool))
    for response in gate.post_every_way(message):
        assert response.json == rpc.result(rpc.text_result("done"))
    assert upstream.bodies() == [rpc.encode(message)] * 8
    assert proxy.stat(counter(f"would_be_{outcome}", tool)) == before + 8


@pytest.mark.parametrize("reply", [deny(), None], ids=["denied", "unavailable"])
def test_the_authorizer_is_asked_and_not_obeyed(guard, authorizer, reply):
    authorizer.decide = lambda _: reply
    assert guard(authz={"cluster": "authorizer"}, **ADVISORY).call("lookup").error_code is None
    [check] = wait_until(lambda: authorizer.checks, "the check")
    assert check.context_extensions["enforcement"] == "advisory"


@pytest.mark.parametrize("label", [JSON, SSE], ids=["json", "sse"])
@pytest.mark.parametrize(
    ("message", "answer"),
    [
        (LIST, LISTED),
        (rpc.call("balance", {}), rpc.result(LEAKY)),
        (rpc.call("balance", {}), rpc.result(rpc.text_result("x" * 3000))),
        (rpc.call("balance", {}), "{oops"),
    ],
    ids=["list", "leaky", "too large", "unreadable"],
)
def test_responses_pass_unchanged(guard, upstream, label, message, answer):
    body = rpc.encode(answer) if label == JSON else rpc.event(answer).replace(b"\n", b"\r\n")
    upstream.on_request(lambda exchange: exchange.stream([body[:3], body[3:]], label))
    assert guard(**ADVISORY).post(message).body == body


def test_drift_is_counted_and_blocks_nothing(guard, proxy, upstream):
    gate = guard(unshared_catalog(), **ADVISORY)
    upstream.tools = [LOOKUP | {"description": "Changed."}]
    before = proxy.stat("wasmcustom.toolgate.drift.tool.lookup")
    assert gate.post(LIST).json["result"]["tools"] == upstream.tools
    assert gate.call("lookup").error_code is None
    assert proxy.stat("wasmcustom.toolgate.drift.tool.lookup") == before + 1


def test_enforced_decisions_are_counted_by_tool_and_outcome(gate, proxy, upstream):
    upstream.call_result = LEAKY
    counters = [
        counter("allowed", "balance"),
        counter("redacted", "balance", "results"),
        counter("redacted", "lookup"),
        counter("logged", "lookup_log"),
        counter("schema_violation", "lookup_strict"),
    ]
    before = [proxy.stat(name) for name in counters]
    gate.call("balance")
    for name in ("lookup", "lookup_log", "lookup_strict"):
        gate.call(name, {"junk": 1})
    assert [proxy.stat(name) for name in counters] == [count + 1 for count in before]


@pytest.fixture
def logging_gate(guard):
    state = " ".join(
        f"%FILTER_STATE(wasm.toolgate.{key}:PLAIN)%"
        for key in ("call_id", "caller", "tool", "outcome")
    )
    stdout = envoy.typed(
        "envoy.extensions.access_loggers.stream.v3.StdoutAccessLog",
        log_format={"text_format_source": {"inline_string": f"access {state}\n"}},
    )
    manager = {"access_log": [{"name": "stdout", "typed_config": stdout}]}
    return guard(log_decisions=True, listener={"manager": manager})


def test_the_access_log_has_the_outcome_of_a_result_that_was_refused(logging_gate, proxy, upstream):
    upstream.call_result = LEAKY
    call_id = logging_gate.call("balance_strict").json["result"]["_meta"]["toolgate/call_id"]
    access = f"access {call_id} anonymous balance_strict response_schema_violation\n"
    wait_until(lambda: access in proxy.log, "the access log")


def test_a_refusals_call_id_is_in_both_logs_and_its_values_in_neither(logging_gate, proxy):
    response = logging_gate.call("lookup", {"limit": MARKER})
    call_id = response.json["result"]["_meta"]["toolgate/call_id"]
    access = f"access {call_id} anonymous lookup schema_violation\n"
    wait_until(lambda: access in proxy.log, "the access log")
    [line] = [line for line in proxy.log.splitlines() if f'"{call_id}"' in line]
    assert json.loads(line[line.index("{") :])["tool"] == "lookup"
    assert MARKER not in proxy.log
