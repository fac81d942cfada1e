"""What must hold behind any of Istio's proxies."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.pki import Issuer
from harness import rpc
from harness.upstream import Upstream
from mesh.api import resource
from mesh.every_target import EveryTarget
from mesh.sites import CATALOG, ISSUER, SERVICE, eventually


def answer_to_bytes(pod, destination, data):
    """What comes back before the connection ends."""
    with pod.network.entered(), socket.create_connection(destination, 10) as connection:
        connection.sendall(data)
        with contextlib.suppress(ConnectionError):
            return connection.recv(4096)
    return b""


class InIstio(EveryTarget):
    def test_tokens_that_other_teams_rules_admit_are_refused(self, site):
        other = Issuer()
        rules = [
            {"issuer": "https://other.example", "jwks": other.jwks},
            {"issuer": ISSUER.URL, "jwks": ISSUER.jwks, "audiences": ["billing"]},
        ]
        [ours] = site.of_kind("RequestAuthentication")
        kind = "security.istio.io/v1/RequestAuthentication"
        site.add(resource(kind, "others", spec=ours["spec"] | {"jwtRules": rules}))
        for headers in other.header(iss="https://other.example"), ISSUER.header(aud="billing"):
            # Only the filter gives this code, so Istio has let the token pass.
            site.assert_nothing_arrives(
                lambda headers=headers: site.call("lookup", headers=headers),
                lambda answer: answer.status == 401 and b"IDENTITY_REQUIRED" in answer.body,
            )
        assert site.call("lookup").error_code is None

    def test_istiod_fetches_the_issuer_s_keys(self, site):
        with Upstream() as keys:
            keys.on_request(lambda exchange: exchange.respond(ISSUER.jwks))
            jwt = {
                "issuer": ISSUER.URL,
                "audiences": ["mcp"],
                "jwks_uri": keys.url,
                "forward": True,
            }
            site.deploy(jwt=jwt)
            assert keys.requests
            eventually(
                lambda: site.call("lookup") and "authorization" in site.notes.requests[-1].headers
            )

    def test_a_call_in_flight_outlasts_a_new_catalog(self, site):
        new = [each | {"sensitivity_level": "confidential"} for each in CATALOG]
        site.toolgate.write("new.json", new)
        site.deploy("--extra-catalog", "new.json")
        next_request = site.notes.by_hand()
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(site.call, "lookup")
            held = next_request()
            site.write(catalog=new, forward_caller=site.caller_header)
            site.api.apply(site.render(), "--selector=app.kubernetes.io/component=filter")
            eventually(lambda: site.has_loaded(new) and site.has_drained())
            held.answer(rpc.text_result("late"))
        assert answer.result().json["result"]["content"][0]["text"] == "late"

    def test_without_the_plugin_nothing_passes(self, site):
        site.remove("WasmPlugin")
        site.assert_nothing_arrives(lambda: site.call("purge"), lambda answer: answer.status == 403)
        assert site.doctor()[0] == 1

    def test_without_the_module_nothing_passes(self, site):
        site.apply(
            kubernetes={"module_url": "oci://localhost:5000/missing:1", "module_sha256": None}
        )
        site.assert_nothing_arrives(
            lambda: site.call("lookup"), lambda answer: answer.status == 403
        )

    def test_a_traffic_extension_takes_the_plugin_s_place(self, site):
        site.deploy("--api", "traffic-extension")
        assert site.api.get("wasmplugins", "--all-namespaces")["items"] == []
        assert site.call("post").error_code == "POLICY_DENY"

    @pytest.mark.parametrize("port", [9191, 9192])
    def test_agents_cannot_call_the_service(self, site, port):
        for pod in site.node.pods(SERVICE):
            request = b"GET /healthz HTTP/1.1\r\nhost: toolgate\r\n\r\n"
            answer = answer_to_bytes(site.outsider, (pod.address, port), request)
            assert answer == b""
        answer = site.call_service(rpc.call("lookup", {}))
        assert (answer.status, answer.body) == (403, b"RBAC: access denied")

    def test_a_pod_monitor_may_read_metrics_and_no_more(self, site):
        site.apply_without("PodMonitor", kubernetes={"pod_monitor": {}})
        pod = site.node.pods(SERVICE)[0]

        def get(path, port=9192):
            request = f"GET {path} HTTP/1.1\r\nhost: toolgate\r\n\r\n".encode()
            return answer_to_bytes(site.outsider, (pod.address, port), request)

        eventually(lambda: get("/metrics").startswith(b"HTTP/1.1 200"))
        assert get("/audit/entries").startswith(site.answer_to_other_admin_paths)
        assert get("/", 9191) == b""
