"""The demo's MCP server, which prints each call as it received it: demo_server.py PORT."""

import json
import sys
from typing import Any

from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations


async def print_calls(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    if ctx.method == "tools/call" and ctx.params:
        arguments = json.dumps(ctx.params.get("arguments"))
        print("received", ctx.params["name"], arguments, flush=True)
    return await call_next(ctx)


server = MCPServer("shop", middleware=[print_calls], log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def find_order(number: int) -> str:
    """Looks up an order."""
    return f"Order {number} has shipped."


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def find_payment(number: int) -> str:
    """Looks up how an order was paid."""
    return f"Order {number} was paid with the card 4111 1111 1111 1111."


@server.tool()
def refund(number: int, euros: int) -> str:
    """Refunds part of an order."""
    return f"Refunded {euros} euros of order {number}."


@server.tool()
def export_customers() -> str:
    """Exports every customer's record."""
    return "Exported."


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1]))
