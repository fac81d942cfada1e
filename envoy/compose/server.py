"""The harness's MCP server. GET /received shows the calls that reached it."""

import json
import sys
from collections.abc import Awaitable, Callable

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

server = MCPServer("notes")
received: list[object] = []
READ_ONLY = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ_ONLY, structured_output=False)
def search_notes(query: str) -> str:
    """Search the team's notes."""
    return f"No note mentions {query}."


@server.tool(annotations=READ_ONLY, structured_output=False)
def read_customer(customer_id: int) -> str:
    """Read a customer's record."""
    return f"Customer {customer_id} has a name and an address."


@server.tool(structured_output=False)
def post_message(text: str) -> str:
    """Post a message to a public channel."""
    return f"Posted {len(text)} characters."


@server.tool(structured_output=False)
def delete_notes() -> str:
    """Delete every note. The catalog does not approve this."""
    return "Deleted."


async def record(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    if request.url.path == "/received":
        return JSONResponse(received)
    message = json.loads(await request.body() or "{}")
    if message.get("method") == "tools/call":
        received.append([message["params"]["name"], message["params"].get("arguments")])
    return await proceed(request)


if __name__ == "__main__":
    host, port = sys.argv[1:]
    app = server.streamable_http_app(host=host)
    app.add_middleware(BaseHTTPMiddleware, dispatch=record)
    uvicorn.run(app, host=host, port=int(port), log_level="warning")
