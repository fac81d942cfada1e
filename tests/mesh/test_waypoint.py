import pytest

from mesh.in_istio import InIstio, answer_to_bytes
from mesh.istio_sites import AGENT_ID, Waypoint
from mesh.sites import eventually, service

pytestmark = pytest.mark.mesh
SITE = Waypoint
REQUEST = b"GET /mcp HTTP/1.1\r\nhost: notes\r\n\r\n"


class TestWaypoint(InIstio):
    pass


def http_filters(site):
    """The names in each HTTP chain, by listener."""
    chains = {}
    for each in site.proxy_config("Listeners")["dynamic_listeners"]:
        for chain in each["active_state"]["listener"].get("filter_chains", []):
            if filters := chain["filters"][-1]["typed_config"].get("http_filters"):
                chains.setdefault(each["name"], []).append([it["name"] for it in filters])
    return chains


def test_the_filter_and_the_buffer_are_on_the_inner_listener_alone(site):
    chains = http_filters(site)
    assert set(chains) == {"connect_terminate", "main_internal"}
    assert chains["connect_terminate"] == [["connect_authority", "envoy.filters.http.router"]]
    for names in chains["main_internal"]:
        [plugin] = [name for name in names if "toolgate-agents" in name and "cors" not in name]
        assert names.index(plugin) < names.index("envoy.filters.http.buffer")


@pytest.mark.parametrize("kept", ["EnvoyFilter", "AuthorizationPolicy"])
@pytest.mark.parametrize("protocol", ["tcp", "tls"])
def test_a_port_that_is_not_http_is_refused(site, protocol, kept):
    site.replace_service(service("notes", "mcp", protocol=protocol, labels=site.SERVED))
    if kept == "EnvoyFilter":
        site.api.delete(
            [it for it in site.of_kind("AuthorizationPolicy") if "targetRefs" in it["spec"]]
        )
    else:
        site.remove("EnvoyFilter")
    eventually(lambda: "inbound-vip|8000|tcp|notes" in str(site.proxy_config("Listeners")))
    site.assert_nothing_arrives(
        lambda: answer_to_bytes(site.agent, site.destination(), REQUEST),
        lambda answer: answer == b"",
    )


def test_another_service_for_the_same_pods_is_no_way_around(site):
    site.add(service("raw", "mcp", pod="notes", protocol="tcp", labels=site.SERVED))
    to = site.tunnel(f"{site.cluster_address('raw')}:8000")
    eventually(lambda: "inbound-vip|8000|tcp|raw" in str(site.proxy_config("Listeners")))
    site.assert_nothing_arrives(
        lambda: answer_to_bytes(site.agent, to, REQUEST), lambda it: it == b""
    )
    site.remove("EnvoyFilter")
    eventually(lambda: answer_to_bytes(site.agent, to, REQUEST).startswith(b"HTTP/1.1 405"))


def test_agents_cannot_go_around_the_waypoint(site):
    pod = site.notes.pod
    answer = site.call("purge", to=site.tunnel(f"{pod.address}:8000", peer=pod))
    assert (answer.status, answer.body) == (403, b"RBAC: access denied")
    assert site.notes.requests == []


@pytest.mark.parametrize("port", [8000, None])
@pytest.mark.parametrize("source", ["spiffe", "istio"])
def test_a_sidecar_guards_what_ambient_clients_send_it(site, monkeypatch, source, port):
    pod = site.notes.pod
    monkeypatch.setattr(site, "target", ("istio", "--service-account", "notes"))
    monkeypatch.setattr(site, "proxy", pod)
    to = site.tunnel(f"{pod.address}:8000", peer=pod)
    monkeypatch.setattr(site, "destination", lambda: to)
    site.deploy(identity={"source": source}, kubernetes={"port": port})
    assert site.call("post", cuts=[10]).error_code == "POLICY_DENY"
    assert site.notes.requests == []
    assert site.call("lookup").error_code is None
    assert site.notes.requests[0].headers[site.caller_header] == AGENT_ID
