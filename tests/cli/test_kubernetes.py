"""`render istio` and `render envoy-gateway`. Neither product runs here: see istio.py."""

import base64
import contextlib
import itertools
import json
import random
import re
from types import SimpleNamespace

import jsonschema
import pytest
import yaml

from cli import istio
from cli.command import LOOKUP, POST, Command
from cli.istio import of_kind, spec_of
from cli.pki import Issuer, TlsUpstream
from harness import client, envoy, rpc, tools
from harness.catalog import catalog_hash, digest, entry, tool
from harness.process import Process, free_port
from harness.service import PERMIT_ALL
from harness.upstream import Upstream

# All that Kubernetes, Istio or a YAML reader would respell if the catalog were not one string.
AWKWARD = tool(
    "awkward",
    {"n": {"type": "number", "maximum": 100.0, "minimum": -(2**53) - 1, "default": None}},
    description="<a> & é 🙂 \u2028 \x85\n---\n# no: 'yes'\t\\",
    outputSchema=None,
)
ISSUER = Issuer()
AGENT = "spiffe://cluster.local/ns/agents/sa/helper"
SERVER_ID = "spiffe://example.com/notes"
POLICY = f"""
permit (principal == Agent::"{AGENT}", action, resource);
permit (principal == Agent::"{ISSUER.URL}#ada", action, resource);
forbid (principal, action == Action::"post", resource);
"""
JWT = {"jwt": {"issuer": ISSUER.URL, "audiences": ["mcp"], "jwks_file": "jwks.json"}}
CLUSTER = {
    "namespace": "mcp",
    "module_url": "oci://registry.example.com/toolgate-filter:1",
    "module_sha256": "0" * 64,
    "service_image": "registry.example.com/toolgate:1",
    "image_pull_secret": "registry",
    "gateway": "agents",
    "selector": {"app": "notes"},
    "port": 8000,
    "service_account": "proxy",
}
AUTHZ_CLUSTER = "outbound|9191||toolgate.mcp.svc.cluster.local"
CLUSTERS = {
    "sidecar": "inbound|8000||",
    "gateway": "outbound|8000||notes.mcp.svc.cluster.local",
    "waypoint": "inbound-vip|8000|http|notes.mcp.svc.cluster.local",
}
ISTIO = list(itertools.product(CLUSTERS, ["wasm-plugin", "traffic-extension"]))
CATALOG = [entry(each, url="http://notes:8000/mcp") for each in (LOOKUP, POST, AWKWARD)]


def deploy(toolgate, catalog=CATALOG, policy=PERMIT_ALL, **settings):
    toolgate.write("jwks.json", ISSUER.jwks)
    toolgate.deploy(catalog, policy, **{"kubernetes": CLUSTER, **settings})
    return toolgate


def render_istio(toolgate, proxy, api="wasm-plugin"):
    return toolgate.documents("render", "istio", "--proxy", proxy, "--api", api)


def pinned(host, **pins):
    server = {"display_name": host, "transport": "streamable-http", "url": f"https://{host}/mcp"}
    return entry(tool(host), server=server | pins)


def padded(size):
    """A catalog that has about `size` bytes, even when compressed."""
    noise = base64.b64encode(random.Random(0).randbytes(size)).decode()
    return [*CATALOG, entry(tool("large", description=noise), url="http://notes:8000/mcp")]


def plugin_of(documents):
    spec = spec_of(documents, "WasmPlugin", "TrafficExtension")
    return spec.get("wasm", spec)


def mount(documents, directory):
    """Writes the service's files as its pod sees them, and returns its container's arguments."""
    maps = {each["metadata"]["name"]: each for each in of_kind(documents, "ConfigMap")}
    pod = spec_of(documents, "Deployment")["template"]["spec"]
    for source in pod["volumes"][0]["projected"]["sources"]:
        config_map = maps[source["configMap"]["name"]]
        binary = config_map.get("binaryData", {})
        contents = config_map.get("data", {}) | {k: base64.b64decode(v) for k, v in binary.items()}
        for item in source["configMap"]["items"]:
            Command(directory).write(item["path"], contents[item["key"]])
    [container] = pod["containers"]
    inside = container["volumeMounts"][0]["mountPath"]
    return [word.replace(inside, str(directory)) for word in container["args"]]


