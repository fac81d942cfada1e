"""Takes steps with the official Python client, 1.x or 2.x. See harness/peers.py."""

import contextlib
import json
import sys
import time

import anyio
import mcp
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

VERSION_2 = hasattr(mcp, "Client")
if VERSION_2:
    import httpx2 as httpx
    from mcp import MCPError as ProtocolError
else:
    import httpx
    from mcp import McpError as ProtocolError


async def elicit(_context, _params):
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def sample(_context, _params):
    content = {"type": "text", "text": "sampled"}
    return types.CreateMessageResult(role="assistant", model="none", content=content)


async def list_roots(_context):
    return types.ListRootsResult(roots=[{"uri": "file:///project"}])


@contextlib.asynccontextmanager
async def connect(url, transport, headers):
    callbacks = {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": list_roots,
    }
    async with httpx.AsyncClient(headers=headers, timeout=60) as http:
        if transport == "http-sse":
            channel = sse_client(url, headers=headers, timeout=60)
        else:
            channel = streamable_http_client(url, http_client=http)
        if VERSION_2:
            async with mcp.Client(channel, cache=None, **callbacks) as client:
                yield client
        else:
            async with channel as streams, mcp.ClientSession(*streams[:2], **callbacks) as session:
                await session.initialize()
                yield session


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def take(client, step):
    if "list" in step:
        return {"result": plain(await client.list_tools())}
    progress = []

    async def on_progress(*_):
        progress.append(time.monotonic())
        if step.get("cancel"):
            call.cancel()

    with anyio.CancelScope() as call:
        result = await client.call_tool(
            step["call"], step["arguments"], progress_callback=on_progress
        )
    if call.cancelled_caught:
        return {"cancelled": True}
    return {"result": plain(result), "progress": [time.monotonic() - at for at in progress]}


async def main(job):
    outcomes = []
    async with connect(job["url"], job["transport"], job["headers"]) as client:
        for step in job["steps"]:
            try:
                outcomes.append(await take(client, step))
            except ProtocolError as error:
                outcomes.append({"error": plain(error.error)})
    json.dump(outcomes, sys.stdout)


anyio.run(main, json.load(sys.stdin))
