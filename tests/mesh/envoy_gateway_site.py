"""A site whose proxy is deployed and configured by Envoy Gateway."""

import base64

from harness.process import run
from mesh import containers, istiod, network
from mesh.api import resource
from mesh.registry import Registry
from mesh.sites import Site, gateway

ADDRESS = "10.96.0.11"
GROUP = "gateway.envoyproxy.io"
SYSTEM = "envoy-gateway-system"
PROGRAM = containers.ENVOY_GATEWAY / "envoy-gateway"
DEFINITIONS = [istiod.GATEWAY_CHART / "gatewayapi-crds.yaml", istiod.GATEWAY_CHART / "generated"]
LISTENERS = [{"name": "http", "port": 8000, "protocol": "HTTP"}]


class EnvoyGateway(Site):
    target = ("envoy-gateway", "--gateway", "agents")
    admin_port = 19000

    def start(self):
        self.api.add_definitions(DEFINITIONS)
        self.api.add_namespaces(SYSTEM)
        ports = [{"name": "grpc", "port": 18000}, {"name": "wasm", "port": 18002}]
        spec = {"clusterIP": ADDRESS, "ports": ports}
        self.api.apply([resource("v1/Service", "envoy-gateway", SYSTEM, spec=spec)])
        network.answer_at(ADDRESS)
        self.enter_context(Registry(self.image))
        self.controller = None
        self.start_controller()
        self.agent = self.add_pod("helper", "agents")
        self.notes = self.add_server("notes", "mcp")
        spec = {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"}
        spec["parametersRef"] = {
            "group": GROUP,
            "kind": "EnvoyProxy",
            "name": "eg",
            "namespace": SYSTEM,
        }
        # How long a connection keeps a listener that has been replaced. The default is 60 s.
        drain = {"shutdown": {"drainTimeout": "5s", "minDrainDuration": "1s"}}
        self.api.apply([resource(f"{GROUP}/v1alpha1/EnvoyProxy", "eg", SYSTEM, spec=drain)])
        gateway_class = resource("gateway.networking.k8s.io/v1/GatewayClass", "eg", spec=spec)
        self.api.apply([gateway_class, gateway("agents", "eg", LISTENERS)])
        self.proxy = self.node.ready_pod({"gateway.envoyproxy.io/owning-gateway-name": "agents"})
        self.deploy()

    @property
    def host(self):
        return f"{self.proxy.address}:8000"

    @property
    def url(self):
        return f"http://{self.host}/mcp"

    def start_controller(self, *, runtime_flags=()):
        if self.controller:
            self.controller.kill()
        kubernetes = {
            "leaderElection": {"disable": True},
            "proxyTopologyInjector": {"disabled": True},
        }
        config = {
            "apiVersion": "gateway.envoyproxy.io/v1alpha1",
            "kind": "EnvoyGateway",
            "gateway": {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"},
            "provider": {"type": "Kubernetes", "kubernetes": kubernetes},
            "extensionApis": {"enableEnvoyPatchPolicy": True, "enableBackend": True},
            "runtimeFlags": {"enabled": list(runtime_flags)},
        }
        directory = self.api.directory
        self.toolgate.write(directory / "envoy-gateway.json", config)
        variables = self.api.environment | {"ENVOY_GATEWAY_NAMESPACE": SYSTEM}
        done = run([PROGRAM, "certgen", "--disable-topology-injector"], env=variables)
        assert done.returncode == 0, done.stderr
        for name, data in self.api.get("secret/envoy-gateway", "-n", SYSTEM)["data"].items():
            self.toolgate.write(directory / "certs" / name, base64.b64decode(data))
        mounts = self.node.files | {"/certs": directory / "certs", str(directory): directory}
        server = [PROGRAM, "server", "--config-path", directory / "envoy-gateway.json"]
        self.controller = self.api.start([*containers.sandbox(mounts), *server], env=variables)
        self.controller.wait_for_port(18000)

    def add_outside_route(self, *_):
        """`render` writes this target's routes."""

    def conditions(self, kind, name="toolgate"):
        """Of a policy, by their types."""
        status = self.api.get(kind, name, "--namespace=mcp").get("status", {})
        conditions = [it for each in status.get("ancestors", []) for it in each["conditions"]]
        return {each["type"]: each["status"] == "True" for each in conditions}
