"""The official MCP clients and servers."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import tools
from .catalog import Json
from .process import Command, Process, free_port, run

NODE = shutil.which("node") or "node"
NODE_ENV = {"NODE_PATH": str(tools.NODE_MODULES)}

CLIENTS: dict[str, Command] = {
    "python-1": [tools.program("mcp1"), tools.PEERS / "client.py"],
    "python-2": [tools.program("python"), tools.PEERS / "client.py"],
    "typescript-1": [NODE, tools.PEERS / "client.cjs", "1"],
    "typescript-2": [NODE, tools.PEERS / "client.cjs", "2"],
}

LIST: Json = {"list": True}


def call(name: str, arguments: Json | None = None, **options: bool) -> Json:
    """A step. The TypeScript clients take `cancel` (at the first progress); 1.x takes `task`."""
    return {"call": name, "arguments": arguments or {}, **options}


def run_client(
    name: str,
    url: str,
    steps: Sequence[Json],
    *,
    transport: str = "streamable-http",
    headers: Mapping[str, str] | None = None,
) -> list[Json]:
    """Takes the steps in one session. The client accepts elicitation, sampling and roots requests.

    Each outcome has `result` or `error`, as a JSON-RPC response does. A call's has `progress`
    too: how many seconds before the result each progress notification arrived.
    """
    job = {"url": url, "steps": steps, "transport": transport, "headers": headers or {}}
    done = run(CLIENTS[name], env=NODE_ENV, stdin=json.dumps(job))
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
