"""Stands in for the scheduler, the kubelet and DNS. Kubernetes' own controllers do the rest."""

import threading

from harness import tools
from harness.process import wait_until
from mesh import dns
from mesh.api import PROGRAMS, flags
from mesh.pod import Pod

CONTROLLERS = [
    "deployment",
    "replicaset",
    "endpointslice",
    "serviceaccount",
    "garbagecollector",
    "root-ca-cert-publisher",
]


class Node:
    def __init__(self, api, image):
        self.api, self.image = api, image
        self.directory = api.directory / "node"
        self.directory.mkdir()
        self.envoy = tools.ENVOY
        self.names = {}
        """Host names beside those of Services."""
        self.files = {f"/etc/{name}": self.directory / name for name in ("hosts", "resolv.conf")}
        """What every container finds, by its path there."""
        (self.directory / "hosts").write_text("127.0.0.1 localhost\n")
        (self.directory / "resolv.conf").write_text(dns.RESOLV_CONF)
        self._services = {}
        api.callback(dns.NameServer(self._addresses_of).close)
        self._pods = {}
        self._stopping = threading.Event()
        # istiod reads the version to choose native sidecars.
        status = {"nodeInfo": {"kubeletVersion": api.version}}
        api.request("POST", "/api/v1/nodes", {"metadata": {"name": "node"}, "status": status})
        options = flags(
            kubeconfig=api.kubeconfig,
            controllers=",".join(CONTROLLERS),
            root_ca_file=api.authority,
            leader_elect="false",
            secure_port=0,
        )
        api.start([PROGRAMS / "kube-controller-manager", *options])
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()
        api.callback(self._stop)

    @property
    def is_stopping(self):
        return self._stopping.is_set()

    def pods(self, labels, ending=False):
        living = [pod for pod in list(self._pods.values()) if pod.is_alive()]
        living = [pod for pod in living if ending or not pod.deleted.is_set()]
        return [pod for pod in living if labels.items() <= pod.labels.items()]

    def ready_pod(self, labels):
        """Waits until there is one such pod, and it is ready."""

        def the_one():
            pods = self.pods(labels)
            return len(pods) == 1 and pods[0].is_ready and pods[0]

        try:
            return wait_until(the_one, f"a ready pod with {labels}", 60)
        except TimeoutError as error:
            error.add_note("\n".join(pod.log for pod in self.pods(labels)))
            raise

    def _follow(self):
        while not self._stopping.wait(0.3):
            self._services = {
                "{name}.{namespace}.svc.cluster.local".format(**each["metadata"]): each["spec"]
                for each in self.api.request("GET", "/api/v1/services")["items"]
            }
            for manifest in self.api.request("GET", "/api/v1/pods")["items"]:
                self._reconcile(manifest)

    def _reconcile(self, manifest):
        metadata = manifest["metadata"]
        if (pod := self._pods.get(metadata["uid"])) is None:
            pod = self._pods[metadata["uid"]] = Pod(self, manifest)
            binding = {"metadata": {"name": pod.name}, "target": {"name": "node"}}
            self.api.request("POST", f"{pod.path}/binding", binding)
            pod.start()
        if "deletionTimestamp" in metadata:
            pod.deleted.set()

    def _addresses_of(self, name):
        match self._services.get(name):
            case None:
                return [self.names[name]] if name in self.names else []
            case {"clusterIP": "None", "selector": selector}:
                return [pod.address for pod in self.pods(selector) if pod.is_ready]
            case {"clusterIP": address}:
                return [address]

    def _stop(self):
        self._stopping.set()
        self._thread.join()
        for pod in self._pods.values():
            pod.deleted.set()
        for pod in self._pods.values():
            pod.join()
