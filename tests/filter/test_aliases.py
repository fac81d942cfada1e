"""Where a server could confuse two requests, each goes under an id of the proxy's own."""

import json

import pytest

from filter.examples import (
    AUTHZ,
    LEAKY,
    LIST,
    assert_redacted_answer,
    assert_refused,
    outcomes,
    session,
)
from filter.gate import on_both_workers
from harness import client, envoy, rpc
from harness.process import free_port
from harness.upstream import JSON, SSE

BALANCE = rpc.call("balance", {})
LOOKUP = rpc.call("lookup", {})
SPACED = (
    '{ "params":{"name":"lookup","arguments":{"limit":1e2}}, "id" : ID ,'
    '"method":"tools\\/call","jsonrpc":"2.0"}\n'
)
SPACED_ANSWER = '{"result": {"content":[], "id":1.10}, "id" : ID ,"jsonrpc":"2.0"}'


def with_id(text, id):
    return text.replace("ID", id).encode()


def received_ids(upstream):
    return [json.loads(body)["id"] for body in upstream.bodies()]


def is_alias(id):
    return isinstance(id, str) and id.startswith("toolgate-")


@pytest.mark.parametrize("label", [JSON, SSE], ids=["json", "sse"])
@pytest.mark.parametrize(
    "id", ["1", "-7", '""', '"1"', '"a\\u0062\\n\\"é"', "12345678901234567890123", '"toolgate-1"']
)
def test_only_the_ids_bytes_change_and_they_come_back_as_written(gate, upstream, label, id):
    def framed(id):
        answer = with_id(SPACED_ANSWER, id)
        return answer if label == JSON else rpc.event(answer)

    upstream.on_request(lambda e: e.respond(framed(json.dumps(e.json["id"])), 200, label))
    assert gate.post(with_id(SPACED, id), session()).body == framed(id)
    [alias] = received_ids(upstream)
    assert is_alias(alias)
    assert alias != json.loads(id)
    assert upstream.bodies() == [with_id(SPACED, json.dumps(alias))]


def test_no_alias_is_used_twice_by_any_worker_or_proxy(gate, proxy, other_guard, upstream):
    headers = session()
    responses = on_both_workers(proxy, gate, LOOKUP, headers)
    responses += [other_guard().post(LOOKUP, headers) for _ in range(6)]
    assert [response.json for response in responses] == [rpc.result(upstream.call_result)] * 12
    assert len(set(received_ids(upstream))) == 12


@pytest.mark.parametrize("method", ["ping", "tools/list", "resources/read", "prompts/get"])
def test_every_method_is_aliased_in_a_session_and_none_outside(gate, upstream, method):
    for headers in (session(), None):
        assert outcomes(gate.post(rpc.request(method), headers)) == [(1, None)]
    inside, outside = received_ids(upstream)
    assert is_alias(inside)
    assert outside == 1


def test_an_id_that_looks_like_an_alias_is_aliased_outside_a_session_too(gate, upstream):
    gate.post(BALANCE, session())
    [taken] = received_ids(upstream)
    assert gate.post(LOOKUP | {"id": taken}).json == rpc.result(upstream.call_result, taken)
    assert is_alias(received_ids(upstream)[1])
    assert received_ids(upstream)[1] != taken


@pytest.mark.parametrize(
    "message",
    [
        rpc.result({"action": "accept"}),
        rpc.notification("notifications/initialized"),
        rpc.notification("notifications/cancelled", requestId="never used"),
    ],
)
def test_what_is_no_request_passes_byte_for_byte_in_a_session(gate, upstream, message):
    assert gate.post(message, session()).status == 202
    assert upstream.bodies() == [rpc.encode(message)]


def test_advisory_mode_aliases_nothing(guard, upstream):
    response = guard(enforcement="advisory").post(LOOKUP, session())
    assert response.json == rpc.result(upstream.call_result)
    assert upstream.bodies() == [rpc.encode(LOOKUP)]


def test_the_authorizer_sees_the_alias(guard, upstream, authorizer, buffer):
    response = guard(buffer=buffer, authz=AUTHZ).call("lookup", {"junk": 1}, session())
    assert response.json == rpc.result(upstream.call_result)
    [alias] = received_ids(upstream)
    assert is_alias(alias)
    assert upstream.bodies() == [rpc.encode(LOOKUP | {"id": alias})]
    assert [check.request.http.body.encode() for check in authorizer.checks] == upstream.bodies()


@pytest.mark.parametrize(
    ("name", "code"),
    [("purge", "TOOL_NOT_IN_CATALOG"), ("balance_strict", "RESPONSE_SCHEMA_VIOLATION")],
)
def test_a_refusal_has_the_clients_id(gate, upstream, name, code):
    upstream.call_result = LEAKY
    assert_refused(gate.post(rpc.call(name, {}, id="mine"), session()), code, id="mine")


@pytest.mark.parametrize("status", [200, 400, 500])
def test_a_servers_error_has_the_clients_id(gate, upstream, status):
    error = {"jsonrpc": "2.0", "error": {"code": -32603, "message": "down"}}
    upstream.on_request(lambda e: e.respond(error | {"id": e.json["id"]}, status))
    response = gate.post(BALANCE, session())
    assert (response.status, response.json) == (status, error | {"id": 1})


