"""Calls the server through Envoy with the official client. Exits with 1 unless all is guarded."""

import json
import sys
import time
import urllib.request
from typing import Any

import anyio
import mcp

PROXY = "http://envoy:10000"
SERVER = "http://notes:8000"
SERVICE = "http://toolgate:9192"

CALLS: list[tuple[str, dict[str, Any], str]] = [
    ("search_notes", {"query": "plans", "include_private": True}, "ok"),
    ("search_notes", {"query": 7}, "SCHEMA_VIOLATION"),
    ("delete_notes", {}, "TOOL_NOT_IN_CATALOG"),
    ("post_message", {"text": "before"}, "ok"),
    ("read_customer", {"customer_id": 1}, "ok"),
    # PostgreSQL now remembers that this caller has read personal data.
    ("post_message", {"text": "after"}, "POLICY_DENY"),
]
RECEIVED = [
    ["search_notes", {"query": "plans"}],
    ["post_message", {"text": "before"}],
    ["read_customer", {"customer_id": 1}],
]


def wait_for(url: str, status: int) -> None:
    for _ in range(240):
        try:
            answered = urllib.request.urlopen(url, timeout=60).status
        except OSError as error:
            answered = getattr(error, "code", None)
        if answered == status:
            return
        time.sleep(0.5)
    sys.exit(f"{url} never answered {status}")


def expect(what: str, actual: object, expected: object) -> bool:
    print(f"ok   {what}" if actual == expected else f"FAIL {what}: {actual}, not {expected}")
    return actual == expected


async def outcome(client: mcp.Client, tool: str, arguments: dict[str, Any]) -> object:
    try:
        result = await client.call_tool(tool, arguments)
    except mcp.MCPError as error:
        return (error.error.data or {}).get("error_code", error.error.message)
    return (result.meta or {}).get("toolgate/error_code", "error") if result.is_error else "ok"


async def check() -> bool:
    async with mcp.Client(f"{PROXY}/mcp") as client:
        listed = sorted(tool.name for tool in (await client.list_tools()).tools)
        passed = expect("the list", listed, ["post_message", "read_customer", "search_notes"])
        for tool, arguments, expected in CALLS:
            passed &= expect(
                f"{tool} {arguments}", await outcome(client, tool, arguments), expected
            )
    received = json.load(urllib.request.urlopen(f"{SERVER}/received"))
    return expect("what the server received", received, RECEIVED) and passed


if __name__ == "__main__":
    wait_for(f"{SERVER}/received", 200)
    wait_for(f"{SERVICE}/readyz", 200)
    wait_for(f"{PROXY}/no-such-route", 404)
    sys.exit(0 if anyio.run(check) else 1)
