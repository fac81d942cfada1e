"""Sites whose proxies are configured by istiod."""

import json
import re
from typing import ClassVar

from mesh import hbone, istiod
from mesh.api import resource
from mesh.sites import ISSUER, SERVICE, Site, gateway

REVISION = "canary"
INJECTED = {"istio.io/rev": REVISION}
AGENT_ID = "spiffe://cluster.local/ns/agents/sa/helper"
OF_GATEWAY = {"gateway.networking.k8s.io/gateway-name": "agents"}
WITH_KEYS = {
    "parametersRef": {"group": "", "kind": "ConfigMap", "name": "toolgate-agents-credentials"}
}


def sidecar_annotations(rendered):
    """Those that `render` asks for, for a credential."""
    found = re.findall(r"(sidecar\.istio\.io/\w+): '(.+?)'", rendered)
    assert [json.loads(value) for _, value in found]
    return dict(found)


def http_route(name, backend, port=8000, host=None, section=None):
    parent = {"name": "agents"} | ({"sectionName": section} if section else {})
    spec = {"parentRefs": [parent], "rules": [{"backendRefs": [{**backend, "port": port}]}]}
    spec |= {"hostnames": [host]} if host else {}
    return resource("gateway.networking.k8s.io/v1/HTTPRoute", name, spec=spec)


class Revisioned(Site):
    """A mesh with sidecars and no default revision, in which a pod must name the one to use."""

    answer_to_other_admin_paths = b"HTTP/1.1 403"

    def call_service(self, message):
        """With an agent's mesh identity."""
        to = self.cluster_address("toolgate"), 9191
        return self.send(message, pod=self.agent, to=to, host="toolgate.mcp:9191")

    def start_mesh(self):
        self.istiod = istiod.start(self.node, revision=REVISION)
        self.agent = self.add_pod("helper", "agents", INJECTED)
        self.outsider = self.add_pod("outsider", "agents")

    def settings(self):
        settings = super().settings()
        settings["kubernetes"] |= {"revision": REVISION, "port": 8000}
        return settings


class Sidecar(Revisioned):
    target = ("istio", "--service-account", "notes")
    caller = AGENT_ID
    url = "http://notes.mcp:8000/mcp"

    def start(self):
        self.start_mesh()
        self.stranger = self.add_pod("stranger", "agents", INJECTED)
        self.write()
        self.notes = self.add_server("notes", "mcp", INJECTED, sidecar_annotations(self.render()))
        self.proxy = self.notes.pod
        self._address = self.cluster_address("notes")
        self.deploy()

    def settings(self):
        return super().settings() | {"identity": {"source": "spiffe"}}

    def destination(self):
        return self._address, 8000

    def open_to_any_host(self):
        destination = {"host": "notes.mcp.svc.cluster.local"}
        spec = {
            "hosts": [destination["host"], "other.example"],
            "http": [{"route": [{"destination": destination}]}],
        }
        self.add(resource("networking.istio.io/v1/VirtualService", "any", "agents", spec=spec))

    def as_stranger(self):
        return {"headers": ISSUER.header(), "pod": self.stranger}


class Gateway(Revisioned):
    target = ("istio", "--proxy", "gateway", "--gateway", "agents")
    host = "agents-istio.mcp:8000"
    url = f"http://{host}/mcp"
    own_host: ClassVar = {"host": "agents-istio.mcp"}

    def start(self):
        self.start_mesh()
        self.notes = self.add_server("notes", "mcp", INJECTED)
        self.apply()
        listeners = [
            {"name": "mcp", "port": 8000, "protocol": "HTTP"},
            {"name": "web", "port": 8080, "protocol": "HTTP"},
        ]
        self.gateway = gateway("agents", "istio", listeners, INJECTED, infrastructure=WITH_KEYS)
        self.api.apply(
            [self.gateway, http_route("notes", {"name": "notes"}, host="agents-istio.mcp")]
        )
        self.proxy = self.node.ready_pod(OF_GATEWAY)
        self.deploy()

    def add_outside_route(self, host, server, port, authority):
        backend = {"group": "networking.istio.io", "kind": "Hostname", "name": server}
        data = {"ca.crt": authority.file.read_text()}
        name = host.split(".")[0]
        secret = resource("v1/Secret", f"toolgate-agents-{name}", stringData=data)
        self.add(secret, http_route(name, backend, port, host))

    def open_to_any_host(self):
        self.add(http_route("any", {"name": "notes"}))

    @property
    def client(self):
        """A sidecar would look for each Host header among the mesh's Services."""
        return self.outsider


class Waypoint(Site):
    """In the namespace `mcp`, a sidecar that takes HBONE stands in for each pod's ztunnel."""

    target = ("istio", "--proxy", "waypoint", "--gateway", "agents")
    caller = AGENT_ID
    answer_to_other_admin_paths = b"HTTP/1.1 401"
    SERVED: ClassVar = {"istio.io/use-waypoint": "agents"}

    def start(self):
        self.istiod = istiod.start(self.node, ambient=True)
        reference = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "agents"}
        for_sidecars = hbone.without_istios_own_filters("stock", "istio-system")
        for_waypoint = hbone.without_istios_own_filters("stock", "mcp", targetRefs=[reference])
        self.api.apply([for_sidecars, for_waypoint])
        self.api.kubectl("label", "namespace/mcp", "istio-injection=enabled")
        self.agent = self.outsider = self.add_pod("helper", "agents")
        self.write()
        annotations = sidecar_annotations(
            self.toolgate("render", "istio", "--service-account=notes").stdout
        )
        self.notes = self.add_server("notes", "mcp", annotations=annotations)
        self.notes.service["metadata"]["labels"] = self.SERVED
        self.api.apply([self.notes.service])
        self.apply()
        listeners = [{"name": "mesh", "port": hbone.PORT, "protocol": "HBONE"}]
        labels = {"istio.io/waypoint-for": "all"}
        self.api.apply(
            [gateway("agents", "istio-waypoint", listeners, labels, infrastructure=WITH_KEYS)]
        )
        self.proxy = self.node.ready_pod(OF_GATEWAY)
        notes = f"{self.cluster_address('notes')}:8000"
        self._to = self.tunnel(notes)
        self._as_stranger = self.tunnel(notes, "spiffe://cluster.local/ns/agents/sa/stranger")
        self.host = "{}:{}".format(*self._to)
        self.url = f"http://{self.host}/mcp"
        self.deploy()

    def call_service(self, message):
        pod = self.node.pods(SERVICE)[0]
        return self.send(message, to=self.tunnel(f"{pod.address}:9191", peer=pod))

    def tunnel(self, destination, spiffe_id=AGENT_ID, peer=None):
        peer = (peer or self.proxy).address
        return "127.0.0.1", hbone.open_tunnel(self.api, self.agent, spiffe_id, peer, destination)

    def settings(self):
        return super().settings() | {"identity": {"source": "istio"}}

    def destination(self):
        return self._to

    def as_stranger(self):
        return {"headers": ISSUER.header(), "to": self._as_stranger}