def closed(schema):
    """Kubernetes drops a field that a schema lacks, so here it is an error."""
    if "properties" in schema and not schema.get("x-kubernetes-preserve-unknown-fields"):
        schema["additionalProperties"] = False
    children = [schema.get("items"), *schema.get("properties", {}).values()]
    for child in filter(None, children):
        closed(child)
    return schema


@pytest.mark.data
def test_manifests_validate_against_the_resource_definitions(toolgate, authority, data):
    schemas = {}
    for file in data.glob("crds/*.yaml"):
        for definition in filter(None, yaml.load_all(file.read_text(), yaml.CSafeLoader)):
            spec = definition["spec"]
            for version in spec["versions"]:
                name = f"{spec['group']}/{version['name']}", spec["names"]["kind"]
                schemas[name] = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    external = pinned("crm.example", tls_fingerprint=digest("key"), spiffe_id=SERVER_ID)
    routes = [{"server": "crm.example", "tls": {"ca_file": str(authority.file)}}]
    documents = []
    for proxy, api in ISTIO:
        catalog = CATALOG if proxy == "sidecar" else [*CATALOG, external]
        deploy(toolgate, catalog, routes=routes if external in catalog else [], **JWT)
        documents += render_istio(toolgate, proxy, api)
    documents += toolgate.documents("render", "envoy-gateway")
    checked = set()
    for document in documents:
        name = document["apiVersion"], document["kind"]
        if name in schemas or "istio.io" in name[0]:
            jsonschema.Draft4Validator(schemas[name]).validate(document["spec"])
            checked.add(document["kind"])
    assert checked >= {
        *("WasmPlugin", "TrafficExtension", "EnvoyFilter", "DestinationRule", "ServiceEntry"),
        *("AuthorizationPolicy", "PeerAuthentication", "RequestAuthentication"),
        *("EnvoyExtensionPolicy", "EnvoyPatchPolicy", "ClientTrafficPolicy"),
    }


def wasm_filter(config, policy):
    wasm = envoy.toolgate_filter(istio.as_istio_passes_it(config), f"plugin-{free_port()}", {})
    wasm["typed_config"]["config"]["failure_policy"] = policy
    return wasm


def through_istio(documents, cluster_name, upstream):
    plugin, cluster = plugin_of(documents), envoy.cluster(cluster_name, upstream.port)
    if of_kind(documents, "DestinationRule"):
        cluster["transport_socket"] = istio.destination_tls(documents)
    has_jwt = of_kind(documents, "RequestAuthentication")
    authn = istio.authentication(documents) if has_jwt else istio.peer_principal(AGENT)
    filters = istio.chain([authn], wasm_filter(plugin["pluginConfig"], plugin["failStrategy"]))
    listener = istio.listener(filters, cluster_name)
    istio.apply_envoy_filter(documents, listener, cluster)
    return listener, [cluster]


def through_envoy_gateway(documents, upstream, service_port):
    [plugin] = spec_of(documents, "EnvoyExtensionPolicy")["wasm"]
    [route] = of_kind(documents, "HTTPRoute")
    cluster = envoy.cluster(f"httproute/mcp/{route['metadata']['name']}/rule/0", upstream.port)
    wasm = wasm_filter(plugin["config"], "FAIL_CLOSED")
    wasm["name"] = "envoy.filters.http.wasm/envoyextensionpolicy/mcp/toolgate/wasm/0"
    filters = [istio.security_policy(documents), wasm, envoy.http_filter("router", "Router")]
    listener = istio.listener(filters, cluster["name"])
    added = istio.apply_patch_policy(documents, listener, cluster)
    for each in added:
        each["load_assignment"] = envoy.cluster(each["name"], service_port)["load_assignment"]
    return listener, [cluster, *added]


