"""What `toolgate render envoy` writes, in a real Envoy: one deployment with many servers."""

import contextlib
import json
import re
from types import SimpleNamespace

import pytest

from cli.command import LOOKUP, POST, Command
from cli.pki import Authority, Issuer, TlsUpstream
from cli.rendered import Proxy
from harness import client, rpc, tools
from harness.catalog import tool
from harness.process import run, wait_until
from harness.service import OPERATOR_TOKEN, Service
from harness.upstream import Upstream

pytestmark = pytest.mark.usefixtures("servers")

SPIFFE_ID = "spiffe://example.com/ns/mcp/sa/notes"
POLICY = """
permit (principal, action, resource);
forbid (principal, action == Action::"post", resource) unless { principal in Group::"press" };
"""
DOTTED = tool("crm.query")
VERIFIED = ["same-cert", "renewed-key", "key-as-cert-digest", "right-id", "mutual"]
IMPOSTORS = ["renewed-cert", "other-key", "other-id", "other-authority", "right-key-other-id"]


def pinned_servers(toolgate, authority, stack):
    """Imports each server, and then gives it the certificate that Envoy will meet."""
    stranger = Authority(toolgate.directory)
    plain, svid, own = authority.issue(), authority.issue(spiffe_id=SPIFFE_ID), authority.issue()
    by_id = ["--spiffe-id", SPIFFE_ID]
    cases = {
        "same-cert": (plain, ["--cert-pinned"], plain),
        "renewed-cert": (plain, ["--cert-pinned"], authority.issue(plain.key)),
        "renewed-key": (plain, [], authority.issue(plain.key)),
        "other-key": (plain, [], authority.issue()),
        "key-as-cert-digest": (plain, ["--fingerprint", plain.digest], plain),
        "right-id": (svid, by_id, authority.issue(spiffe_id=SPIFFE_ID)),
        "other-id": (svid, by_id, authority.issue(spiffe_id=SPIFFE_ID + "-other")),
        "other-authority": (svid, by_id, stranger.issue(spiffe_id=SPIFFE_ID)),
        "right-key-other-id": (
            svid,
            [*by_id, "--fingerprint", svid.key_digest],
            authority.issue(svid.key, SPIFFE_ID + "-other"),
        ),
        "mutual": (plain, ["--cert-file", own.file, "--key-file", own.file], plain),
    }
    servers, routes = {}, []
    for name, (imported, flags, shown) in cases.items():
        server = TlsUpstream([tool(name)], imported, authority if name == "mutual" else None)
        servers[name] = stack.enter_context(server)
        toolgate.imports(server.url, "--name", name, "--ca-file", authority.file, *flags)
        server.leaf = shown
        if imported is svid:
            routes.append({"server": name, "tls": {"ca_file": str(authority.file)}})
    files = {"cert_file": str(own.file), "key_file": str(own.file)}
    return servers, [*routes, {"server": "mutual", "tls": files}]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, authority):
    toolgate, issuer = Command(tmp_path_factory.mktemp("deployment")), Issuer()
    with contextlib.ExitStack() as stack:
        servers, routes = pinned_servers(toolgate, authority, stack)
        servers["notes"] = stack.enter_context(Upstream([LOOKUP, POST, DOTTED]))
        toolgate.imports(servers["notes"].url, "--name", "notes")
        keys = stack.enter_context(TlsUpstream([], authority.issue()))
        keys.on_request(lambda exchange: exchange.respond(issuer.jwks))
        jwt = {"issuer": issuer.URL, "audiences": ["mcp"], "jwks_uri": keys.url}
        toolgate.deploy(
            toolgate.catalog,
            POLICY,
            routes=routes,
            jwt=jwt | {"ca_file": str(authority.file)},
            identity={"source": "jwt", "groups_claim": "groups"},
            authz={"timeout_ms": 30_000},
            log_decisions=True,
            forward_caller="x-verified-caller",
        )
        service = stack.enter_context(Service(toolgate.directory))
        yield SimpleNamespace(toolgate=toolgate, servers=servers, issuer=issuer, service=service)


class SignedIn(Proxy):
    def __init__(self, deployment, binary):
        self._issuer = deployment.issuer
        service = f"127.0.0.1:{deployment.service.port}"
        super().__init__(deployment.toolgate, binary, "--authz", service)

    def post(self, path, message, headers=None, **options):
        headers = self._issuer.header() if headers is None else headers
        return super().post(path, message, headers, **options)


@pytest.fixture(scope="module")
def proxy(deployment, envoy_binary):
    with SignedIn(deployment, envoy_binary) as proxy:
        yield proxy


@pytest.mark.parametrize("name", VERIFIED)
def test_a_server_that_matches_its_pin_is_called(proxy, servers, name):
    assert proxy.post(f"/{name}", rpc.call(name, {})).json == rpc.result(rpc.text_result("done"))
    [request] = servers[name].requests
    assert (request.path, request.headers["host"]) == ("/mcp", f"localhost:{servers[name].port}")


@pytest.mark.parametrize("name", IMPOSTORS)
def test_a_server_that_does_not_receives_nothing(proxy, servers, name):
    assert proxy.post(f"/{name}", rpc.call(name, {})).status == 503
    assert servers[name].connections > 0
    assert servers[name].requests == []


