"""What every target's tests deploy: a server, an agent, PostgreSQL and the rendered manifests."""

import contextlib
import itertools
import json
from typing import ClassVar

import yaml

from cli.command import LOOKUP, POST, Command
from cli.pki import Issuer
from harness import client, rpc, tools
from harness.catalog import catalog_hash, entry, tool
from harness.postgres import Postgres
from harness.process import run, wait_until
from harness.service import OPERATOR_TOKEN
from harness.upstream import Upstream
from mesh.api import Api, resource
from mesh.network import NODE_ADDRESS
from mesh.node import Node

ISSUER = Issuer()
PAGE = "https://app.example.com"
API_KEY = "the-key-of-notes"
SERVICE = {"app.kubernetes.io/name": "toolgate", "app.kubernetes.io/component": "service"}

# All that Kubernetes, Istio or a YAML reader would respell if the catalog were not one string.
AWKWARD = tool(
    "awkward",
    {"n": {"type": "number", "maximum": 100.0, "minimum": -(2**53) - 1, "default": None}},
    description="<a> & é 🙂 \u2028 \x85\n---\n# no: 'yes'\t\\",
    outputSchema=None,
)
NOTES_URL = "http://notes.mcp:8000/mcp?tenant=acme"
CATALOG = [entry(each, url=NOTES_URL) for each in (LOOKUP, POST, AWKWARD)]
CREDENTIAL = {"header": "x-api-key", "scheme": "Key", "secret": "notes-key"}
NOTES_ROUTE = {"server": NOTES_URL, "path": "/mcp", "credential": CREDENTIAL}


def eventually(condition, what="the proxy to change"):
    def holds():
        with contextlib.suppress(OSError):
            return condition()

    return wait_until(holds, what, 60)