@pytest.fixture(scope="module")
def mesh(tmp_path_factory, authority):
    """One Envoy with a listener for each way to render, and the service from its ConfigMaps."""
    toolgate = Command(tmp_path_factory.mktemp("mesh"))
    leaf = authority.issue(spiffe_id=SERVER_ID)
    secure = {
        "renewed": authority.issue(leaf.key, SERVER_ID),
        "other-key": authority.issue(spiffe_id=SERVER_ID),
        "other-id": authority.issue(leaf.key, SERVER_ID + "-other"),
    }
    large = padded(300_000)
    toolgate.write("large.json", large)
    deploy(toolgate, CATALOG, POLICY, service={"extra_catalogs": ["large.json"]}, **JWT)
    arguments = mount(render_istio(toolgate, "sidecar"), toolgate.directory / "pod")
    with contextlib.ExitStack() as stack:
        port, admin = free_port(), free_port()
        here = ["--listen", f"127.0.0.1:{port}", "--admin-listen", f"127.0.0.1:{admin}"]
        command = [tools.TOOLGATE, *arguments, *here, "--state", toolgate.directory / "state.db"]
        stack.enter_context(Process(command)).wait_for_port(port)
        notes = stack.enter_context(Upstream())
        patient = {"authz": {"timeout_ms": 30_000}}

        built, servers = {}, {}
        for proxy, api in ISTIO:
            identity = {"identity": {"source": "istio"}} if proxy == "waypoint" else JWT
            documents = render_istio(
                deploy(toolgate, CATALOG, POLICY, **identity, **patient), proxy, api
            )
            built[proxy, api] = through_istio(documents, CLUSTERS[proxy], notes)
        documents = render_istio(deploy(toolgate, large, POLICY, **JWT, **patient), "sidecar")
        built["sidecar", "compressed"] = through_istio(documents, CLUSTERS["sidecar"], notes)
        documents = deploy(toolgate, CATALOG, POLICY, **JWT, **patient).documents(
            "render", "envoy-gateway"
        )
        built["envoy-gateway", ""] = through_envoy_gateway(documents, notes, port)
        for name, shown in secure.items():
            server = servers[name] = stack.enter_context(TlsUpstream([], shown))
            catalog = [
                pinned(
                    host := f"{name}.example", tls_fingerprint=leaf.key_digest, spiffe_id=SERVER_ID
                )
            ]
            routes = [{"server": host, "tls": {"ca_file": str(authority.file)}}]
            deploy(toolgate, catalog, None, routes=routes, **JWT)
            documents = render_istio(toolgate, "gateway")
            built["istio", name] = through_istio(documents, f"outbound|443||{host}", server)
            documents = toolgate.documents("render", "envoy-gateway")
            built["envoy-gateway", name] = through_envoy_gateway(documents, server, port)

        clusters = {each["name"]: each for _, own in built.values() for each in own}
        secret = {"trusted_ca": {"filename": str(authority.file)}}
        resources = {
            "listeners": [listener for listener, _ in built.values()],
            "clusters": [*clusters.values(), envoy.cluster(AUTHZ_CLUSTER, port, http2=True)],
            "secrets": [{"name": "authority", "validation_context": secret}],
        }
        proxy = stack.enter_context(envoy.Envoy({"static_resources": resources}))
        ports = {
            key: each["address"]["socket_address"]["port_value"] for key, (each, _) in built.items()
        }
        yield SimpleNamespace(proxy=proxy, ports=ports, notes=notes, servers=servers, admin=admin)


