"""A server on the Python SDK, 1.x or 2.x, whose handlers wait until a test releases them.

bank.py PORT TRANSPORT [resumable]. See harness/peers.py.
"""

import json
import sys
from collections import defaultdict
from typing import Annotated

import anyio
import mcp
from event_store import Events
from mcp.types import CallToolResult
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

PIN = "s3cr3t-4321"

port, transport, *flags = sys.argv[1:]
settings = {"port": int(port)}
if "resumable" in flags:
    settings |= {"event_store": Events(), "retry_interval": 100}

if hasattr(mcp, "Client"):
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("bank", log_level="WARNING")
    run_settings = settings
else:
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("bank", log_level="WARNING", **settings)
    run_settings = {}


class Hold:
    def __init__(self):
        self.state = "unused"
        self.released = anyio.Event()
        self.ended = anyio.Event()

    async def wait(self, context=None):
        self.state = "waiting"
        try:
            if context:
                await context.report_progress(0)
            await self.released.wait()
            self.state = "released"
        except anyio.get_cancelled_exc_class():
            self.state = "cancelled"
            raise
        finally:
            self.ended.set()


holds = defaultdict(Hold)


@server.custom_route("/holds/{name}", ["GET", "POST"])
async def control(request):
    hold = holds[request.path_params["name"]]
    if request.method == "POST":
        hold.released.set()
    return PlainTextResponse(hold.state)


class Balance(BaseModel):
    ok: bool


@server.tool(description="Returns more than its output schema declares.")
async def balance(
    context: Context, hold: str = "", disconnect: bool = False
) -> Annotated[CallToolResult, Balance]:
    if disconnect:
        await context.close_sse_stream()
    if hold:
        await holds[hold].wait(context)
    value = {"ok": True, "pin": PIN}
    content = [{"type": "text", "text": json.dumps(value)}]
    return CallToolResult.model_validate({"content": content, "structuredContent": value})


@server.tool(description="Has no output schema.")
async def lookup(hold: str = ""):
    if hold:
        await holds[hold].wait()
    return "found"


@server.tool(description="Tells how the handler that named a hold has ended.")
async def ending(hold: str):
    with anyio.move_on_after(20):
        await holds[hold].ended.wait()
    return holds[hold].state


@server.resource("bank://statements/{hold}")
async def statement(hold: str) -> str:
    await holds[hold].wait()
    return "a statement"


server.run("sse" if transport == "http-sse" else transport, **run_settings)
