"""The official MCP clients and servers."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import client, tools
from .catalog import Json
from .process import Command, Process, free_port, run, wait_until

NODE = shutil.which("node") or "node"
NODE_ENV = {"NODE_PATH": str(tools.NODE_MODULES)}

CLIENTS: dict[str, Command] = {
    "python-1": [tools.program("mcp1"), tools.PEERS / "client.py"],
    "python-2": [tools.program("python"), tools.PEERS / "client.py"],
    "typescript-1": [NODE, tools.PEERS / "client.cjs", "1"],
    "typescript-2": [NODE, tools.PEERS / "client.cjs", "2"],
}

PYTHON_SDKS = {"python-1": tools.program("mcp1"), "python-2": tools.program("python")}

LIST: Json = {"list": "tools"}
"""A step. So are `{"read": URI}`, `{"prompt": NAME}` and, as in `client.cjs`, other lists."""


def call(name: str, arguments: Json | None = None, **options: bool) -> Json:
    """A step. All but `python-1` take `cancel` (at the first progress); `typescript-1`, `task`.

    The Python clients take `until_approved`, and then repeat a call that needs an approval.
    """
    return {"call": name, "arguments": arguments or {}, **options}


def run_client(
    name: str,
    url: str,
    steps: Sequence[Json],
    *,
    transport: str = "streamable-http",
    headers: Mapping[str, str] | None = None,
    sign_in: bool = False,
    wrapper: Command = (),
) -> list[Json]:
    """Takes the steps in one session. The client accepts elicitation, sampling and roots requests.

    Each outcome has `result` or `error`, as a JSON-RPC response does. A call's has `progress`
    too: how many seconds before the result each progress notification arrived.
    With `sign_in`, the client does OAuth, and its user follows every redirect.
    """
    job = {"url": url, "steps": steps, "transport": transport, "headers": headers or {}}
    command = [*wrapper, *CLIENTS[name]]
    done = run(command, env=NODE_ENV, stdin=json.dumps(job | {"sign_in": sign_in}))
    if done.returncode:
        raise RuntimeError(f"the {name} client's session failed:\n{done.stderr[-4000:]}")
    outcomes: list[Json] = json.loads(done.stdout)
    return outcomes


class Everything(Process):
    """The reference server, server-everything."""

    def __init__(self, transport: str = "streamable-http") -> None:
        self.port = free_port()
        mode, path = ("sse", "sse") if transport == "http-sse" else ("streamableHttp", "mcp")
        self.url = f"http://127.0.0.1:{self.port}/{path}"
        script = tools.NODE_MODULES / "@modelcontextprotocol/server-everything/dist/index.js"
        node: Command = [NODE, "--require", tools.PEERS / "loopback.cjs"]
        # One of its tools returns the environment.
        super().__init__(["env", "-i", f"PORT={self.port}", *node, script, mode])
        self.wait_for_port(self.port)


class Bridge(Process):
    """A stdio server, such as `tools.program("mcp1", "mcp-server-time")`, over Streamable HTTP."""

    def __init__(self, *command: str | Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        super().__init__([NODE, tools.PEERS / "bridge.cjs", self.port, *command], env=NODE_ENV)
        self.wait_for_port(self.port)


class Fixtures(Process):
    """The server of the conformance suite's fixtures."""

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        command: Command = [
            PYTHON_SDKS["python-2"],
            tools.PEERS / "conformance/server.py",
            self.port,
        ]
        super().__init__(command, env={"PYTHONPATH": str(tools.PEERS)})
        self.wait_for_port(self.port)


class Desk(Process):
    """`peers/desk.py`, which logs each refund and each email."""

    def __init__(self, transport: str = "streamable-http") -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/{'sse' if transport == 'http-sse' else 'mcp'}"
        super().__init__([PYTHON_SDKS["python-2"], tools.PEERS / "desk.py", self.port, transport])
        self.wait_for_port(self.port)


class Bank(Process):
    """`peers/bank.py` on a Python SDK. A request that names a hold waits until it is released."""

    def __init__(self, sdk: str, transport: str, *, resumable: bool = False) -> None:
        self.port = free_port()
        self.transport = transport
        self.path = "/sse" if transport == "http-sse" else "/mcp"
        self.url = f"http://127.0.0.1:{self.port}{self.path}"
        options = [transport, *(["resumable"] if resumable else [])]
        super().__init__([PYTHON_SDKS[sdk], tools.PEERS / "bank.py", self.port, *options])
        self.wait_for_port(self.port)

    def state(self, hold: str) -> str:
        """`unused`, `waiting`, `released` or `cancelled`."""
        return client.get(self.port, f"/holds/{hold}").body.decode()

    def wait_for_state(self, hold: str, state: str) -> None:
        wait_until(lambda: self.state(hold) == state, f"the server's handler to be {state}")

    def release(self, hold: str) -> None:
        client.post(self.port, b"", path=f"/holds/{hold}")