@pytest.mark.parametrize("way", [*ISTIO, ("sidecar", "compressed"), ("envoy-gateway", "")], ids=str)
def test_the_rendered_filter_guards_in_the_mesh_s_chain(mesh, way):
    def call(name, arguments, headers=None, **options):
        headers = ISSUER.header() if headers is None else headers
        return client.post(mesh.ports[way], rpc.call(name, arguments), headers, **options)

    mesh.notes.reset()
    assert call("purge", {}).error_code == "TOOL_NOT_IN_CATALOG"
    assert call("awkward", {"n": 101}).error_code == "SCHEMA_VIOLATION"
    assert call("post", {}).error_code == "POLICY_DENY"
    if way[0] != "waypoint":
        assert call("lookup", {}, {}).status == 401
    text = "x" * 2_000_000
    for http2 in False, True:
        assert call("lookup", {"q": text, "junk": 1}, http2=http2).error_code is None
    assert [each["arguments"] for each in mesh.notes.calls()] == [{"q": text}] * 2
    assert len(mesh.notes.requests) == 2


def test_filter_and_service_hold_the_files_hashes(mesh):
    metrics = client.get(mesh.admin, "/metrics").body.decode()
    for catalog in CATALOG, padded(300_000):
        assert f"from catalog {catalog_hash(catalog)}" in mesh.proxy.log
        assert catalog_hash(catalog) in metrics


def test_relabelling_gives_a_mesh_s_counters_their_labels(mesh):
    for name in "lookup", "purge":
        client.post(mesh.ports[ISTIO[0]], rpc.call(name, {}), ISSUER.header())
    names = re.findall(r"(?m)^toolgate_\w+", mesh.proxy.admin("/stats/prometheus"))
    names += ["toolgate_results_outcome_would_be_tool_not_in_catalog_tool_a_tool_b"]
    names += ["toolgate_drift_tool_lookup"]
    [job, _] = yaml.safe_load((tools.ROOT / "envoy/prometheus.yaml").read_text())["scrape_configs"]

    def relabelled(name):
        labels = {"__name__": name}
        for rule in job["metric_relabel_configs"]:
            if found := re.fullmatch(rule["regex"], labels["__name__"]):
                replacement = rule.get("replacement", "$1").replace("$", "\\")
                labels[rule["target_label"]] = found.expand(replacement)
        return labels["__name__"], labels.get("outcome"), labels.get("tool")

    assert set(map(relabelled, names)) >= {
        ("toolgate_requests", "allowed", "lookup"),
        ("toolgate_requests", "tool_not_in_catalog", "_none"),
        ("toolgate_results", "would_be_tool_not_in_catalog", "a_tool_b"),
        ("toolgate_drift", None, "lookup"),
    }


@pytest.mark.parametrize("product", ["istio", "envoy-gateway"])
@pytest.mark.parametrize(
    ("name", "status"), [("renewed", 200), ("other-key", 503), ("other-id", 503)]
)
def test_a_gateway_verifies_its_server(mesh, product, name, status):
    server, call = mesh.servers[name], rpc.call(f"{name}.example", {})
    server.reset()
    assert client.post(mesh.ports[product, name], call, ISSUER.header()).status == status
    assert server.connections > 0
    assert len(server.requests) == (status == 200)


def test_a_large_catalog_is_compressed_and_then_refused_with_advice(toolgate):
    many = [entry(tool(f"t{n}", description="Words. " * 700)) for n in range(250)]
    done = deploy(toolgate, many)("render", "istio")
    assert "gzip_base64" in done.stdout
    assert len(done.stdout) < 2 * 256 * 1024
    assert "--server-side" not in done.stderr
    for target in "istio", "envoy-gateway":
        assert "--server-side" in deploy(toolgate, padded(300_000))("render", target).stderr
        refused = deploy(toolgate, padded(900_000))("render", target, status=2)
        assert "split the catalog" in refused.stderr


