"""Tools, resources and prompts that need nothing from the client."""

import base64
from typing import Annotated

import anyio
from mcp import MCPError, types
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.prompts.base import UserMessage
from pydantic import BaseModel, Field

BYTES = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
IMAGE = types.ImageContent(type="image", data=BYTES, mime_type="image/png")
AUDIO = types.AudioContent(type="audio", data=BYTES, mime_type="audio/wav")

CONTACT_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
        }
    },
    "properties": {
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        **{name: {"type": "string"} for name in ("name", "phone", "email")},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


class Balance(BaseModel):
    cents: int


def embedded(uri):
    contents = types.TextResourceContents(uri=uri, mime_type="text/plain", text="Some text.")
    return types.EmbeddedResource(type="resource", resource=contents)


def register(server):
    register_tools(server)
    register_resources(server)
    register_prompts(server)


def register_tools(server):
    def returning(name, content):
        server.add_tool(lambda: content, name, description="Returns fixed content.")

    returning("test_simple_text", "This is a simple text response for testing.")
    returning("test_image_content", IMAGE)
    returning("test_audio_content", AUDIO)
    returning("test_embedded_resource", embedded("test://embedded-resource"))
    returning("test_multiple_content_types", ["Text.", IMAGE, embedded("test://mixed")])
    returning("json_schema_2020_12_tool", "Noted.")
    server._tool_manager.get_tool("json_schema_2020_12_tool").parameters = CONTACT_SCHEMA

    @server.tool(description="Fails.")
    def test_error_handling():
        raise ToolError("This tool intentionally returns an error for testing")

    @server.tool("test_logging_tool", description="Logs.")
    @server.tool(description="Logs.")
    async def test_tool_with_logging(ctx: Context):
        for stage in ("execution started", "processing data", "execution completed"):
            await ctx.info(f"Tool {stage}")
            await anyio.sleep(0.05)
        return "Logged."

    @server.tool(description="Reports progress.")
    async def test_tool_with_progress(ctx: Context):
        for done in (0, 50, 100):
            await ctx.report_progress(done, 100)
            await anyio.sleep(0.05)
        return "Finished."

    @server.tool(description="Closes its stream, and answers on the resumed one.")
    async def test_reconnection(ctx: Context) -> Balance:
        await ctx.close_sse_stream()
        await anyio.sleep(0.2)
        return Balance(cents=42)

    @server.tool(description="Mirrors an argument into a header.")
    def test_custom_header(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
    ):
        return region

    @server.tool(description="Needs a client that can sample.")
    def test_missing_capability(ctx: Context):
        if ctx.client_capabilities.sampling is None:
            raise MCPError(-32021, "Sampling is needed", {"requiredCapabilities": {"sampling": {}}})
        return "The client can sample."

    @server.tool(description="Announces that the tools changed.")
    async def test_trigger_tool_change(ctx: Context):
        await ctx.notify_tools_changed()

    @server.tool(description="Announces that the prompts changed.")
    async def test_trigger_prompt_change(ctx: Context):
        await ctx.notify_prompts_changed()


def register_resources(server):
    @server.resource("test://static-text", description="Text.")
    def text():
        return "Some text."

    @server.resource("test://static-binary", description="An image.", mime_type="image/png")
    def binary():
        return base64.b64decode(BYTES)

    @server.resource("test://template/{id}/data", description="Data by id.")
    def data(id: str):
        return f"Data for {id}"

    async def acknowledge(_context, _params):
        return types.EmptyResult()

    for method, params in [
        ("logging/setLevel", types.SetLevelRequestParams),
        ("resources/subscribe", types.SubscribeRequestParams),
        ("resources/unsubscribe", types.UnsubscribeRequestParams),
    ]:
        server._lowlevel_server.add_request_handler(method, params, acknowledge)


def register_prompts(server):
    @server.prompt(description="Plain text.")
    def test_simple_prompt():
        return "A prompt."

    @server.prompt(description="Repeats its arguments.")
    def test_prompt_with_arguments(arg1: str, arg2: str):
        return f"{arg1} {arg2}"

    @server.prompt(description="Embeds a resource.")
    def test_prompt_with_embedded_resource(resourceUri: str):
        return [UserMessage(embedded(resourceUri))]

    @server.prompt(description="Shows an image.")
    def test_prompt_with_image():
        return [UserMessage(IMAGE)]

    @server.completion()
    async def complete(_ref, _argument, _context):
        return types.Completion(values=[])
