"""What a stock Envoy needs in an ambient mesh, and an Envoy in place of a client's ztunnel."""

import base64
import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from cli.pki import new_key
from harness import tools
from harness.process import free_port
from mesh.api import resource

PORT = 15008
TYPES = "type.googleapis.com/envoy.extensions."


def without_istios_own_filters(name, namespace, **attachment):
    """Takes out two filters for telemetry, and names Envoy's own kind of hashable string."""

    def patch(filter_name, operation, value=None):
        manager = "envoy.filters.network.http_connection_manager"
        chain = {"filter": {"name": manager, "subFilter": {"name": filter_name}}}
        change = {"operation": operation} | ({"value": value} if value else {})
        return {
            "applyTo": "HTTP_FILTER",
            "match": {"listener": {"filterChain": chain}},
            "patch": change,
        }

    def state(key, text, hashable=True):
        value = {"text_format_source": {"inline_string": text}}
        factory = {"factory_key": "envoy.hashable_string"} if hashable else {}
        return {
            "object_key": key,
            "format_string": value,
            "shared_with_upstream": "ONCE",
            **factory,
        }

    states = [
        state("envoy.filters.listener.original_dst.local_ip", "%REQ(:AUTHORITY)%", False),
        state(
            "envoy.filters.listener.original_dst.remote_ip", "%DOWNSTREAM_REMOTE_ADDRESS%", False
        ),
        state("io.istio.connect_authority", "%REQ(:AUTHORITY)%"),
        state("io.istio.peer_principal", "%DOWNSTREAM_PEER_URI_SAN%"),
        state("io.istio.local_principal", "%DOWNSTREAM_LOCAL_URI_SAN%"),
    ]
    config = {
        "@type": f"{TYPES}filters.http.set_filter_state.v3.Config",
        "on_request_headers": states,
    }
    patches = [
        patch("waypoint_downstream_peer_metadata", "REMOVE"),
        patch("waypoint_upstream_peer_metadata", "REMOVE"),
        patch(
            "connect_authority", "REPLACE", {"name": "connect_authority", "typed_config": config}
        ),
    ]
    spec = {"configPatches": patches, **attachment}
    return resource("networking.istio.io/v1alpha3/EnvoyFilter", name, namespace, spec=spec)


def open_tunnel(api, pod, spiffe_id, peer, destination):
    """A port on the pod's loopback. Its bytes go by HBONE to `peer`, for `destination`."""
    port = free_port()
    proxy = {
        "@type": f"{TYPES}filters.network.tcp_proxy.v3.TcpProxy",
        "stat_prefix": "tunnel",
        "cluster": "peer",
        "tunneling_config": {"hostname": destination},
    }
    tls = {"alpn_protocols": ["h2"], "tls_certificates": [certificate(api, spiffe_id)]}
    tls["tls_params"] = {"tls_maximum_protocol_version": "TLSv1_3"}
    context = {
        "@type": f"{TYPES}transport_sockets.tls.v3.UpstreamTlsContext",
        "common_tls_context": tls,
    }
    endpoint = {"endpoint": {"address": socket_address(peer, PORT)}}
    cluster = {
        "name": "peer",
        "http2_protocol_options": {},
        "load_assignment": {"cluster_name": "peer", "endpoints": [{"lb_endpoints": [endpoint]}]},
        "transport_socket": {"name": "tls", "typed_config": context},
    }
    chain = {"filters": [{"name": "tunnel", "typed_config": proxy}]}
    listener = {"address": socket_address("127.0.0.1", port), "filter_chains": [chain]}
    config = json.dumps({"static_resources": {"listeners": [listener], "clusters": [cluster]}})
    command = [tools.ENVOY, "--disable-hot-restart", "--concurrency", 1, "--config-yaml", config]
    api.start([*pod.network.wrapper, *command]).wait_for_log("starting main dispatch loop")
    return port


def socket_address(address, port):
    return {"socket_address": {"address": address, "port_value": port}}


def certificate(api, spiffe_id):
    """From istiod's authority, as ztunnel would get it."""
    secret = api.get("secret/istio-ca-secret", "--namespace=istio-system")["data"]
    root = x509.load_pem_x509_certificate(base64.b64decode(secret["ca-cert.pem"]))
    root_key = serialization.load_pem_private_key(base64.b64decode(secret["ca-key.pem"]), None)
    key, now, day = new_key(), datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(
        root.subject,
        x509.Name([]),
        key.public_key(),
        x509.random_serial_number(),
        now - day,
        now + day,
    )
    name = x509.SubjectAlternativeName([x509.UniformResourceIdentifier(spiffe_id)])
    leaf = builder.add_extension(name, True).sign(root_key, hashes.SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return {
        "certificate_chain": {"inline_string": leaf.public_bytes(Encoding.PEM).decode()},
        "private_key": {"inline_string": private.decode()},
    }
