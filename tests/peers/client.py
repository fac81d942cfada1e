"""Takes steps with the official Python client, 1.x or 2.x. See harness/peers.py."""

import contextlib
import json
import sys
import time
from urllib.parse import parse_qsl, urlsplit

import anyio
import mcp
from mcp import types
from mcp.client.auth import OAuthClientProvider
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import auth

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


class User:
    """The client's storage, and a browser that stops at the redirect back to the client."""

    CALLBACK = "http://127.0.0.1/callback"
    tokens = client_info = answer = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client_info

    async def set_client_info(self, client_info):
        self.client_info = client_info

    async def browse(self, url):
        async with httpx.AsyncClient() as browser:
            while not url.startswith(self.CALLBACK):
                url = str((await browser.get(url)).next_request.url)
        self.answer = dict(parse_qsl(urlsplit(url).query))

    async def come_back(self):
        if VERSION_2:
            return auth.AuthorizationCodeResult(**self.answer)
        return self.answer["code"], self.answer["state"]


def oauth(url):
    user = User()
    me = auth.OAuthClientMetadata(redirect_uris=[User.CALLBACK], token_endpoint_auth_method="none")
    return OAuthClientProvider(url, me, user, user.browse, user.come_back)


@contextlib.asynccontextmanager
async def connect(url, transport, headers, sign_in):
    callbacks = {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": list_roots,
    }
    credentials = oauth(url) if sign_in else None
    async with httpx.AsyncClient(headers=headers, timeout=60, auth=credentials) as http:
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
        return {"result": plain(await getattr(client, f"list_{step['list']}")())}
    if "read" in step:
        return {"result": plain(await client.read_resource(step["read"]))}
    if "prompt" in step:
        return {"result": plain(await client.get_prompt(step["prompt"]))}
    progress = []

    async def on_progress(*_):
        progress.append(time.monotonic())
        if step.get("cancel"):
            call.cancel()

    with anyio.CancelScope() as call:
        result = await client.call_tool(
            step["call"], step["arguments"], progress_callback=on_progress
        )
    if step.get("until_approved") and "APPROVAL_REQUIRED" in str(result.meta):
        return await take(client, step)
    if call.cancelled_caught:
        return {"cancelled": True}
    return {"result": plain(result), "progress": [time.monotonic() - at for at in progress]}


async def main(job):
    outcomes = []
    async with connect(job["url"], job["transport"], job["headers"], job["sign_in"]) as client:
        for step in job["steps"]:
            try:
                outcomes.append(await take(client, step))
            except ProtocolError as error:
                outcomes.append({"error": plain(error.error)})
    json.dump(outcomes, sys.stdout)


anyio.run(main, json.load(sys.stdin))
