import pytest

from mesh.in_istio import InIstio, answer_to_bytes
from mesh.istio_sites import Sidecar
from mesh.sites import SERVICE, eventually, service

pytestmark = pytest.mark.mesh
SITE = Sidecar


class TestSidecar(InIstio):
    pass


def test_a_client_outside_the_mesh_has_no_identity(site):
    answer = site.call("lookup", pod=site.outsider, to=(site.proxy.address, 8000))
    assert answer.error_code == "IDENTITY_REQUIRED"
    assert site.notes.requests == []


@pytest.mark.parametrize("protocol", ["tcp", "unnamed"])
def test_plain_tcp_is_refused(site, protocol):
    site.replace_service(service("notes", "mcp", protocol=protocol))
    # No proxy takes this for HTTP, but the test's server would.
    request = b"post /mcp HTTP/0.1\r\nhost: notes\r\n\r\n"
    for pod, to in (site.agent, site.destination()), (site.outsider, (site.proxy.address, 8000)):
        site.assert_nothing_arrives(
            lambda pod=pod, to=to: answer_to_bytes(pod, to, request), lambda answer: answer == b""
        )


def test_a_pod_that_no_service_covers_is_not_served(site):
    site.replace_service(service("notes", "mcp", pod="nobody"))
    site.assert_nothing_arrives(
        lambda: site.call("purge", pod=site.outsider, to=(site.proxy.address, 8000)),
        lambda answer: (answer.status, answer.body) == (403, b"RBAC: access denied"),
    )


def test_without_a_port_every_port_is_guarded(site):
    site.deploy(kubernetes={"port": None})
    with site.add_listener(site.proxy, 9000) as other:
        answer = site.call("lookup", pod=site.outsider, to=(site.proxy.address, 9000))
        assert (answer.error_code, other.requests) == ("IDENTITY_REQUIRED", [])


def test_with_a_port_the_other_ports_are_left_alone(site):
    with site.add_listener(site.proxy, 9001):
        answer = site.call("purge", pod=site.outsider, to=(site.proxy.address, 9001))
        assert (answer.status, answer.error_code) == (200, None)


def test_a_service_without_a_sidecar_is_not_called(site):
    site.apply(kubernetes={"revision": None})
    site.wait_for_service()
    eventually(lambda: all("istio-proxy" not in pod.containers for pod in site.node.pods(SERVICE)))
    site.assert_nothing_arrives(
        lambda: site.call("lookup"), lambda answer: answer.error_code == "AUTHZ_UNAVAILABLE"
    )
    status, checks = site.doctor()
    assert (status, checks["service"]) == (1, "finding")


def test_the_service_moves_to_sqlite_and_back(site):
    site.deploy(kubernetes={"state_secret": None})
    assert len(site.node.pods(SERVICE)) == 1
    assert site.call("post").error_code == "POLICY_DENY"