@pytest.mark.parametrize("proxy", CLUSTERS)
def test_only_the_proxy_may_call_the_service_or_reach_the_servers(toolgate, proxy):
    documents = render_istio(deploy(toolgate), proxy)
    principals = ["cluster.local/ns/mcp/sa/proxy"]
    labels = spec_of(documents, "Deployment")["selector"]
    assert spec_of(documents, "PeerAuthentication") == {
        "selector": labels,
        "mtls": {"mode": "STRICT"},
    }
    policies = [each["spec"] for each in of_kind(documents, "AuthorizationPolicy")]
    allowed = [each.get("rules") for each in policies if each["selector"] == labels]
    rule = {
        "from": [{"source": {"principals": principals}}],
        "to": [{"operation": {"ports": ["9191"]}}],
    }
    assert allowed == [None, [rule]]
    denied = [each["rules"] for each in policies if each["action"] == "DENY"]
    others = [{"from": [{"source": {"notPrincipals": principals}}]}]
    not_http = [{"to": [{"operation": {"ports": ["8000"], "notMethods": ["*"]}}]}]
    assert denied == [not_http if proxy == "sidecar" else others]
    [envoy_filter] = of_kind(documents, "EnvoyFilter")
    [referenced] = envoy_filter["metadata"]["annotations"].values()
    assert AUTHZ_CLUSTER.endswith(f"||{referenced}")


@pytest.mark.parametrize("forward", [False, True])
def test_a_token_goes_on_to_the_server_only_if_asked(toolgate, forward):
    deploy(toolgate, jwt=JWT["jwt"] | {"forward": forward})
    [rule] = spec_of(render_istio(toolgate, "sidecar"), "RequestAuthentication")["jwtRules"]
    assert rule["forwardOriginalToken"] == forward
    [rule] = spec_of(toolgate.documents("render", "envoy-gateway"), "HTTPRoute")["rules"]
    changes = [each.get("requestHeaderModifier") for each in rule["filters"]]
    assert ({"remove": ["Authorization"]} in changes) != forward


def test_every_target_tells_the_filter_the_caller_s_header(toolgate):
    deploy(toolgate, forward_caller="x-verified-caller", **JWT)
    configs = [plugin_of(render_istio(toolgate, *way))["pluginConfig"] for way in ISTIO]
    gateway = toolgate.documents("render", "envoy-gateway")
    configs.append(spec_of(gateway, "EnvoyExtensionPolicy")["wasm"][0]["config"])
    [bootstrap] = toolgate.documents("render", "envoy")
    [chain] = bootstrap["static_resources"]["listeners"][0]["filter_chains"]
    wasm = chain["filters"][0]["typed_config"]["http_filters"][1]["typed_config"]
    configs.append(json.loads(wasm["config"]["configuration"]["value"]))
    configs.append(toolgate.json("render", "plugin-config"))
    assert {config.get("forward_caller") for config in configs} == {"x-verified-caller"}


def test_the_pod_gets_the_same_bundle_and_no_password(toolgate):
    deploy(toolgate, service={"state": "postgres://u:hunter2@db/t"})
    toolgate.write("policies/more/windows.cedar", f"\ufeff// é \t \r\n{PERMIT_ALL}  \r\n\r\n")
    toolgate.write("policies/indented.cedar", f"\n  {PERMIT_ALL}")
    rendered = toolgate("render", "istio").stdout
    assert "hunter2" not in rendered
    *_, config = mount(list(yaml.safe_load_all(rendered)), toolgate.directory / "pod")
    here, there = (toolgate.json("validate-bundle", "--json", *c) for c in ([], ["-c", config]))
    assert here["bundle_hash"] == there["bundle_hash"]


def test_a_label_that_looks_like_another_type_stays_text(toolgate):
    selector = dict(
        zip("abcdefgh", ["1.0", "true", "no", "on", "y", "010", "1e3", "null"], strict=True)
    )
    rendered = deploy(toolgate, kubernetes=CLUSTER | {"selector": selector})(
        "render", "istio"
    ).stdout
    assert (
        spec_of(list(yaml.safe_load_all(rendered)), "WasmPlugin")["selector"]["matchLabels"]
        == selector
    )
    # Kubernetes' reader takes these for a boolean and a number, although PyYAML does not.
    assert not re.search(r": (y|1e3)$", rendered, re.MULTILINE)
