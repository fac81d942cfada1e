"""Runs an example deployment with three agents, and prints the link to its console."""

import asyncio
import contextlib
import json
import random
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx2
import jwt
import yaml
from cryptography.hazmat.primitives.asymmetric import ec
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from demo import toolgate
from harness import tools
from harness.catalog import Json
from harness.process import Process, free_port
from harness.service import write_deployment

ISSUER = "https://login.example"
MAX_SECONDS = 8 * 3600

POLICY = """\
@id("approved-tools")
permit (principal, action, resource);

@id("large-refunds") @unless_approved_by("managers")
@reason("A refund above 500 euros needs a manager.")
forbid (principal, action == Action::"refund", resource)
when { context.arguments.euros > 500 };

@id("daily-refunds") @allow_up_to("5000 per 24h") @sum_of("euros")
forbid (principal, action == Action::"refund", resource)
when { context.arguments.euros <= 500 };

@id("hourly-emails") @allow_up_to("200 per 1h")
forbid (principal, action == Action::"send_email", resource);

@id("nothing-out-after-pii")
@reason("This agent has read personal data, so it cannot send anything out.")
forbid (principal, action, resource)
when { resource.compliance_domain == "external" && context.session_labels.contains("pii") };

@id("keep-old-tickets") @shadow_only
forbid (principal, action == Action::"close_ticket", resource)
when { context.arguments.number < 1300 };
"""
LABELS = {
    "find_customer": ("pii", "customers"),
    "find_payment": ("confidential", "financial"),
    "refund": ("confidential", "financial"),
    "send_email": ("public", "external"),
}
# The tools that each agent picks from. The catalog lacks `export_customers`.
AGENTS = {
    "support-agent": ["find_order"] * 5 + ["find_customer", "close_ticket"] * 2 + ["send_email"],
    "billing-agent": ["find_order"] * 4 + ["find_payment", "refund"],
    "sales-agent": ["find_order"] * 8 + ["send_email"] * 3 + ["sales_report", "export_customers"],
}
LARGE_REFUND = {"order": 1842, "euros": 1240, "reason": "The sofa arrived with a broken frame."}


def start_server(port: int, *arguments: str) -> Process:
    script = Path(__file__).with_name("console_demo_server.py")
    return Process([sys.executable, script, port, *arguments]).wait_for_port(port)


def write_files(directory: Path, server_port: int) -> Callable[[str], str]:
    """Returns a function that makes an agent's token."""
    with start_server(server_port):
        url = f"http://127.0.0.1:{server_port}/mcp"
        catalog = json.loads(toolgate("catalog", "import", url, "--approved-by", "security-team"))
    for entry in catalog:
        label, domain = LABELS.get(entry["tool_name"], ("public", "internal"))
        entry |= {"sensitivity_level": label, "compliance_domain": domain}
    write_deployment(directory, catalog, POLICY)

    key = ec.generate_private_key(ec.SECP256R1())
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
    (directory / "jwks.json").write_text(json.dumps({"keys": [public]}))
    settings = {
        "catalog": "catalog.json",
        "policies": "policies",
        "jwt": {"issuer": ISSUER, "audiences": ["mcp"], "jwks_file": "jwks.json"},
        "detectors": [{"builtin": "payment_card", "arguments": "refuse", "results": "mask"}],
        "service": {"approvals": {"expiry": "2h"}, "record_arguments": {"refund": ["euros"]}},
    }
    (directory / "toolgate.yaml").write_text(yaml.safe_dump(settings))
    claims = {"iss": ISSUER, "aud": "mcp", "exp": int(time.time()) + 2 * MAX_SECONDS}
    return lambda agent: jwt.encode(claims | {"sub": agent}, key, "ES256")


def start(stack: contextlib.ExitStack) -> tuple[str, str, Callable[[str], str]]:
    """Returns the console's link, the URL for agents, and the maker of their tokens."""
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    server_port, port = free_port(), free_port()
    token_of = write_files(directory, server_port)
    # One tool has changed since it was approved.
    stack.enter_context(start_server(server_port, "changed"))
    flags = ["--envoy", str(tools.ENVOY), "--listen", f"127.0.0.1:{port}"]
    flags += ["--admin-listen", "127.0.0.1:0", "--service-admin-listen", f"127.0.0.1:{free_port()}"]
    run = stack.enter_context(Process([tools.TOOLGATE, "run", *flags], cwd=directory))
    (link,) = re.findall(r"http://\S+/sign-in/link\S+", run.wait_for_log("Ready.").log)
    return link, f"http://127.0.0.1:{port}/mcp", token_of


def arguments_for(tool: str) -> Json:
    number = random.randrange(1000, 2000)
    match tool:
        case "refund":
            return {"order": number, "euros": random.randrange(5, 90), "reason": "Late delivery."}
        case "send_email":
            return {"text": f"Order {number} has shipped."}
        case "sales_report" | "export_customers":
            return {}
    return {"number": number}


async def call(client: Client, tool: str, arguments: Json) -> bool:
    """Whether the call ran."""
    try:
        return not (await client.call_tool(tool, arguments)).is_error
    except MCPError:
        return False


async def work(client: Client, agent: str) -> None:
    while True:
        await asyncio.sleep(random.uniform(0.5, 8))
        tool = random.choice(AGENTS[agent])
        await call(client, tool, arguments_for(tool))


async def wait_for_approval(client: Client) -> None:
    """Each repeat waits for a decision. A denied refund is not tried again."""
    while "APPROVAL_REQUIRED" in str(
        (result := await client.call_tool("refund", LARGE_REFUND)).meta
    ):
        await asyncio.sleep(10)
    print(f"The large refund {'was refused' if result.is_error else 'has run'}.", flush=True)


async def run_agents(link: str, url: str, token_of: Callable[[str], str]) -> None:
    async with contextlib.AsyncExitStack() as stack:
        clients = {}
        for agent, choices in AGENTS.items():
            headers = {"authorization": f"Bearer {token_of(agent)}"}
            http = httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False)
            transport = streamable_http_client(
                url, http_client=await stack.enter_async_context(http)
            )
            client = clients[agent] = await stack.enter_async_context(Client(transport))
            await client.list_tools()
            for tool in choices:
                await call(client, tool, arguments_for(tool))
        await call(clients["billing-agent"], "refund", LARGE_REFUND)
        print(f"\nA refund is waiting for you. This link signs you in once:\n  {link}\n")
        print("The agents go on calling. Ctrl-C stops it all.", flush=True)

        tasks = [asyncio.create_task(work(client, agent)) for agent, client in clients.items()]
        tasks.append(asyncio.create_task(wait_for_approval(clients["billing-agent"])))
        stopped = asyncio.Event()
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopped.wait(), MAX_SECONDS)
        for task in tasks:
            task.cancel()


def main() -> None:
    print("Starting an example server, Envoy and the service, which takes a few seconds.")
    with contextlib.ExitStack() as stack:
        asyncio.run(run_agents(*start(stack)))


if __name__ == "__main__":
    main()
