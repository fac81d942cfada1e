"""The ways to render that the tests use, and settings that are nearly right."""

import base64
import random

import yaml

from cli.command import LOOKUP, POST
from harness.catalog import digest, entry, tool
from harness.process import run
from harness.service import PERMIT_ALL
from harness.tools import TOOLGATE
from mesh.sites import AWKWARD, ISSUER

NOTES = "http://notes:8000/mcp"
CATALOG = [entry(each, url=NOTES) for each in (LOOKUP, POST, AWKWARD)]
JWT = {"issuer": ISSUER.URL, "audiences": ["mcp"], "jwks_file": "jwks.json"}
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
PROXIES = {name: ["istio", "--proxy", name] for name in ("sidecar", "gateway", "waypoint")}
TARGETS = PROXIES | {"envoy-gateway": ["envoy-gateway"]}


def deploy(toolgate, catalog=CATALOG, policy=PERMIT_ALL, kubernetes=None, **settings):
    toolgate.write("jwks.json", ISSUER.jwks)
    cluster = {key: it for key, it in (CLUSTER | (kubernetes or {})).items() if it is not None}
    toolgate.deploy(catalog, policy, kubernetes=cluster, **settings)
    return toolgate


def served_at(name, url, transport="streamable-http", **pins):
    server = {"display_name": name, "transport": transport, "url": url}
    return entry(tool(name), server=server | pins)


def padded(size):
    """A catalog that has about `size` bytes, even when compressed."""
    noise = base64.b64encode(random.Random(0).randbytes(size)).decode()
    return [*CATALOG, entry(tool("large", description=noise), url=NOTES)]


def deployments(authority):
    """The arguments of `deploy`, and the targets that take them."""
    credential = {"header": "authorization", "scheme": "Bearer", "secret": "notes-key"}
    keys = {"issuer": ISSUER.URL, "audiences": list("abcdefghi"), "jwks_uri": f"{ISSUER.URL}/keys"}
    production = {
        "state_secret": "database",
        "replicas": 3,
        "revision": "1-31",
        "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2", "memory": "2Gi"}},
        "pod_monitor": {"labels": {"release": "prometheus"}},
    }
    several = [
        *CATALOG,
        served_at("crm", "https://crm.example.com/a%20b", tls_fingerprint=digest("key")),
        served_at("wiki", "https://wiki.tools.svc/mcp", spiffe_id="spiffe://example.com/wiki"),
        served_at("old", "http://old.tools.svc.cluster.local/sse", "http-sse"),
    ]
    routes = [
        {"server": "wiki", "tls": {"ca_file": str(authority.file)}, "credential": credential},
        {"server": "old", "host": "*.example.com", "own_oauth": True, "exempt_paths": ["/oauth/*"]},
    ]
    return [
        ({}, TARGETS),
        ({"policy": None, "kubernetes": {"port": None}}, TARGETS),
        ({"policy": None, "authz": {"address": "opa.policy.svc.cluster.local:9191"}}, TARGETS),
        ({"catalog": padded(300_000)}, TARGETS),
        ({"kubernetes": {"module_url": "https://example.com/toolgate.wasm"}, "jwt": keys}, TARGETS),
        ({"kubernetes": {"xds_listener": "tcp-443"}}, ["envoy-gateway"]),
        (
            {
                "kubernetes": production,
                "jwt": JWT,
                "cors": {"origins": ["https://app.example.com"]},
                "routes": [{"server": NOTES, "credential": credential}],
            },
            TARGETS,
        ),
        ({"jwt": JWT, "routes": [{"server": NOTES, "own_oauth": True}]}, TARGETS),
        ({"catalog": several, "routes": routes, "jwt": JWT}, ["gateway", "envoy-gateway"]),
    ]


def all_renderings(toolgate, authority):
    texts = []
    for settings, targets in deployments(authority):
        deploy(toolgate, **settings)
        texts += [toolgate("render", *TARGETS[target]).stdout for target in targets]
    deploy(toolgate)
    for arguments in PROXIES.values():
        texts.append(toolgate("render", *arguments, "--api", "traffic-extension").stdout)
    return texts


def documents_of(text):
    return list(yaml.load_all(text, yaml.CSafeLoader))


ODD_NAMES = ["", "*", "1a", "A", "a_b", "a.b", "a/b", "a:80", "-a", "a.", "a b", "é", "a" * 64]
ODD_PATHS = [
    "/",
    "/a//b",
    "/a/..",
    "/a/./b",
    "/a%2fb",
    "/%zz",
    "/a b",
    "/é",
    "/[a]",
    "/" + "a" * 1024,
]
ODD_URLS = ["oci://", "oci:///a", "https://a b/c", "https://a/%zz", "https://a:b/c", "https://[/a"]
ODD_AMOUNTS = ["", "0", "-1", ".5", "1.", "1e3", "1MB", "1 Gi", "2Gi", "0.0001m", "1" * 30]
ODD_VALUES = {
    **{
        f"kubernetes.{key}": ODD_NAMES
        for key in [
            *("name", "gateway", "listener", "service_account", "revision", "proxy_namespace"),
            *("state_secret", "image_pull_secret", "trust_domain", "cluster_domain"),
            *("service_image", "xds_listener", "xds_routes"),
        ]
    },
    "kubernetes.namespace": ["", "A", "a.b", "a" * 64],
    "kubernetes.selector": [{name: "a"} for name in ODD_NAMES]
    + [{"a": name} for name in ODD_NAMES],
    "kubernetes.module_sha256": ["sha256:" + "0" * 64, "A" * 64, "0" * 63],
    "kubernetes.module_url": [*ODD_URLS, "oci://a/" + "b" * 2048],
    "kubernetes.port": [0, 65535],
    "kubernetes.replicas": [0, 2**31],
    "kubernetes.resources.requests.memory": ODD_AMOUNTS,
    "kubernetes.resources.limits.cpu": ODD_AMOUNTS,
    "jwt.audiences": [[""], ["a" * 3000], [str(number) for number in range(100)]],
    "jwt.jwks_uri": [*ODD_URLS, "HTTPS://A.example/keys", "https://a/" + "b" * 2048],
    "routes.host": [*ODD_NAMES, "*.a", "*a", "a.*", "10.0.0.1"],
    "routes.address": [f"{name}:80" for name in [*ODD_NAMES, "10.0.0.1", "a.b.123", "[fd00::1]"]]
    + ["a:0"],
    "routes.path": ODD_PATHS,
    "routes.exempt_paths": [*([path] for path in ODD_PATHS), [f"/{n}" for n in range(65)]],
    "routes.credential.secret": ODD_NAMES,
}


def render_odd(toolgate, target, changes=None):
    """The outcome of `render`, with these values at their dotted keys."""
    settings = {
        "kubernetes": {"state_secret": "database"},
        "jwt": {"issuer": ISSUER.URL, "audiences": ["mcp"], "jwks_uri": f"{ISSUER.URL}/keys"},
        "routes": {"server": NOTES, "credential": {"header": "x-key", "secret": "key"}},
    }
    for key, value in (changes or {}).items():
        place, (*outer, last) = settings, key.split(".")
        for name in outer:
            place = place.setdefault(name, {})
        place[last] = value
    deploy(toolgate, **settings | {"routes": [settings["routes"]]})
    return run([TOOLGATE, "render", *TARGETS[target]], cwd=toolgate.directory)
