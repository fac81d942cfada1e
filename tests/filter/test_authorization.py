"""The filter's side of the Check call, against an authorizer that is not ours."""

import json
import threading

import pytest

from filter.examples import (
    APPROVED,
    AUTHZ,
    CATALOG,
    HEADER_IDENTITY,
    LIST,
    MARKER,
    assert_refused,
    modern_headers,
    names,
    outcomes,
)
from harness import envoy, rpc
from harness.authorizer import Authorizer, allow, deny, empty
from harness.catalog import SERVER_URL, catalog_hash
from harness.process import free_port, wait_until


def test_a_plain_ext_authz_server_allows_and_denies(guard, proxy, upstream, buffer):
    def decide(check):
        return deny() if "forbidden" in check.request.http.body else allow()

    with Authorizer() as plain:
        plain.decide = decide
        name = f"plain-{plain.port}"
        proxy.add_cluster(envoy.cluster(name, plain.port, http2=True))
        gate = guard(buffer=buffer, authz={"cluster": name})
        assert_refused(gate.call("lookup", {"q": "forbidden"}), "POLICY_DENY")
        assert gate.call("lookup", {"q": "fine"}).error_code is None
        assert gate.tool_names() == [listed["name"] for listed in APPROVED]
    assert [call["arguments"] for call in upstream.calls()] == [{"q": "fine"}]


def test_the_check_holds_the_call_as_forwarded_and_no_credentials(guard, upstream, authorizer):
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    headers = {"x-caller": "ada", "authorization": MARKER, "cookie": MARKER, "traceparent": trace}
    gate = guard(authz=AUTHZ, identity=HEADER_IDENTITY)
    response = gate.call("lookup", {"q": "x", "junk": MARKER}, headers, path=f"/mcp?key={MARKER}")
    assert response.json == rpc.result(upstream.call_result)
    [check] = authorizer.checks
    assert MARKER not in str(check)
    assert [check.request.http.body.encode()] == upstream.bodies()
    assert check.source.principal == "ada"
    assert check.request.http.headers["traceparent"] == trace
    facts = {
        "tool_name": "lookup",
        "server": SERVER_URL,
        "catalog_hash": catalog_hash(CATALOG),
        "definition_hash": CATALOG[0]["definition_hash"],
        "compliance_domain": "external",
        "sensitivity_level": "public",
    }
    assert dict(check.context_extensions).items() >= facts.items()


def test_a_redacted_call_is_rewritten_after_the_check_however_it_is_sent(
    guard, upstream, authorizer, buffer
):
    message = rpc.call("lookup", {"junk": MARKER, "q": "é"})
    for response in guard(buffer=buffer, authz=AUTHZ).post_every_way(message):
        assert response.error_code is None
    assert upstream.bodies() == [rpc.encode(rpc.call("lookup", {"q": "é"}))] * 8


def test_chosen_headers_are_forwarded(guard, authorizer):
    gate = guard(authz=AUTHZ | {"forward_headers": ["X-Tenant"]})
    assert outcomes(gate.call("lookup", {}, {"x-tenant": "a"})) == [(1, None)]
    assert authorizer.checks[0].request.http.headers["x-tenant"] == "a"
    assert authorizer.checks[0].source.principal == "anonymous"


def test_two_identity_headers_name_nobody(guard, upstream):
    gate = guard(authz=AUTHZ, identity=HEADER_IDENTITY)
    response = gate.call("lookup", {}, [("x-caller", "admin"), ("x-caller", "ada")])
    assert_refused(response, "IDENTITY_REQUIRED", id=None)
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("fault", ["stopped", "hung", "empty", "failing", "malformed"])
def test_calls_are_refused_until_the_authorizer_is_back(guard, upstream, authorizer, buffer, fault):
    gate = guard(buffer=buffer, authz=AUTHZ | {"timeout_ms": 300})
    released = threading.Event()
    if fault == "stopped":
        authorizer.stop()
    else:
        authorizer.decide = {
            "hung": lambda _: released.wait(30) and allow(),
            "empty": lambda _: empty(),
            "failing": lambda _: None,
            "malformed": lambda _: allow(exceptions=7),
        }[fault]
    try:
        assert_refused(gate.call("lookup"), "AUTHZ_UNAVAILABLE")
        assert_refused(gate.call("lookup", http2=True, trailers={"a": "b"}), "AUTHZ_UNAVAILABLE")
        assert_refused(gate.post(LIST), "AUTHZ_UNAVAILABLE")
    finally:
        released.set()
        if fault == "stopped":
            authorizer.start()
    gate.assert_received_nothing(upstream)
    authorizer.reset()
    wait_until(lambda: gate.call("lookup").error_code is None, "a call to pass")


def test_an_unknown_cluster_refuses_calls(guard):
    assert_refused(guard(authz={"cluster": "nowhere"}).call("lookup"), "AUTHZ_UNAVAILABLE")


