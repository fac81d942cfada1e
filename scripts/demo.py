"""Guards an example server with Envoy and the service, and calls it with the official client."""

import asyncio
import contextlib
import json
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import yaml
from mcp import Client, MCPError
from mcp.types import TextContent

from harness import rpc, tools
from harness.catalog import Json
from harness.envoy import Envoy
from harness.process import Process, free_port, run
from harness.service import Service, write_deployment

UNAPPROVED = "export_customers"

POLICY = """\
permit (principal, action, resource);

@reason("Refunds over 1,000 euros are made at the bank.")
forbid (principal, action == Action::"refund", resource)
when { context.arguments.euros > 1000 };

@id("large-refunds") @unless_approved_by("managers")
forbid (principal, action == Action::"refund", resource)
when { context.arguments.euros > 100 };
"""
DETECTORS = [{"builtin": "payment_card", "arguments": "refuse", "results": "mask"}]
LARGE_REFUND = {"number": 7, "euros": 600}

# A title, a call, and the error code that it must get.
CALLS: list[tuple[str, str, Json, str | None]] = [
    ("Allowed", "find_order", {"number": 7}, None),
    ("Redacted", "find_order", {"number": 7, "card": "4111 1111 1111 1111"}, None),
    ("Refused by schema", "find_order", {"number": "seven"}, "SCHEMA_VIOLATION"),
    ("Refused as unknown", UNAPPROVED, {}, "TOOL_NOT_IN_CATALOG"),
    ("Denied by policy", "refund", {"number": 7, "euros": 5000}, "POLICY_DENY"),
    ("Allowed by policy", "refund", {"number": 7, "euros": 20}, None),
    ("Masked", "find_payment", {"number": 7}, None),
    ("Held for a manager", "refund", LARGE_REFUND, "APPROVAL_REQUIRED"),
    ("Repeated, once approved", "refund", LARGE_REFUND, None),
]


def toolgate(*arguments: str | Path) -> str:
    done = run([tools.TOOLGATE, *arguments])
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


@dataclass
class Manager:
    service: Service
    token: str

    def approve(self) -> None:
        (request,) = json.loads(self._approval("list", "--json"))["approvals"]
        for verb in "show", "approve":
            print(f"\n  The manager runs: toolgate approval {verb} {request['id']}")
            print(textwrap.indent(self._approval(verb, request["id"]).rstrip(), "    "))

    def _approval(self, *arguments: str) -> str:
        done = self.service.command("approval", *arguments, token=self.token)
        if done.returncode:
            sys.exit(done.stderr)
        return done.stdout


def start(stack: contextlib.ExitStack) -> tuple[Process, str, Manager]:
    """Returns the server, the URL at which Envoy guards it, and the approver."""
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    server_port, proxy_port = free_port(), free_port()
    script = Path(__file__).with_name("demo_server.py")
    server = stack.enter_context(Process([sys.executable, script, server_port]))
    server.wait_for_port(server_port)

    print(f"Approving the example server's tools, all but {UNAPPROVED}, under this policy:\n")
    print(POLICY)
    url = f"http://127.0.0.1:{server_port}/mcp"
    entries = json.loads(toolgate("catalog", "import", url, "--approved-by", "demo"))
    write_deployment(
        directory, [each for each in entries if each["tool_name"] != UNAPPROVED], POLICY
    )

    token = json.loads(toolgate("operator", "token", "--json"))
    manager = {"name": "manager", "roles": ["approver"], "groups": ["managers"]}
    operators = [manager | {"token_sha256": token["token_sha256"]}]
    settings = {"detectors": DETECTORS, "service": {"operators": operators}}
    (directory / "toolgate.yaml").write_text(yaml.safe_dump(settings))

    print("Starting the service and Envoy, which takes a few seconds to compile the filter.\n")
    service = stack.enter_context(Service(directory))
    config = toolgate(
        *("render", "envoy", "--catalog", directory / "catalog.json", "--module", tools.WASM),
        *("--config", directory / "toolgate.yaml"),
        *("--listen", f"127.0.0.1:{proxy_port}", "--authz", f"127.0.0.1:{service.port}"),
    )
    stack.enter_context(Envoy(yaml.safe_load(config)))
    return server, f"http://127.0.0.1:{proxy_port}/mcp", Manager(service, token["token"])


async def call(client: Client, name: str, arguments: Json) -> tuple[str | None, str]:
    """The error code, if there is one, and the text that the agent reads."""
    try:
        result = await client.call_tool(name, arguments)
    except MCPError as error:
        return rpc.error_code({"error": error.error.model_dump()}), error.message
    text = " ".join(block.text for block in result.content if isinstance(block, TextContent))
    return rpc.error_code({"result": {"_meta": result.meta or {}}}), text


async def show(server: Process, url: str, manager: Manager) -> bool:
    """True if every call ended as it should."""
    as_expected = True
    async with Client(url) as client:
        listed = await client.list_tools()
        print("The agent sees these tools:", ", ".join(tool.name for tool in listed.tools))
        for title, name, arguments, expected in CALLS:
            logged = len(server.log)
            code, text = await call(client, name, arguments)
            received = server.log[logged:].partition("received ")[2].strip()
            print(f"\n{title}")
            print(f"  agent sent       {name} {json.dumps(arguments)}")
            print(f"  server received  {received or 'nothing'}")
            print(f"  agent got        {f'{code}: ' if code else ''}{text}")
            as_expected &= code == expected and bool(received) == (code is None)
            if code == "APPROVAL_REQUIRED":
                manager.approve()
    return as_expected


def main() -> str | None:
    with contextlib.ExitStack() as stack:
        as_expected = asyncio.run(show(*start(stack)))
    return None if as_expected else "error: a call did not end as its title says"


if __name__ == "__main__":
    sys.exit(main())
