"""`render envoy` with mTLS on both of Envoy's sides, an HTTP+SSE server and an exempt path."""

import contextlib
import http.client
import json
import ssl
from types import SimpleNamespace

import pytest

from cli.command import LOOKUP, POST, Command
from cli.pki import Authority
from harness import client, peers, rpc, tools
from harness.envoy import Envoy
from harness.process import free_port
from harness.service import Service
from harness.upstream import Upstream

WRITER = "spiffe://example.com/ns/agents/sa/writer"
POLICY = f"""
permit (principal, action, resource);
forbid (principal, action == Action::"post", resource) unless {{ principal == Agent::"{WRITER}" }};
"""


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, authority):
    """One Envoy with two rendered listeners: `secure` wants certificates, and `plain` does not."""
    toolgate = Command(tmp_path_factory.mktemp("mtls"))
    ca, own = str(authority.file), str(authority.issue().file)
    tls = {"ca_file": ca, "cert_file": own, "key_file": own}
    settings = {
        "exempt_paths": ["/.well-known/*"],
        "routes": [{"server": "notes", "path": "/v1/notes"}],
        "authz": {"timeout_ms": 30_000, "tls": tls},
        "service": {"tls": {"cert": own, "key": own, "client_ca": ca}},
    }
    with contextlib.ExitStack() as stack:
        notes = stack.enter_context(Upstream([LOOKUP, POST]))
        toolgate.imports(notes.url, "--name", "notes")
        legacy = stack.enter_context(peers.Everything("http-sse"))
        toolgate.imports(legacy.url, "--name", "legacy", "--only", "echo")
        toolgate.deploy(toolgate.catalog, POLICY, **settings)
        service = stack.enter_context(Service(toolgate.directory))

        def render(port, **more):
            # A proxy without an identity is not rendered beside a rule that names a caller.
            policy = POLICY if "identity" in more else None
            toolgate.deploy(toolgate.catalog, policy, **settings, **more)
            flags = ["--listen", f"127.0.0.1:{port}", "--authz", f"localhost:{service.port}"]
            return toolgate.documents("render", "envoy", "--module", tools.WASM, *flags)[0]

        bootstrap = render(secure := free_port(), envoy={"tls": tls}, identity={"source": "spiffe"})
        [second] = render(plain := free_port())["static_resources"]["listeners"]
        bootstrap["static_resources"]["listeners"].append(second | {"name": "plain"})
        stack.enter_context(Envoy(bootstrap))
        yield SimpleNamespace(secure=secure, plain=plain, notes=notes)


def test_a_certificate_is_the_caller_s_identity(proxy, authority, tmp_path):
    def post(leaf):
        context = ssl.create_default_context(cafile=authority.file)
        # The test's certificates have no key identifiers.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if leaf:
            context.load_cert_chain(leaf.file)
        connection = http.client.HTTPSConnection("localhost", proxy.secure, context=context)
        with contextlib.closing(connection):
            body = rpc.encode(rpc.call("post", {}))
            connection.request("POST", "/v1/notes", body, client.MCP_HEADERS)
            return rpc.error_code(json.load(connection.getresponse()))

    proxy.notes.reset()
    for unverified in None, Authority(tmp_path).issue(spiffe_id=WRITER):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            post(unverified)
    assert post(authority.issue()) == "IDENTITY_REQUIRED"
    assert post(authority.issue(spiffe_id=WRITER + "-other")) == "POLICY_DENY"
    assert proxy.notes.requests == []
    assert post(authority.issue(spiffe_id=WRITER)) is None
    assert len(proxy.notes.calls()) == 1


def test_an_http_sse_server_has_a_host_of_its_own(proxy):
    steps = [peers.LIST, peers.call("lookup"), peers.call("echo", {"message": "hi"})]
    url, host = f"http://127.0.0.1:{proxy.plain}/sse", {"host": f"legacy.localhost:{proxy.plain}"}
    listed, other, echoed = peers.run_client(
        "python-2", url, steps, transport="http-sse", headers=host
    )
    assert [each["name"] for each in listed["result"]["tools"]] == ["echo"]
    assert rpc.error_code(other) == "TOOL_NOT_IN_CATALOG"
    assert echoed["result"]["content"][0]["text"] == "Echo: hi"


def test_an_exempt_path_is_routed_and_leads_nowhere_else(proxy):
    proxy.notes.reset()
    proxy.notes.on_request(lambda exchange: exchange.respond("metadata"))
    assert client.get(proxy.plain, "/.well-known/oauth-protected-resource").body == b"metadata"
    for path in "../mcp", "%2e%2e/mcp", "..%2fmcp", "../v1/notes":
        answer = client.post(proxy.plain, rpc.call("purge", {}), path=f"/.well-known/{path}")
        assert answer.status in (400, 404) or answer.error_code == "TOOL_NOT_IN_CATALOG"
    assert len(proxy.notes.requests) == 1


def test_a_loopback_listener_refuses_a_rebound_name(proxy):
    proxy.notes.reset()
    for host in "rebound.example", "legacy.rebound.example":
        wire = http.client.HTTPConnection("127.0.0.1", proxy.plain)
        with contextlib.closing(wire):
            wire.request("GET", "/sse" if "legacy" in host else "/v1/notes", headers={"host": host})
            assert wire.getresponse().status == 404
    assert proxy.notes.requests == []
