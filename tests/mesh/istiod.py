"""istiod, with the settings and webhooks that its own chart writes."""

import json

import yaml

from harness import tools
from harness.process import run, wait_until
from mesh import containers, network
from mesh.api import flags

ADDRESS = "10.96.0.10"
CHARTS = containers.ISTIO / "source/manifests/charts"
GATEWAY_CHART = containers.ENVOY_GATEWAY / "source/charts/gateway-helm/charts/crds/crds"
DEFINITIONS = [CHARTS / "base/files/crd-all.gen.yaml", GATEWAY_CHART / "gatewayapi-crds.yaml"]
OF_THE_CHART = {
    "ConfigMap",
    "Service",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
}
# Each of these needs a filter that only Istio's build of Envoy has.
FOR_A_STOCK_ENVOY = {
    "PILOT_ENABLE_METADATA_EXCHANGE": "false",
    "PILOT_ENABLE_ALPN_FILTER": "false",
    "AMBIENT_ENABLE_BAGGAGE": "false",
    "AMBIENT_ENABLE_MULTI_NETWORK_WAYPOINT": "false",
    "PILOT_ENABLE_SENDING_HBONE": "false",
}


def start(node, *, revision="", ambient=False):
    api = node.api
    add_bootstrap_template(node)
    api.add_definitions(DEFINITIONS)
    api.add_namespaces("istio-system")
    name = f"istiod-{revision}" if revision else "istiod"
    documents = [
        each for each in chart(api, revision, ambient) if each and each["kind"] in OF_THE_CHART
    ]
    [service] = [each for each in documents if each["kind"] == "Service"]
    service["spec"]["clusterIP"] = ADDRESS
    # As the default revision's validator does, it judges objects that name no revision.
    [validator] = [each for each in documents if each["kind"] == "ValidatingWebhookConfiguration"]
    del validator["webhooks"][0]["objectSelector"]
    api.apply(documents)
    network.answer_at(ADDRESS)
    variables = FOR_A_STOCK_ENVOY | {
        "POD_NAMESPACE": "istio-system",
        "POD_NAME": name,
        "REVISION": revision or "default",
        "PILOT_ENABLE_AMBIENT": str(ambient).lower(),
        "CLOUD_PLATFORM": "none",
        **(
            {"INJECTION_WEBHOOK_CONFIG_NAME": f"istio-sidecar-injector-{revision}"}
            if revision
            else {}
        ),
    }
    options = flags(kubeconfig=api.kubeconfig, httpsAddr=":443")
    command = [containers.ISTIO / "pilot-discovery", "discovery", *options]
    istiod = api.start(command, env=variables, cwd=api.directory)
    istiod.wait_for_log("initializing sidecar injector").wait_for_port(443)

    def webhooks_are_in_force():
        hooks = api.get("mutatingwebhookconfigurations,validatingwebhookconfigurations")["items"]
        hooks = [hook for each in hooks for hook in each["webhooks"]]
        return all(
            it["clientConfig"].get("caBundle") and it["failurePolicy"] == "Fail" for it in hooks
        )

    wait_until(webhooks_are_in_force, "istiod's webhooks", 120)
    return istiod


def add_bootstrap_template(node):
    """The proxy image's, without the one extension that a stock Envoy lacks."""
    text = (containers.ISTIO / "source/tools/packaging/common/envoy_bootstrap.json").read_text()
    template = node.directory / "bootstrap.json"
    template.write_text(text.replace("if .metadata_discovery", "if false"))
    node.files["/var/lib/istio/envoy/envoy_bootstrap_tmpl.json"] = template


def chart(api, revision, ambient):
    proxy = {
        "binaryPath": "envoy",
        "concurrency": 1,
        # How long a connection keeps a listener that has been replaced. The default is 45 s.
        "drainDuration": "2s",
        "proxyMetadata": {
            "CLOUD_PLATFORM": "none",
            "PEER_METADATA_DISCOVERY": "false",
            "ISTIO_META_ENABLE_HBONE": str(ambient).lower(),
        },
    }
    values = {
        "revision": revision,
        "meshConfig": {
            "defaultConfig": proxy,
            "defaultProviders": {"metrics": []},
            "accessLogFile": "/dev/stdout",
        },
        "telemetry": {"enabled": False},
        "global": {"proxy": {"componentLogLevel": "misc:error,wasm:info"}},
    }
    helm = [tools.TOOLS / "helm/env/bin/helm", "template", "istiod"]
    options = flags(namespace="istio-system", values="-", kube_version=api.version)
    done = run(
        [*helm, CHARTS / "istio-control/istio-discovery", *options], stdin=json.dumps(values)
    )
    assert done.returncode == 0, done.stderr
    return yaml.safe_load_all(done.stdout)
