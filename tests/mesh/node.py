"""Stands in for the scheduler, the kubelet and DNS. Kubernetes' own controllers do the rest."""

import threading

from harness import tools
from harness.process import wait_until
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
        self.names = {"localhost": "127.0.0.1"}
        """Host names beside those of Services."""
        self.files = {f"/etc/{name}": self.directory / name for name in ("hosts", "resolv.conf")}
        """What every container finds, by its path there."""
        (self.directory / "hosts").touch()
        (self.directory / "resolv.conf").write_text("nameserver 127.0.0.1\n")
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
            return wait_until(the_one, f"a ready pod with {labels}", 120)
        except TimeoutError as error:
            error.add_note("\n".join(pod.log for pod in self.pods(labels)))
            raise

    def _follow(self):
        while not self._stopping.wait(0.3):
            self._write_hosts()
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

    def _write_hosts(self):
        lines = [f"{address} {name}" for name, address in list(self.names.items())]
        for service in self.api.request("GET", "/api/v1/services")["items"]:
            spec, short = service["spec"], "{name}.{namespace}".format(**service["metadata"])
            addresses = [spec["clusterIP"]]
            if addresses == ["None"]:
                addresses = [pod.address for pod in self.pods(spec["selector"]) if pod.is_ready]
            names = f"{short}.svc.cluster.local {short}.svc.cluster.local. {short}.svc {short}"
            lines += [f"{address} {names}" for address in addresses]
        # In one write and at one length, so that no reader finds the file empty.
        text = ("\n".join(lines) + "\n").ljust(16_384, "\n")
        with open(self.directory / "hosts", "r+") as hosts:
            if hosts.read() != text:
                hosts.seek(0)
                hosts.write(text)

    def _stop(self):
        self._stopping.set()
        self._thread.join()
        for pod in self._pods.values():
            pod.deleted.set()
        for pod in self._pods.values():
            pod.join()
