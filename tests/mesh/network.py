"""A bridge in the tests' own network namespace, and a namespace on it for each pod."""

import contextlib
import ctypes
import itertools
import os
import socket

from harness.process import Process, run

NODE_ADDRESS = "10.77.0.1"
CLONE_NEWNET = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)
_numbers = itertools.count(2)


def ip(*commands, wrapper=()):
    done = run([*wrapper, "ip", "-batch", "-"], stdin="\n".join(commands))
    assert done.returncode == 0, done.stderr


def create_bridge():
    interfaces = [name for _, name in socket.if_nameindex()]
    is_empty = "lo" in interfaces and not run(["ip", "-oneline", "address"]).stdout
    assert is_empty, "run these tests with `make test-mesh`, which gives them a network namespace"
    ip(
        "link set lo up",
        # With an address of its own, it keeps that as pods come and go.
        "link add pods address 02:00:00:00:00:01 type bridge",
        f"address add {NODE_ADDRESS}/16 dev pods",
        "link set pods up",
    )


def answer_at(address):
    """Makes a Service's address lead to the node, for a control plane that runs there."""
    ip(f"address replace {address}/32 dev pods")


class Namespace(Process):
    def __init__(self):
        super().__init__(["unshare", "--net", "sh", "-c", "echo made; exec sleep infinity"])
        self.wait_for_log("made")
        number = next(_numbers)
        self.address = f"10.77.{number // 250}.{number % 250 + 2}"
        self.wrapper = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        ip(
            f"link add pod{number} type veth peer name eth0 netns {self.pid}",
            f"link set pod{number} master pods up",
        )
        ip(
            "link set lo up",
            f"address add {self.address}/16 dev eth0",
            "link set eth0 up",
            f"route add default via {NODE_ADDRESS}",
            wrapper=self.wrapper,
        )

    @contextlib.contextmanager
    def entered(self):
        """The sockets that this thread opens meanwhile belong to the namespace."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as there:
            _enter(there)
            try:
                yield
            finally:
                _enter(home)


def _enter(namespace):
    if _libc.setns(namespace.fileno(), CLONE_NEWNET):
        raise OSError(os.strerror(ctypes.get_errno()))