def test_notifications_that_name_the_request_name_it_as_the_client_did(gate, upstream):
    def messages(id):
        meta = {"io.modelcontextprotocol/subscriptionId": id, "other": "toolgate-other"}
        return [
            rpc.notification("notifications/resources/list_changed", _meta=meta),
            rpc.notification("notifications/cancelled", requestId=id),
            rpc.result({"content": [], "_meta": meta}, id),
        ]

    upstream.on_request(lambda e: e.stream(map(rpc.event, messages(e.json["id"]))))
    assert list(gate.post(LOOKUP | {"id": 7}, session()).messages()) == messages(7)


def test_a_result_under_the_clients_own_id_is_withheld(gate, upstream):
    """It answers some request that reached the server by another way."""
    upstream.on_request(lambda exchange: exchange.respond(rpc.result(LEAKY)))
    assert_refused(gate.post(LOOKUP, session()), "RESPONSE_UNMATCHED")


def test_a_result_on_another_requests_stream_becomes_an_error_under_its_clients_id(gate, upstream):
    headers, next_request = session(), upstream.by_hand()
    with gate.begin(BALANCE | {"id": "b"}, headers):
        stray = rpc.result(LEAKY, next_request().json["id"])
        response = gate.begin(LOOKUP, headers)
        lookup = next_request()
        lookup.stream([rpc.event(stray), rpc.event(upstream.reply_to(lookup.json))])
        assert outcomes(response) == [("b", "RESPONSE_UNMATCHED"), (1, None)]


def test_every_worker_translates_a_cancellation_in_its_own_session(gate, proxy, upstream):
    def cancellation(id):
        return rpc.notification("notifications/cancelled", requestId=id, reason="enough")

    headers, next_request = session(), upstream.by_hand()
    with gate.begin(BALANCE, headers):
        alias = next_request().json["id"]
        upstream.reset()
        on_both_workers(proxy, gate, cancellation(1), headers)
        gate.post(cancellation(1), session())
    assert is_alias(alias)
    assert upstream.bodies() == [rpc.encode(cancellation(id)) for id in [alias] * 6 + [1]]


@pytest.fixture
def failing_gate(guard, proxy, unused_port):
    """Envoy answers 503 itself at /busy, and at /dead, where it cannot connect."""
    proxy.add_cluster(envoy.cluster("dead", unused_port))
    routes = [
        {"match": {"path": "/busy"}, "direct_response": {"status": 503}},
        {"match": {"path": "/dead"}, "route": {"cluster": "dead"}},
    ]
    return guard(listener={"routes": routes})


@pytest.fixture(scope="session")
def unused_port():
    return free_port()


def assert_id_1_works(gate, upstream, headers):
    upstream.reset()
    upstream.call_result = LEAKY
    assert gate.post(LOOKUP, headers).json == rpc.result(LEAKY)
    assert_redacted_answer(gate.post(BALANCE, headers).json)
    assert outcomes(gate.post(LIST, headers)) == [(1, None)]


@pytest.mark.parametrize("failed", [BALANCE, LOOKUP], ids=["checked", "unchecked"])
@pytest.mark.parametrize(
    ("path", "status"), [("/mcp", 500), ("/mcp", 503), ("/busy", 503), ("/dead", 503)]
)
def test_a_failed_call_locks_nobody_out(failing_gate, upstream, failed, path, status):
    headers = session()
    upstream.on_request(lambda e: e.respond("down", status, {"content-type": "text/plain"}))
    assert failing_gate.post(failed, headers, path=path).status == status
    assert_id_1_works(failing_gate, upstream, headers)


@pytest.mark.parametrize("count", [1, 12_000], ids=["in one session", "in a session each"])
def test_12000_failed_calls_lock_nobody_out(failing_gate, upstream, count):
    sessions = [session() for _ in range(count)]
    with client.Connection(failing_gate.port) as connection:
        for number in range(12_000):
            assert connection.send(BALANCE, sessions[number % count], "/busy") == (503, b"")
    for headers in [*sessions[::600], sessions[-1], session()]:
        assert_id_1_works(failing_gate, upstream, headers)


@pytest.mark.parametrize(
    "name", ["mcp_session_id", "mcp.session-id", "last_event_id", "mcp_param_a"]
)
def test_a_header_that_some_servers_read_as_mcps_is_refused(gate, upstream, name):
    response = gate.call("lookup", {}, {name: "1"})
    assert (response.status, response.json["id"], response.error_code) == (
        400,
        None,
        "MCP_INVALID_REQUEST",
    )
    gate.assert_received_nothing(upstream)
    assert gate.call("lookup", {}, {"mcp-param-a_b": "1"}).json == rpc.result(upstream.call_result)


def test_a_cancellation_is_counted_unless_this_proxy_has_the_request_running(gate, proxy, upstream):
    counter, headers = "wasmcustom.toolgate.cancellations_unmatched", session()
    cancel = rpc.notification("notifications/cancelled", requestId=1)
    before = proxy.stat(counter)
    assert gate.post(cancel, headers).status == 202
    assert upstream.bodies() == [rpc.encode(cancel)]
    assert proxy.stat(counter) == before + 1

    next_request = upstream.by_hand()
    response = gate.begin(rpc.call("lookup", {}), headers)
    running = next_request()
    upstream.reset()
    assert gate.post(cancel, headers).status == 202
    assert proxy.stat(counter) == before + 1

    # The client may now mean a later request with this id, at another proxy.
    running.answer(upstream.call_result)
    assert response.json == rpc.result(upstream.call_result)
    assert gate.post(cancel, headers).status == 202
    assert proxy.stat(counter) == before + 2
