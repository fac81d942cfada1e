"""`render istio` and `render envoy-gateway`, without a cluster. tests/mesh has one."""

import base64
import json
import re

import pytest
import yaml

from cli.command import LOOKUP, Command
from harness import client, envoy, rpc, tools
from harness.catalog import catalog_hash, digest, entry, tool
from harness.process import Process, free_port
from harness.service import PERMIT_ALL
from harness.upstream import Upstream
from mesh.renderings import CATALOG, JWT, NOTES, TARGETS, deploy, padded, served_at


def of_kind(documents, kind):
    return [each for each in documents if each["kind"] == kind]


def spec_of(documents, kind):
    [document] = of_kind(documents, kind)
    return document["spec"]


def filter_config(documents):
    if of_kind(documents, "WasmPlugin"):
        return spec_of(documents, "WasmPlugin")["pluginConfig"]
    return spec_of(documents, "EnvoyExtensionPolicy")["wasm"][0]["config"]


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


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """An Envoy without our `stats_tags`, and with a compressed catalog from a WasmPlugin."""
    toolgate = deploy(Command(tmp_path_factory.mktemp("large")), padded(300_000), None)
    config = filter_config(toolgate.documents("render", "istio"))
    assert "gzip_base64" in config["catalog"]
    with Upstream() as server:
        listener = envoy.Listener(config, server.port)
        with envoy.Envoy(envoy.bootstrap([listener])) as proxy:
            proxy.port = listener.port
            yield proxy


def test_filter_and_service_hold_the_files_hashes(proxy, toolgate):
    large = padded(300_000)
    assert f"from catalog {catalog_hash(large)}" in proxy.log
    toolgate.write("large.json", large)
    documents = deploy(toolgate).documents("render", "istio", "--extra-catalog", "large.json")
    arguments, admin = mount(documents, toolgate.directory / "pod"), free_port()
    here = ["--listen", "127.0.0.1:0", "--admin-listen", f"127.0.0.1:{admin}"]
    state = ["--state", toolgate.directory / "state.db"]
    with Process([tools.TOOLGATE, *arguments, *here, *state]).wait_for_port(admin):
        metrics = client.get(admin, "/metrics").body.decode()
    assert catalog_hash(CATALOG) in metrics
    assert catalog_hash(large) in metrics


def test_relabelling_gives_a_mesh_s_counters_their_labels(proxy):
    for name in "lookup", "purge":
        client.post(proxy.port, rpc.call(name, {}))
    names = re.findall(r"(?m)^toolgate_\w+", proxy.admin("/stats/prometheus"))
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


def test_every_target_tells_the_filter_the_caller_s_header(toolgate):
    deploy(toolgate, forward_caller="x-verified-caller", jwt=JWT)
    configs = [filter_config(toolgate.documents("render", *each)) for each in TARGETS.values()]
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


@pytest.mark.parametrize(
    ("host", "full"),
    [
        ("notes", "notes.mcp.svc.cluster.local"),
        ("notes.mcp", "notes.mcp.svc.cluster.local"),
        ("notes.tools.svc", "notes.tools.svc.cluster.local"),
        ("notes.tools.svc.cluster", "notes.tools.svc.cluster.local"),
        ("notes.tools.svc.cluster.local.", "notes.tools.svc.cluster.local"),
        ("notes.tools.svc.example.com", "notes.tools.svc.example.com"),
        ("notes.tools", "notes.tools"),
        ("notes.mcp.", "notes.mcp"),
    ],
)
def test_a_gateway_knows_a_service_by_any_of_its_names(toolgate, host, full):
    deploy(toolgate, [entry(LOOKUP, url=f"http://{host}:8000/mcp")])
    config = filter_config(toolgate.documents("render", *TARGETS["gateway"]))
    assert list(config["servers"]) == [f"outbound|8000||{full}"]


def at(url, **pins):
    return {"catalog": [served_at("notes", url, **pins)]}


def exempting(pattern, **notes):
    return {"routes": [{"server": "crm", "exempt_paths": [pattern]}, {"server": NOTES, **notes}]}


PIN = {"tls_fingerprint": digest("key")}
KEYED = {"routes": [{"server": NOTES, "credential": {"header": "x-key", "secret": "key"}}]}
KEYED_OUTSIDE = at("http://a.example.com/mcp") | {
    "routes": [KEYED["routes"][0] | {"server": "notes"}]
}
TWO = {"catalog": [*CATALOG, served_at("crm", "http://crm.tools.svc/mcp")]}
KEYS_BY_URL = {"issuer": JWT["issuer"], "audiences": ["mcp"], "jwks_uri": JWT["issuer"]}


