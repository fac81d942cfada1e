"""One pod: its containers, probes and end, as its spec describes them."""

import contextlib
import http.client
import re
import subprocess
import threading
import time

from harness.process import run
from mesh import containers
from mesh.network import NODE_ADDRESS, Namespace
from mesh.registry import Registry
from mesh.volumes import Sources


class Pod(threading.Thread):
    """A thread, since a process ends with the thread that started it."""

    def __init__(self, node, manifest):
        super().__init__(daemon=True)
        self.node, self.manifest, self.spec = node, manifest, manifest["spec"]
        metadata = manifest["metadata"]
        self.name, self.namespace = metadata["name"], metadata["namespace"]
        self.labels = metadata.get("labels", {})
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.containers = {}
        self.is_ready = False
        self.deleted = threading.Event()
        self.failure = None
        self._directory = node.directory / metadata["uid"]

    @property
    def log(self):
        noise = re.compile(r"(?m)^.*(NOT ready|\tinfo\t).*\n")
        logs = (
            f"--- {name}\n{noise.sub('', it.log)[-4000:]}" for name, it in self.containers.items()
        )
        return f"=== {self.name}: {self.failure}\n" + "\n".join(logs)

    def wrapper_with(self, mounts):
        """Runs a command in the pod, with the cluster's names."""
        return [*self.network.wrapper, *containers.sandbox(self.node.files | mounts)]

    def run(self):
        try:
            with contextlib.ExitStack() as self._resources:
                self._start()
                while not self.deleted.wait(0.3):
                    self._report(self._probe_all())
                self._report(False)
                if not self.node.is_stopping:
                    self._finish()
            if not self.node.is_stopping:
                self.node.api.request("DELETE", self.path, {"gracePeriodSeconds": 0})
        except Exception as error:
            self.failure = error
            if not self.deleted.is_set():
                raise

    def _start(self):
        self.network = Namespace()
        self._resources.callback(self.network.kill)
        self.address = self.network.address
        with self.network.entered():
            self._resources.enter_context(Registry(self.node.image))
        addresses = {
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "hostIP": NODE_ADDRESS,
        }
        self.manifest = self.node.api.request("PATCH", f"{self.path}/status", {"status": addresses})
        self._sources = Sources(self.node.api, self.manifest)
        self._wait_for(self._write_volumes)
        for container in self.spec.get("initContainers", []):
            process = self._launch(container)
            if container.get("restartPolicy") == "Always":
                self._wait_for(lambda each=container: self._probe(each, "startupProbe"))
            else:
                assert process.wait(120) == 0, process.log
        for container in self.spec["containers"]:
            self._launch(container)

    def _wait_for(self, condition):
        while not condition():
            if self.deleted.wait(0.2):
                raise InterruptedError

    def _write_volumes(self):
        for volume in self.spec.get("volumes", []):
            directory = self._directory / volume["name"]
            directory.mkdir(parents=True, exist_ok=True)
            try:
                files = self._sources.files(volume)
            except LookupError:
                return False
            for path, content in files.items():
                (directory / path).parent.mkdir(parents=True, exist_ok=True)
                (directory / path).write_bytes(content)
        return True

    def _in_container(self, container, command):
        mounts = container.get("volumeMounts", [])
        mounts = {mount["mountPath"]: self._directory / mount["name"] for mount in mounts}
        variables = self._sources.variables(container)
        variables |= {"PATH": containers.search_path(self.node.envoy), "HOME": "/tmp"}
        # Istio's iptables rules know the proxy by its group.
        group = container.get("securityContext", {}).get("runAsGroup", 0)

        def expanded(word):
            return re.sub(r"\$\((\w+)\)", lambda name: variables.get(name[1], name[0]), str(word))

        return [
            *self.wrapper_with(mounts),
            *("setpriv", f"--regid={group}", "--clear-groups", "env", "--ignore-environment"),
            *(f"{name}={value}" for name, value in variables.items()),
            *map(expanded, command),
        ]

    def _launch(self, container):
        command = self._in_container(container, containers.command_of(container))
        process = self.containers[container["name"]] = containers.Container(command)
        self._resources.callback(process.kill)
        return process

    def _sidecars(self):
        return [each for each in self.spec.get("initContainers", []) if each.get("restartPolicy")]

    def _probe_all(self):
        everything = [*self._sidecars(), *self.spec["containers"]]
        if not all(self.containers[each["name"]].running for each in everything):
            return False
        return self.is_ready or all(self._probe(each, "readinessProbe") for each in everything)

    def _probe(self, container, kind):
        if kind not in container:
            return True
        probe = container[kind]["httpGet"]
        connection = http.client.HTTPConnection(self.address, probe["port"], timeout=5)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", probe["path"])
            return connection.getresponse().status == 200
        return False

    def _report(self, is_ready):
        if is_ready == self.is_ready or self.node.is_stopping:
            return
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        ready = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": now}
        status = {"phase": "Running", "conditions": [ready]}
        self.node.api.request("PATCH", f"{self.path}/status", {"status": status})
        self.is_ready = is_ready

    def _finish(self):
        for container in self._sidecars():
            if hook := container.get("lifecycle", {}).get("preStop", {}).get("exec"):
                run(self._in_container(container, hook["command"]))
        main = [self.containers[each["name"]] for each in self.spec["containers"]]
        for process in main:
            process.terminate()
        for process in main:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(self.spec["terminationGracePeriodSeconds"])
