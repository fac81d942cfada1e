import pytest

from cli.pki import TlsUpstream
from mesh.api import resource
from mesh.at_a_gateway import AtAGateway
from mesh.envoy_gateway_site import LISTENERS, EnvoyGateway
from mesh.every_target import EveryTarget
from mesh.sites import ISSUER, eventually, gateway

pytestmark = pytest.mark.mesh
SITE = EnvoyGateway
API = "gateway.envoyproxy.io/v1alpha1"


class TestEnvoyGateway(EveryTarget, AtAGateway):
    pass


def has_status(status):
    return lambda answer: answer.status == status


def other_policy(kind, target, **spec):
    reference = {"group": "gateway.networking.k8s.io", **target}
    return resource(f"{API}/{kind}", "other", spec={"targetRefs": [reference], **spec})


def route_of(site):
    return {"kind": "HTTPRoute", "name": site.of_kind("HTTPRoute")[0]["metadata"]["name"]}


def test_every_policy_is_accepted(site):
    eventually(lambda: site.conditions("envoypatchpolicy").get("Programmed"))
    assert site.conditions("envoyextensionpolicy")["Accepted"]
    assert site.conditions("clienttrafficpolicy")["Accepted"]


def test_a_policy_that_displaces_the_filter_stops_traffic(site):
    site.add(other_policy("EnvoyExtensionPolicy", route_of(site), extProc=[]))
    site.assert_nothing_arrives(lambda: site.call("purge"), has_status(403))
    assert site.doctor()[0] == 1


def test_another_security_policy_does_not_displace_the_token_check(site):
    site.add(
        other_policy("SecurityPolicy", route_of(site), authorization={"defaultAction": "Allow"})
    )
    eventually(lambda: site.conditions("securitypolicy", "other").get("Accepted"))
    assert site.call("lookup", headers={}).status == 401
    assert site.call("lookup").error_code is None


@pytest.mark.parametrize(
    ("kinds", "status"),
    [
        (["EnvoyExtensionPolicy"], 403),
        (["EnvoyPatchPolicy"], 404),
        (["EnvoyExtensionPolicy", "EnvoyPatchPolicy"], 404),
    ],
    ids=str,
)
def test_a_missing_policy_stops_traffic(site, kinds, status):
    site.remove(*kinds)
    unpatched = ISSUER.header() | {"x-toolgate-unpatched": "a"}
    site.assert_nothing_arrives(lambda: site.call("purge", headers=unpatched), has_status(status))


def test_a_listener_under_another_name_carries_nothing_until_it_is_named(site):
    first = {"name": "a-first", "port": 8000, "protocol": "HTTP", "hostname": "web.example"}
    site.note_change()
    site.api.apply([gateway("agents", "eg", [first, *LISTENERS])])
    try:
        site.assert_nothing_arrives(lambda: site.call("lookup"), has_status(404))
        # The routes' patches alone must not open them.
        site.apply(kubernetes={"xds_routes": "mcp/agents/a-first"})
        eventually(lambda: "toolgate.patched" in str(site.proxy_config("Routes")))
        site.assert_nothing_arrives(lambda: site.call("lookup"), has_status(404))
        site.deploy(kubernetes={"xds_listener": "mcp/agents/a-first"})
    finally:
        site.api.apply([gateway("agents", "eg", LISTENERS)])


def test_listeners_that_are_named_by_their_ports(site):
    site.note_change()
    site.start_controller(runtime_flags=["XDSNameSchemeV2"])
    try:
        site.assert_nothing_arrives(lambda: site.call("lookup"), has_status(404))
        site.deploy(kubernetes={"xds_listener": "tcp-8000", "xds_routes": "http-8000"})
        eventually(lambda: site.conditions("envoypatchpolicy").get("Programmed"))
    finally:
        site.start_controller()


def test_keys_are_fetched_under_a_private_authority(site, authority):
    with site.proxy.network.entered():
        keys = TlsUpstream([], authority.issue())
    with keys:
        keys.on_request(lambda exchange: exchange.respond(ISSUER.jwks))
        audiences = ["mcp", *(f"other-{number}" for number in range(9))]
        jwt = {"issuer": ISSUER.URL, "audiences": audiences, "jwks_uri": keys.url}
        site.deploy(jwt=jwt | {"ca_file": str(authority.file)})
        assert keys.requests
