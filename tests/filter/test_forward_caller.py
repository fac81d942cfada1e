"""`forward_caller` tells the server who called, in a header that clients cannot set."""

import base64

import pytest

from filter.examples import ADA, CATALOG, HEADER_IDENTITY, assert_refused
from filter.gate import Gate
from harness import client, rpc
from harness.catalog import plugin_config
from harness.process import free_port

KEYS = {"identity": HEADER_IDENTITY, "forward_caller": "X-End-User", "exempt_paths": ["/token"]}
FORGED = [(name, "admin") for name in ("x-end-user", "x-end-user", "x_end_user", "x-end_user")]


def told(upstream):
    """Every header of the one request that some server would read as ours."""
    [request] = upstream.requests
    return [field for field in request.fields if field[0].replace("_", "-") == "x-end-user"]


@pytest.mark.parametrize(
    "enforcement", [{}, {"enforcement": "advisory"}], ids=["enforcing", "advisory"]
)
@pytest.mark.parametrize("forged", [[], FORGED], ids=["honest", "forged"])
@pytest.mark.parametrize("http2", [False, True])
def test_the_server_is_told_the_verified_caller_alone(
    guard, upstream, buffer, enforcement, forged, http2
):
    gate = guard(buffer=buffer, **KEYS, **enforcement)
    response = gate.call("lookup", {}, [*ADA.items(), *forged], http2=http2)
    assert response.json == rpc.result(upstream.call_result)
    assert told(upstream) == [("x-end-user", "ada")]


def test_a_request_without_a_body_names_its_caller_too(guard, upstream):
    assert guard(**KEYS).get(headers=[*ADA.items(), *FORGED]).read().status == 405
    assert told(upstream) == [("x-end-user", "ada")]


def test_a_caller_that_is_not_ascii_is_encoded(guard, upstream):
    name = "zoë".encode()
    response = guard(**KEYS).call("lookup", {}, {"x-caller": name.decode("latin-1")})
    assert response.json == rpc.result(upstream.call_result)
    assert told(upstream) == [("x-end-user", f"=?base64?{base64.b64encode(name).decode()}?=")]


@pytest.mark.parametrize(
    ("keys", "options"),
    [({}, {"path": "/token"}), ({"enforcement": "advisory"}, {})],
    ids=["exempt", "advisory"],
)
def test_a_request_that_passes_without_a_caller_names_nobody(guard, upstream, keys, options):
    response = guard(**KEYS, **keys).call("lookup", {}, FORGED, **options)
    assert response.json == rpc.result(upstream.call_result)
    assert told(upstream) == []


def test_a_preflight_names_nobody(guard, upstream):
    port = guard(**KEYS).port
    assert client.Stream(port, "OPTIONS", headers=FORGED, has_body=False).read().status == 405
    assert told(upstream) == []


def test_the_header_is_no_identity(guard, upstream):
    gate = guard(**KEYS)
    assert_refused(gate.call("lookup", {}, FORGED), "IDENTITY_REQUIRED", id=None)
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize(
    "name", ["Host", "content-length", "authorization", "Mcp-Session-Id", ":path", "", "a b"]
)
def test_a_reserved_or_impossible_name_does_not_load(proxy, name):
    logged = len(proxy.log)
    plugin = plugin_config(CATALOG, **KEYS | {"forward_caller": name})
    assert not proxy.offer(Gate(plugin, free_port()))
    proxy.wait_for(lambda: "Unable to create Wasm" in proxy.log[logged:], "the rejection")
    assert "forward_caller" in proxy.log[logged:]
    assert "unknown field" not in proxy.log[logged:]
