import pytest

from cli.pki import TlsUpstream
from harness.catalog import entry, tool
from mesh.acceptance import Judge
from mesh.api import resource
from mesh.at_a_gateway import SERVER_ID, AtAGateway
from mesh.every_target import METADATA
from mesh.in_istio import InIstio, answer_to_bytes
from mesh.istio_sites import INJECTED, Gateway, http_route
from mesh.network import NODE_ADDRESS
from mesh.renderings import ODD_VALUES, all_renderings, deploy, served_at
from mesh.sites import CATALOG, ISSUER, NOTES_ROUTE, eventually

pytestmark = pytest.mark.mesh
SITE = Gateway


class TestGateway(InIstio, AtAGateway):
    pass


def is_denied(answer):
    return (answer.status, answer.body) == (403, b"RBAC: access denied")


def test_agents_cannot_go_around_the_gateway(site):
    assert is_denied(
        site.call(
            "purge", pod=site.agent, to=(site.cluster_address("notes"), 8000), host="notes.mcp"
        )
    )
    assert is_denied(site.call("purge", pod=site.outsider, to=(site.notes.pod.address, 8000)))
    assert site.notes.requests == []
    status, checks = site.doctor("--direct", "http://notes.mcp:8000/mcp", "--direct-headers")
    assert (status, checks["direct"]) == (0, "ok")

    site.remove("AuthorizationPolicy")
    eventually(
        lambda: site.doctor("--direct", "http://notes.mcp:8000/mcp")[1]["direct"] == "finding"
    )


def test_a_server_in_another_namespace_is_closed_too(site):
    crm = site.add_server("crm", "tools", INJECTED)
    to = site.cluster_address("crm", "tools"), 8000
    eventually(lambda: site.call("purge", pod=site.agent, to=to, host="crm.tools").status == 200)
    site.deploy(catalog=[*CATALOG, entry(tool("find"), url="http://crm.tools.svc:8000/mcp")])
    eventually(lambda: is_denied(site.call("purge", pod=site.agent, to=to, host="crm.tools")))
    crm.reset()
    assert is_denied(site.call("purge", pod=site.outsider, to=(crm.pod.address, 8000)))
    assert crm.requests == []


def test_a_route_on_another_port_does_not_reach_the_server(site):
    """The site's HTTPRoute names no listener, so it is on both."""
    other_port = site.proxy.address, 8080
    assert is_denied(site.call("purge", to=other_port))
    web = site.add_server("web", "mcp", INJECTED | {"role": "web"})
    site.add(http_route("web", {"name": "web"}, host="web.example", section="web"))
    eventually(lambda: site.call("anything", to=other_port, host="web.example").status == 200)
    assert web.calls()
    assert site.notes.requests == []


def test_a_tcp_route_does_not_reach_the_server(site):
    site.deploy(kubernetes={"port": None})
    selector = {"gateway.networking.k8s.io/gateway-name": "agents"}
    servers = [{"port": {"number": 9000, "name": "tcp", "protocol": "TCP"}, "hosts": ["*"]}]
    destination = {"host": "notes.mcp.svc.cluster.local", "port": {"number": 8000}}
    routes = {
        "hosts": ["*"],
        "gateways": ["raw"],
        "tcp": [{"route": [{"destination": destination}]}],
    }
    site.add(
        resource(
            "networking.istio.io/v1/Gateway", "raw", spec={"selector": selector, "servers": servers}
        ),
        resource("networking.istio.io/v1/VirtualService", "raw", spec=routes),
    )

    def attempt():
        request = b"GET /mcp HTTP/1.1\r\nhost: notes\r\n\r\n"
        return answer_to_bytes(site.outsider, (site.proxy.address, 9000), request)

    site.assert_nothing_arrives(attempt, lambda answer: answer == b"")
    site.remove("EnvoyFilter")
    eventually(lambda: attempt().startswith(b"HTTP/1.1 405"), "the route to work without it")


def test_a_pinned_identity_in_the_mesh_is_enforced(site):
    def pinned_to(account):
        pin = {"spiffe_id": f"spiffe://cluster.local/ns/mcp/sa/{account}"}
        return [each | {"server": each["server"] | pin} for each in CATALOG]

    site.deploy(catalog=pinned_to("notes"))
    site.apply(catalog=pinned_to("other"))
    site.wait_for_service()
    site.assert_nothing_arrives(lambda: site.call("lookup"), lambda answer: answer.status == 503)
    eventually(lambda: "SAN_matcher" in site.proxy.containers["istio-proxy"].log, "the reason")


def test_two_servers_on_one_host_both_get_tls(site, authority):
    leaf = authority.issue(spiffe_id=SERVER_ID)
    catalog, routes = list(CATALOG), [NOTES_ROUTE]
    site.node.names["crm.example.com"] = NODE_ADDRESS
    for name, port in ("crm", 8443), ("erp", 9443):
        catalog.append(served_at(name, f"https://crm.example.com:{port}/mcp", spiffe_id=SERVER_ID))
        routes.append({"server": name, "tls": {"ca_file": str(authority.file)}})
        site.add_outside_route(f"{name}.agents.example", "crm.example.com", port, authority)
    site.deploy(catalog=catalog, routes=routes)
    for name, port in ("crm", 8443), ("erp", 9443):
        with TlsUpstream([], leaf, address=(NODE_ADDRESS, port)) as server:
            eventually(
                lambda name=name: site.call(name, host=f"{name}.agents.example").status == 200
            )
            assert server.calls()


def test_one_server_s_own_oauth_does_not_hide_another_s_metadata(site):
    catalog = [*CATALOG, served_at("wiki", "http://wiki:8000/mcp")]
    routes = [{"server": "wiki", "own_oauth": True, "host": "wiki.example"}]
    site.deploy(catalog=catalog, routes=routes)
    answer = site.send(b"", {}, method="GET", path=METADATA)
    assert answer.json["authorization_servers"] == [ISSUER.URL]


def test_doctor_notices_an_open_tls_port_behind_the_agent_s_sidecar(site, authority):
    with TlsUpstream([], authority.issue(), address=(NODE_ADDRESS, 7443)):
        _, checks = site.doctor("--direct", f"http://{NODE_ADDRESS}:7443/mcp")
    assert checks["direct"] == "unknown"


def test_istiod_s_webhook_admits_what_render_writes(cluster, toolgate, authority):
    judge = Judge(cluster.api, only="istio.io")
    text = deploy(toolgate)("render", "istio").stdout
    [objection] = judge.objections(text.replace("INSERT_BEFORE", "INVALID"))
    assert "admission webhook" in objection
    for text in all_renderings(toolgate, authority):
        assert judge.objections(text) == []
    for key in ODD_VALUES:
        assert (key, judge.odd_faults(toolgate, key, ["gateway"])) == (key, [])