class Site(contextlib.ExitStack):
    """A subclass starts a control plane, and says how agents reach `notes` through its proxy."""

    target = ()
    """The arguments of `toolgate render`."""
    caller = f"{ISSUER.URL}#ada"
    host = "notes.mcp:8000"
    admin_port = 15000
    own_host: ClassVar = {}
    """What a route with its own OAuth needs on this target."""

    def __init__(self, directory, image):
        super().__init__()
        self.image = image
        self.toolgate = Command(directory / "operator")
        self.rendered = []
        self._added = []
        self._is_changed = False
        self._markers = itertools.count()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.api = self.enter_context(Api(directory))
            self.node = Node(self.api, image)
            self.api.add_namespaces("mcp", "agents", "tools")
            self._add_secrets()
            self.start()
            self._is_changed = False
            on_failure.pop_all()

    def start(self):
        raise NotImplementedError

    def _add_secrets(self):
        access = {"pg_hba.conf": "host all all 10.77.0.0/16 trust\n"}
        database = self.enter_context(Postgres(files=access, listen_addresses=NODE_ADDRESS))
        secrets = {
            "database": {"url": database.url().replace("127.0.0.1", NODE_ADDRESS)},
            "toolgate-operator": {"token": OPERATOR_TOKEN},
            "notes-key": {"credential": API_KEY + "\n"},
        }
        self.api.apply([resource("v1/Secret", name, stringData=it) for name, it in secrets.items()])

    def add_pod(self, name, namespace, labels=None, annotations=None):
        container = {"name": "main", "image": "idle"}
        spec = {"serviceAccountName": name, "containers": [container]}
        pod = resource("v1/Pod", name, namespace, {"pod": name, **(labels or {})}, spec=spec)
        pod["metadata"]["annotations"] = annotations or {}
        self.api.apply([resource("v1/ServiceAccount", name, namespace), pod])
        return self.node.ready_pod({"pod": name})

    def add_listener(self, pod, port):
        with pod.network.entered():
            return Upstream([LOOKUP, POST, AWKWARD, tool("purge")], ("0.0.0.0", port))

    def add_server(self, name, namespace, labels=None, annotations=None):
        """A pod with a server that records what it gets, and its Service."""
        pod = self.add_pod(name, namespace, {"role": "server", **(labels or {})}, annotations)
        server = self.enter_context(self.add_listener(pod, 8000))
        server.pod = pod
        server.service = service(name, namespace)
        self.api.apply([server.service])
        return server

    def settings(self):
        return {
            "jwt": {"issuer": ISSUER.URL, "audiences": ["mcp"], "jwks_file": "jwks.json"},
            "cors": {"origins": [PAGE]},
            "authz": {"timeout_ms": 30_000},
            "exempt_paths": ["/oauth/*"],
            "routes": [NOTES_ROUTE],
            "kubernetes": {
                "namespace": "mcp",
                "module_url": self.image.url,
                "module_sha256": self.image.sha256,
                "service_image": "toolgate",
                "state_secret": "database",
                "selector": {"role": "server"},
            },
        }

    @property
    def policy(self):
        return f"""
        permit (principal == Agent::"{self.caller}", action, resource);
        forbid (principal, action == Action::"post", resource);
        """

    def write(self, catalog=None, policy=None, kubernetes=None, **changes):
        """The operator's files. A setting that is None is left out."""
        settings = self.settings() | changes
        settings["kubernetes"] = given(settings["kubernetes"] | (kubernetes or {}))
        self.toolgate.write("jwks.json", ISSUER.jwks)
        self.toolgate.deploy(catalog or CATALOG, policy or self.policy, **given(settings))

    def render(self, *flags):
        return self.toolgate("render", *self.target, *flags).stdout

    def apply(self, *flags, **changes):
        """Applies a rendering as it is, and deletes the objects that it no longer has."""
        self.note_change()
        self.write(**changes)
        text = self.render(*flags)
        self.api.apply(text)
        earlier, self.rendered = self.rendered, list(yaml.safe_load_all(text))
        kept = {identity(each) for each in self.rendered}
        stale = [it for it in earlier if identity(it) not in kept and it["kind"] != "ConfigMap"]
        if stale:
            self.api.delete(stale)

    def deploy(self, *flags, **changes):
        """As `apply`, and waits until a call passes under the new configuration."""
        self.caller_header = f"x-caller-{next(self._markers)}"
        self.apply(*flags, forward_caller=self.caller_header, **changes)
        self.wait_for_service()
        if "policy" in changes:
            # A replica that is shutting down still answers, under the old policy.
            self.wait_for_old_replicas_to_end()
        self.wait_for_calls()

    def note_change(self):
        self._is_changed = True

    def apply_without(self, kind, **changes):
        """For a kind that the API server has no definition of."""
        self.note_change()
        self.write(**changes)
        documents = list(yaml.safe_load_all(self.render()))
        assert kind in [each["kind"] for each in documents]
        self.api.apply([each for each in documents if each["kind"] != kind])

    def replace_service(self, service):
        self.note_change()
        self.api.apply([service])

    def add(self, *documents):
        """Objects that last for one test."""
        self.note_change()
        self._added += documents
        self.api.apply(documents)

    def remove(self, *kinds):
        """Deletes rendered objects, as if kubectl had failed to make them."""
        self.note_change()
        self.api.delete(self.of_kind(*kinds))

    def restore(self):
        if self._added:
            self.api.delete(self._added)
        if self._is_changed:
            self.api.apply([self.notes.service])
            self.deploy()
        self._added, self._is_changed = [], False
        self.notes.reset()

    def assert_nothing_arrives(self, attempt, is_refused):
        """Waits for the proxy to refuse, and then holds it to that."""
        eventually(lambda: all(is_refused(attempt()) for _ in range(5)))
        self.notes.reset()
        answer = attempt()
        assert is_refused(answer), answer
        assert self.notes.requests == []

    def doctor(self, *flags, pod=None):
        """From an agent's pod: its exit status, and the status of each check."""
        directory = self.toolgate.directory
        wrapper = (pod or self.agent).wrapper_with({str(directory): directory})
        command = [tools.TOOLGATE, "doctor", self.url, "--config", directory / "toolgate.yaml"]
        token = {"TOOLGATE_HEADERS": f"Authorization: Bearer {ISSUER.token()}"}
        done = run([*wrapper, *command, "--json", *flags], env=token)
        assert done.returncode in (0, 1), done.stderr
        return done.returncode, {
            it["check"]: it["status"] for it in json.loads(done.stdout)["checks"]
        }

    def restart_proxy(self, envoy):
        """Has a gateway's Deployment replace its pod."""
        old, self.node.envoy = self.proxy, envoy
        self.api.request("DELETE", old.path)
        old.deleted.wait(30)
        self.proxy = self.node.ready_pod(old.labels)
        self.wait_for_calls()

    def wait_for_service(self):
        status = ["rollout", "status", "--namespace=mcp", "--timeout=60s", "deploy/toolgate"]
        done = self.api.try_kubectl(*status)
        assert done.returncode == 0, "\n".join(pod.log for pod in self.node.pods(SERVICE))

    def wait_for_old_replicas_to_end(self):
        eventually(lambda: len(self.node.pods(SERVICE, ending=True)) == 2, "old pods to end")

    def wait_for_calls(self):
        answers = []

        def passes():
            self.notes.reset()
            answers.append(self.call("lookup"))
            return self.notes.calls() and self.caller_header in self.notes.requests[-1].headers

        try:
            eventually(lambda: all(passes() for _ in range(5)), "calls to pass")
        except TimeoutError as error:
            error.add_note(f"{answers[-1:]}\n{self.proxy.log}")
            raise
        self.notes.reset()

    def of_kind(self, *kinds):
        return [each for each in self.rendered if each["kind"] in kinds]

    def cluster_address(self, name, namespace="mcp"):
        return self.api.find(f"/api/v1/namespaces/{namespace}/services/{name}")["spec"]["clusterIP"]

    @property
    def client(self):
        """The pod that dials `destination`."""
        return self.agent

    def open_to_any_host(self):
        """Most sites' routes are."""

    def destination(self):
        """The address and port that an agent dials."""
        return self.proxy.address, 8000

    def send(self, message, headers=None, *, pod=None, to=None, **options):
        """A request from an agent's pod, with Ada's token unless `headers` are given."""
        address, port = to or self.destination()
        headers = ISSUER.header() if headers is None else headers
        with (pod or self.client).network.entered():
            return client.post(
                port, message, headers, address=address, **{"host": self.host} | options
            )

    def call(self, name, arguments=None, headers=None, **options):
        return self.send(rpc.call(name, arguments or {}), headers, **options)

    def as_stranger(self):
        """The options of `send` for a caller that policy does not know."""
        return {"headers": ISSUER.header(sub="eve")}

    def admin(self, method, path, token=OPERATOR_TOKEN):
        """A request to the admin port, as `kubectl port-forward` would reach it."""
        with next(pod for pod in self.node.pods(SERVICE) if pod.is_ready).network.entered():
            headers = {"authorization": f"Bearer {token}"}
            return client.post(9192, b"", headers, method=method, path=path)

    def entries(self):
        """The latest."""
        found = self.admin("GET", "/audit/entries?limit=20").json
        return [each["entry"] for each in found["entries"]]

    def has_loaded(self, catalog):
        """By the proxy's configuration dump, in which Istio's plugins stand apart."""
        listeners = self.proxy_config("Listeners")["dynamic_listeners"]
        active = [each.get("active_state") for each in listeners]
        return catalog_hash(catalog) in json.dumps([active, self.proxy_config("Ecds")])

    def has_drained(self):
        with self.proxy.network.entered():
            stats = client.get(self.admin_port, "/stats?filter=listener_manager.total_.*draining")
        counts = [line.split()[-1] for line in stats.body.decode().splitlines()]
        return set(counts) == {"0"}

    def proxy_config(self, kind):
        with self.proxy.network.entered():
            configs = json.loads(client.get(self.admin_port, "/config_dump").body)["configs"]
        return next((it for it in configs if it["@type"].endswith(f".{kind}ConfigDump")), {})


def given(settings):
    return {key: value for key, value in settings.items() if value is not None}


def identity(document):
    return document["kind"], document["metadata"]["namespace"], document["metadata"]["name"]


def service(name, namespace, pod=None, protocol="http", port=8000, labels=None):
    ports = [{"name": protocol, "port": port, "targetPort": 8000}]
    spec = {"selector": {"pod": pod or name}, "ports": ports}
    return resource("v1/Service", name, namespace, labels, spec=spec)


def gateway(name, class_name, listeners, labels=None, **more):
    spec = {"gatewayClassName": class_name, "listeners": listeners, **more}
    return resource("gateway.networking.k8s.io/v1/Gateway", name, labels=labels, spec=spec)
