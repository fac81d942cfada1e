"""What Istio and Envoy Gateway make of rendered manifests, modelled on their source."""

import json
import re

from harness.envoy import address, http_filter, typed
from harness.process import free_port

MANAGER = "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager"


def of_kind(documents, *kinds):
    return [document for document in documents if document["kind"] in kinds]


def spec_of(documents, *kinds):
    [document] = of_kind(documents, *kinds)
    return document["spec"]


def as_istio_passes_it(config):
    """Nulls go in a merge patch, numbers pass through doubles, and Go sorts keys and escapes."""

    def stored(value):
        if isinstance(value, dict):
            return {key: stored(member) for key, member in value.items() if member is not None}
        if isinstance(value, list):
            return [stored(element) for element in value]
        if type(value) in (int, float):
            return int(float(value)) if float(value).is_integer() else value
        return value

    text = json.dumps(stored(config), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return text.translate({ord(c): f"\\u{ord(c):04x}" for c in "<>&\u2028\u2029"})


def merge(base, patch):
    """As protobuf merges messages."""
    for key, value in patch.items():
        if isinstance(value, dict):
            merge(base.setdefault(key, {}), value)
        else:
            base[key] = base.get(key, []) + value if isinstance(value, list) else value


def authentication(documents):
    """A RequestAuthentication lets a request without a token pass."""
    [rule] = spec_of(documents, "RequestAuthentication")["jwtRules"]
    provider = {
        "issuer": rule["issuer"],
        "audiences": rule["audiences"],
        "local_jwks": {"inline_string": rule["jwks"]},
        "from_headers": [
            {"name": each["name"], "value_prefix": each["prefix"]} for each in rule["fromHeaders"]
        ],
        "payload_in_metadata": "payload",
    }
    either = {"requirements": [{"provider_name": "origins-0"}, {"allow_missing": {}}]}
    rules = [{"match": {"prefix": "/"}, "requires": {"requires_any": either}}]
    return http_filter(
        "jwt_authn", "JwtAuthentication", providers={"origins-0": provider}, rules=rules
    )


def peer_principal(spiffe_id):
    """A waypoint has its peer's identity as filter state."""
    value = {
        "object_key": "io.istio.peer_principal",
        "factory_key": "envoy.string",
        "format_string": {"text_format_source": {"inline_string": spiffe_id}},
    }
    return http_filter("set_filter_state", "Config", on_request_headers=[value])


def chain(authn, wasm):
    """Istio's order, without the filters that only its own build of Envoy has."""
    return [
        *authn,
        http_filter("rbac", "RBAC"),
        wasm,
        http_filter("grpc_stats", "FilterConfig", emit_filter_state=True),
        http_filter("fault", "HTTPFault"),
        http_filter("cors", "Cors"),
        http_filter("router", "Router"),
    ]


def listener(filters, cluster):
    """With the small buffers of an edge gateway."""
    route = {"match": {"prefix": "/"}, "route": {"cluster": cluster, "timeout": "0s"}}
    host = {"name": "all", "domains": ["*"], "routes": [route]}
    manager = typed(
        MANAGER,
        stat_prefix="mesh",
        route_config={"virtual_hosts": [host]},
        http_filters=filters,
        http2_protocol_options={"initial_stream_window_size": 65536},
        upgrade_configs=[{"upgrade_type": "websocket"}],
    )
    network = {"name": "envoy.filters.network.http_connection_manager", "typed_config": manager}
    return {
        "address": address(free_port()),
        "per_connection_buffer_limit_bytes": 32768,
        "filter_chains": [{"filters": [network]}],
    }


def apply_envoy_filter(documents, listener, cluster):
    [network] = listener["filter_chains"][0]["filters"]
    filters = network["typed_config"]["http_filters"]
    for patch in spec_of(documents, "EnvoyFilter")["configPatches"]:
        value = patch["patch"]["value"]
        match patch["applyTo"], patch["patch"]["operation"]:
            case "HTTP_FILTER", "INSERT_BEFORE":
                name = patch["match"]["listener"]["filterChain"]["filter"]["subFilter"]["name"]
                filters.insert([each["name"] for each in filters].index(name), value)
            case "NETWORK_FILTER", "MERGE":
                merge(network, value)
            case "LISTENER", "MERGE":
                merge(listener, value)
            case "CLUSTER", "MERGE" if patch["match"]["cluster"]["name"] == cluster["name"]:
                merge(cluster, value)
            case unknown:
                raise AssertionError(f"{unknown} is not modelled, or matches nothing")


def destination_tls(documents):
    """The secret that `credentialName` names is the static one called `authority`."""
    [port] = spec_of(documents, "DestinationRule")["trafficPolicy"]["portLevelSettings"]
    assert port["tls"]["mode"] == "SIMPLE"
    assert port["tls"]["credentialName"]
    names = [{"exact": name} for name in port["tls"].get("subjectAltNames", [])]
    validation = {
        "default_validation_context": {"match_subject_alt_names": names},
        "validation_context_sds_secret_config": {"name": "authority"},
    }
    context = typed(
        "envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
        sni=port["tls"]["sni"],
        common_tls_context={"combined_validation_context": validation},
    )
    return {"name": "envoy.transport_sockets.tls", "typed_config": context}


def security_policy(documents):
    [rule] = spec_of(documents, "SecurityPolicy")["jwt"]["providers"]
    provider = {
        "issuer": rule["issuer"],
        "audiences": rule["audiences"],
        "local_jwks": {"inline_string": rule["localJWKS"]["inline"]},
        "payload_in_metadata": rule["name"],
    }
    rules = [{"match": {"prefix": "/"}, "requires": {"provider_name": "only"}}]
    return http_filter("jwt_authn", "JwtAuthentication", providers={"only": provider}, rules=rules)


def apply_patch_policy(documents, listener, cluster):
    """Envoy Gateway's ClientTrafficPolicy and EnvoyPatchPolicy. Returns the clusters added."""
    manager = listener["filter_chains"][0]["filters"][0]["typed_config"]
    traffic = spec_of(documents, "ClientTrafficPolicy")
    listener["per_connection_buffer_limit_bytes"] = traffic["connection"]["bufferLimit"]
    window = traffic["http2"]["initialStreamWindowSize"]
    manager["http2_protocol_options"]["initial_stream_window_size"] = window
    filters, added = manager["http_filters"], []
    for patch in spec_of(documents, "EnvoyPatchPolicy")["jsonPatches"]:
        operation = patch["operation"]
        path, value = operation.get("path"), operation["value"]
        if patch["type"].endswith("Listener"):
            name = re.search("@.name=='(.+)'", operation["jsonPath"])[1]
            place = [each["name"] for each in filters].index(name)
            if path:
                _add(filters[place], path, value)
            else:
                filters.insert(place, value)
        elif path:
            assert patch["name"] == cluster["name"]
            _add(cluster, path, value)
        else:
            added.append(value)
    return added


def _add(target, pointer, value):
    *parents, last = pointer.split("/")[1:]
    for name in parents:
        target = target[name]
    target[last] = value