@pytest.mark.parametrize(
    ("target", "settings", "warning"),
    [
        ("gateway", at("http://notes.tools/mcp"), "`address` under `routes` to notes.tools.svc:80"),
        ("gateway", at("https://notes/mcp", **PIN), "`tls_fingerprint` .* HBONE"),
        ("gateway", at("http://notes/mcp", spiffe_id="spiffe://a/b"), "`spiffe_id` .* HBONE"),
        ("gateway", at("https://a.example.com/mcp", **PIN), "no policy keeps agents from reaching"),
        ("gateway", {"kubernetes": {"selector": {}}}, "give --selector"),
        ("gateway", {"kubernetes": {"port": 443}}, "other than 443; .* a mirror"),
        (
            "gateway",
            {"jwt": JWT, "routes": [{"server": NOTES, "own_oauth": True}]},
            "a `host` of its",
        ),
        ("sidecar", at("http://notes.tools.svc/mcp"), "give --namespace tools"),
        ("sidecar", {"jwt": KEYS_BY_URL | {"ca_file": "ca.pem"}}, "jwksResolverExtraRootCA"),
        ("sidecar", KEYED | {"enforcement": "advisory"}, "need no token to use a `credential`"),
        ("waypoint", KEYED, "parametersRef"),
        ("waypoint", KEYED_OUTSIDE, "travels without TLS"),
        ("gateway", at("https://a.example.com/mcp", **PIN), "must be the only one for a.example"),
        ("gateway", at("https://acme.mcp/mcp", **PIN), "taken to be outside the cluster"),
        ("gateway", TWO | KEYED, "goes only with requests for /mcp"),
        ("gateway", TWO | exempting("/oauth/*"), "pass unguarded to every server"),
        ("envoy-gateway", TWO, "ReferenceGrant in tools for the Service crm"),
        ("envoy-gateway", {"kubernetes": {"xds_listener": "tcp-80"}}, "xds_routes.* http-80"),
        ("envoy-gateway", KEYED, "travels without TLS"),
    ],
)
def test_render_warns_of_what_it_cannot_close(toolgate, target, settings, warning):
    assert not re.search(warning, deploy(toolgate)("render", *TARGETS[target]).stderr)
    assert re.search(warning, deploy(toolgate, **settings)("render", *TARGETS[target]).stderr)


@pytest.mark.parametrize(
    ("target", "settings", "refusal"),
    [
        ("waypoint", at("https://notes/mcp", **PIN), "cannot see inside the TLS"),
        ("gateway", TWO | exempting("/api/*", path="/api/notes"), "would leave http://notes"),
        ("sidecar", {"exempt_paths": ["/mcp/"]}, "would leave http://notes"),
        ("sidecar", {"jwt": JWT | {"jwks_file": "catalog.json"}}, "`jwt.jwks_file` must hold"),
        ("gateway", at("http://no_tes/mcp"), "lower-case letters"),
        ("envoy-gateway", at("http://127.0.0.1/mcp"), "loopback"),
        (
            "gateway",
            {"catalog": [*CATALOG, served_at("twin", "http://notes.mcp.svc:8000/other")]},
            "shares its host and port",
        ),
        (
            "sidecar",
            {"routes": [{"server": NOTES, "credential": {"header": "x-key", "env": "KEY"}}]},
            "needs a `secret`",
        ),
    ],
)
def test_render_refuses_what_would_not_be_guarded(toolgate, target, settings, refusal):
    assert refusal in deploy(toolgate, **settings)("render", *TARGETS[target], status=2).stderr


def test_a_sidecar_takes_only_its_own_server_s_settings(toolgate):
    deploy(toolgate, **TWO, **exempting("/oauth/*"))
    done = toolgate("render", "istio", "--server", NOTES)
    assert not filter_config(list(yaml.safe_load_all(done.stdout))).get("exempt_paths")
    assert "--selector that fits only its own pods" in done.stderr
    assert "a label earned in one does not count in another" in done.stderr


def test_an_authorizer_is_named_as_istio_names_it(toolgate):
    deploy(toolgate, policy=None, authz={"address": "opa.policy.svc:9191"})
    cluster = filter_config(toolgate.documents("render", "istio"))["authz"]["cluster"]
    assert cluster == "outbound|9191||opa.policy.svc.cluster.local"


def test_a_plain_envoy_cannot_read_a_secret(toolgate):
    assert "`file` or `env`" in deploy(toolgate, **KEYED)("render", "envoy", status=2).stderr


def test_the_service_is_spread_budgeted_sized_and_monitored(toolgate):
    resources = {"requests": {"cpu": "1"}, "limits": {"memory": "2Gi"}}
    monitor = {"labels": {"release": "prometheus"}}
    cluster = {"state_secret": "database", "resources": resources, "pod_monitor": monitor}
    documents = deploy(toolgate, kubernetes=cluster).documents("render", "envoy-gateway")
    template = spec_of(documents, "Deployment")["template"]
    selector = {"matchLabels": template["metadata"]["labels"]}
    [container] = template["spec"]["containers"]
    assert container["resources"] == resources | {"requests": {"cpu": "1", "memory": "128Mi"}}
    spread = template["spec"]["topologySpreadConstraints"][0]
    assert (spread["topologyKey"], spread["labelSelector"]) == ("kubernetes.io/hostname", selector)
    assert spec_of(documents, "PodDisruptionBudget")["selector"] == selector
    [rendered] = of_kind(documents, "PodMonitor")
    assert rendered["metadata"]["labels"]["release"] == "prometheus"
    assert rendered["spec"]["selector"] == selector
    [endpoint] = rendered["spec"]["podMetricsEndpoints"]
    [port] = [it["containerPort"] for it in container["ports"] if it["name"] == endpoint["port"]]
    assert spec_of(documents, "NetworkPolicy")["ingress"][1]["ports"][0]["port"] == port