def test_a_tool_is_approved_for_its_own_server_only(proxy, servers):
    assert proxy.post("/same-cert", rpc.call("lookup", {})).error_code == "TOOL_NOT_IN_CATALOG"
    for path in "/mcp", "/notes/more", "/notes/../mcp":
        assert proxy.post(path, rpc.request("ping")).status == 404
    assert [server.requests for server in servers.values()] == [[]] * len(servers)


def test_only_a_valid_token_passes_and_it_stops_at_the_proxy(proxy, deployment, servers):
    issuer, call = deployment.issuer, rpc.call("post", {})
    invalid = [Issuer().header(), issuer.header(exp=1), issuer.header(exp=None), {}]
    for headers in [*invalid, issuer.header(aud="other"), issuer.header(iss="other")]:
        assert proxy.post("/notes", call, headers).status == 401
    assert proxy.post(f"/notes?access_token={issuer.token()}", call, {}).status == 401
    assert proxy.post("/notes", call).error_code == "POLICY_DENY"
    assert servers["notes"].requests == []
    assert proxy.post("/notes", call, issuer.header(groups=["press"])).error_code is None
    assert "authorization" not in servers["notes"].requests[0].headers


def test_the_server_is_told_the_verified_caller_and_no_other(proxy, deployment, servers):
    headers = deployment.issuer.header() | {"x-verified-caller": "forged"}
    answer = proxy.post("/notes", rpc.call("lookup", {}), headers)
    assert answer.json == rpc.result(rpc.text_result("done"))
    [request] = servers["notes"].requests
    assert request.headers["x-verified-caller"] == f"{deployment.issuer.URL}#ada"


@pytest.mark.parametrize("http2", [False, True])
def test_the_filter_s_limit_is_met_before_envoy_s(proxy, servers, http2):
    large = rpc.call("lookup", {"q": "x" * (3 << 20)})
    assert proxy.post("/notes", large, http2=http2).error_code is None
    too_large = rpc.call("lookup", {"q": "x" * (5 << 20)})
    assert proxy.post("/notes", too_large, http2=http2, cuts=[1]).error_code == "REQUEST_TOO_LARGE"
    assert servers["notes"].calls() == [large["params"]]


def test_streams_are_not_cut_and_a_failed_vm_is_reloaded(proxy):
    [chain] = proxy.bootstrap["static_resources"]["listeners"][0]["filter_chains"]
    manager = chain["filters"][0]["typed_config"]
    host, _other_hosts = manager["route_config"]["virtual_hosts"]
    assert {route["route"]["timeout"] for route in host["routes"] if "route" in route} == {"0s"}
    assert manager["stream_idle_timeout"] == "3600s"
    assert manager["http_filters"][1]["typed_config"]["config"]["failure_policy"] == "FAIL_RELOAD"
    assert host["domains"] == ["localhost", "127.0.0.1"]


def test_a_decision_is_logged_under_the_id_that_the_caller_got(proxy, deployment):
    refusal = proxy.post("/notes?key=hunter2", rpc.call("post", {"text": "hunter2"})).json
    call_id = refusal["error"]["data"]["call_id"]

    def logged():
        *whole_lines, _ = proxy.log.split("\n")
        lines = [line for line in whole_lines if call_id in line]
        return lines if len(lines) == 2 else None

    expected = {"caller": f"{deployment.issuer.URL}#ada", "tool": "post", "outcome": "policy_deny"}
    for line in wait_until(logged, "the access log's line and the filter's"):
        assert json.loads(line[line.index("{") :]).items() >= expected.items()
    assert "hunter2" not in proxy.log


def test_trace_context_reaches_the_service(proxy, deployment):
    trace_id = f"{proxy.port:032x}"
    headers = deployment.issuer.header() | {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
    assert proxy.post("/notes", rpc.call("lookup", {}), headers).error_code is None
    env = {"TOOLGATE_OPERATOR_TOKEN": OPERATOR_TOKEN}
    url = f"http://127.0.0.1:{deployment.service.admin_port}"
    assert (
        trace_id
        in deployment.toolgate("audit", "tail", "--json", "--admin-url", url, env=env).stdout
    )


def test_metrics_pass_promtool_and_have_what_the_alerts_read(proxy, deployment, servers):
    proxy.post("/notes", rpc.call("crm.query", {}))
    proxy.post("/notes", rpc.call("chosen-by-the-client", {}))
    for description in "Changed.", DOTTED["description"]:
        servers["notes"].tools[2] = DOTTED | {"description": description}
        proxy.post("/notes", rpc.request("tools/list"))
    ours = proxy.admin("/stats/prometheus?filter=wasmcustom")
    for series in [
        'toolgate_requests{outcome="allowed",tool="crm.query"} 1',
        'toolgate_requests{outcome="tool_not_in_catalog",tool="_none"}',
        'toolgate_drift{tool="crm.query"} 1',
    ]:
        assert series in ours
    assert "chosen" not in ours
    # Envoy writes no help texts and no `_total`, for its own counters or ours.
    remarks = run(["promtool", "check", "metrics"], stdin=ours).stderr.splitlines()
    assert [line for line in remarks if not re.search("no help text|_total", line)] == []

    service = client.get(deployment.service.admin_port, "/metrics").body.decode()
    checked = run(["promtool", "check", "metrics"], stdin=service)
    assert checked.returncode == 0, checked.stderr
    read = set(re.findall(r"toolgate_\w+", (tools.ROOT / "envoy/alerts.yaml").read_text()))
    written = set(re.findall(r"(?m)^toolgate_\w+", ours + service))
    assert read - written == {"toolgate_reports_dropped", "toolgate_detections"}