@pytest.mark.parametrize("name", ["authz-svc", "h1", "outbound|9191||" + "long." * 21 + "local"])
def test_any_cluster_name_works(guard, proxy, authorizer, name):
    """The first two are valid protobuf, and abort an Envoy that is given them as they are."""
    proxy.add_cluster(envoy.cluster(name, authorizer.port, http2=True))
    assert guard(authz={"cluster": name}).call("lookup").error_code is None


def test_a_client_that_leaves_during_the_check_harms_nobody(guard, upstream, authorizer):
    gate = guard(authz=AUTHZ)
    released = threading.Event()
    authorizer.decide = lambda _: released.wait(30) and deny()
    with gate.begin(rpc.call("lookup", {}), http2=True):
        wait_until(lambda: authorizer.checks, "the check")
    released.set()
    gate.assert_received_nothing(upstream)


def test_the_caller_sees_the_reason_of_a_denial(guard, authorizer):
    authorizer.decide = lambda _: deny(reason='Ask "finance" first.')
    response = guard(authz=AUTHZ).call("lookup")
    assert_refused(response, "POLICY_DENY")
    assert 'Ask "finance" first.' in response.json["error"]["message"]


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("purge", "TOOL_NOT_IN_CATALOG", "`purge` is not approved"),
        ("lookup", "CATALOG_DRIFT", "changed the tool `lookup`"),
    ],
)
def test_a_denial_with_only_a_code_is_put_into_words(guard, authorizer, name, code, words):
    authorizer.decide = lambda _: deny(error_code=code)
    response = guard(authz=AUTHZ).call(name)
    assert_refused(response, code)
    assert words in response.json["error"]["message"]


@pytest.mark.parametrize(
    ("excepted", "code"),
    [(None, "TOOL_NOT_IN_CATALOG"), ("other", "TOOL_NOT_IN_CATALOG"), ("purge", None)],
)
def test_only_a_named_exception_admits_an_unknown_tool(guard, upstream, authorizer, excepted, code):
    exceptions = [{"id": "e1", "tool": excepted, "definition": None}] if excepted else []
    authorizer.decide = lambda _: allow(exceptions=json.dumps(exceptions))
    assert outcomes(guard(authz=AUTHZ).call("purge")) == [(1, code)]
    assert len(upstream.calls()) == (code is None)


@pytest.mark.parametrize(
    ("arguments", "zone", "code"),
    [
        ({"zone": "north"}, "north", None),
        ({"zone": "north"}, "south", "MCP_INVALID_REQUEST"),
        ({}, "south", "MCP_INVALID_REQUEST"),
    ],
)
def test_an_excepted_tools_headers_must_agree_with_its_arguments(
    guard, upstream, authorizer, arguments, zone, code
):
    definition = json.dumps(CATALOG[0]["approved_definition"])
    exceptions = [{"id": "e1", "tool": "purge", "definition": definition}]
    authorizer.decide = lambda _: allow(exceptions=json.dumps(exceptions))
    headers = modern_headers("tools/call", "purge") | {"mcp-param-zone": zone}
    response = guard(authz=AUTHZ).call("purge", arguments, headers)
    assert outcomes(response) == [(1, code)]
    assert response.status == (400 if code else 200)
    assert len(upstream.calls()) == (code is None)


def test_each_caller_gets_its_own_private_list(guard, upstream, authorizer):
    rights = {"ada": ["lookup", "balance"], "bob": ["balance", "purge"], "eve": []}
    authorizer.decide = lambda check: allow(tools=rights[check.source.principal])
    page = {"tools": [APPROVED[0], APPROVED[4]], "cacheScope": "public", "ttlMs": 600_000}
    upstream.on_request(lambda exchange: exchange.answer(page))
    gate = guard(authz=AUTHZ, identity=HEADER_IDENTITY)
    for caller, expected in [("ada", ["lookup", "balance"]), ("bob", ["balance"]), ("eve", [])]:
        message = gate.post(LIST, {"x-caller": caller}).json
        assert names(message) == expected
        assert (message["result"]["cacheScope"], message["result"]["ttlMs"]) == ("private", 600_000)


def test_the_filters_own_decisions_are_reported_without_values(guard, upstream, authorizer):
    gate = guard(authz=AUTHZ, identity=HEADER_IDENTITY)
    upstream.call_result = rpc.structured_result({"ok": True, "pin": MARKER})
    caller = f"caller-{free_port()}"
    gate.call("lookup", {"limit": MARKER}, {"x-caller": caller})
    gate.call("balance", {}, {"x-caller": caller})

    def reported():
        events = authorizer.events()
        return {(e["stage"], e["finding"]["outcome"]) for e in events if e["caller"] == caller}

    wait_until(lambda: len(reported()) == 2, "both events")
    assert reported() == {("request", "refused"), ("response", "redacted")}
    assert MARKER not in json.dumps(authorizer.reports)
