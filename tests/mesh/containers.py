"""Programs of this machine in place of images, each with a file system of its own."""

import os
import signal
from pathlib import Path

from harness import tools
from harness.process import Process

ISTIO = tools.TOOLS / "istio"
ENVOY_GATEWAY = tools.TOOLS / "envoy-gateway"

# By the last part of an image's name.
ENTRY_POINTS = {
    "proxyv2": [ISTIO / "pilot-agent"],
    "toolgate": [tools.TOOLGATE],
    "idle": ["sleep", "infinity"],
}
PRIVATE = {"dev", "etc", "run", "tmp", "var"}
OF_ETC = ["alternatives", "group", "ld.so.cache", "nsswitch.conf", "passwd", "protocols", "ssl"]


def sandbox(mounts):
    """A wrapper under which `mounts` maps a path inside to a path outside."""
    words = ["bwrap", "--die-with-parent", "--cap-add", "ALL", "--dev", "/dev", "--chdir", "/"]
    for path in Path("/").iterdir():
        if path.is_symlink():
            words += ["--symlink", path.readlink(), path]
        elif path.name not in PRIVATE and path.is_dir():
            words += ["--bind", path, path]
    for name in OF_ETC:
        words += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    words += ["--dir", "/tmp", "--dir", "/run", "--dir", "/var/run"]
    # The project may be in one of the private directories.
    for path in tools.ROOT, tools.TOOLS, tools.TOOLGATE:
        words += ["--ro-bind", path, path]
    for inside, outside in sorted(mounts.items()):
        words += ["--bind", outside, inside]
    return words


def command_of(container):
    image = container["image"].rsplit("/", 1)[-1].split(":")[0]
    return [*(container.get("command") or ENTRY_POINTS[image]), *container.get("args", [])]


def search_path(envoy):
    return os.pathsep.join(map(str, [envoy.parent, ISTIO, ENVOY_GATEWAY, os.environ["PATH"]]))


class Container(Process):
    def terminate(self):
        """bubblewrap passes no signal on."""
        if self.running:
            for child in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
                os.kill(int(child), signal.SIGTERM)
