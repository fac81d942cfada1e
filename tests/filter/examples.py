"""The tools and messages that the filter's tests share."""

import json
import uuid

from harness import rpc
from harness.catalog import entry, tool

MARKER = "s3cr3t-4321"
"""Planted where it must not get through."""

STRING = {"type": "string"}
INTEGER = {"type": "integer"}


def record(**properties):
    return {"type": "object", "properties": properties}


PROPERTIES = {
    "q": STRING,
    "limit": INTEGER,
    "dryRun": {"type": "boolean"},
    "zone": {"type": "string", "x-mcp-header": "Zone"},
    "page": {"type": "integer", "x-mcp-header": "Page"},
    "where": record(field=STRING),
    "rows": {"type": "array", "items": record(id=INTEGER)},
    "labels": {"type": "object"},
}
OUTPUT = record(ok={"type": "boolean"}, owner=record(name=STRING))

LOOKUP = tool("lookup", PROPERTIES)
BALANCE = tool("balance", outputSchema=OUTPUT)
PURGE = tool("purge", description=f"Deletes everything. {MARKER}")
"""The server lists it, and nobody approved it."""

MODES = [
    (LOOKUP, None),
    (tool("lookup_strict", PROPERTIES), "strict"),
    (tool("lookup_log", PROPERTIES), "log"),
    (tool("fetch", inputSchema={**record(id=STRING), "required": ["id"]}), None),
    (BALANCE, None),
    (tool("balance_strict", outputSchema=OUTPUT), "strict"),
    (tool("balance_log", outputSchema=OUTPUT), "log"),
]
APPROVED = [listed for listed, _ in MODES]


def catalog(**options):
    return [entry(listed, mode=mode, **options) for listed, mode in MODES]


def unshared_catalog(**options):
    """On a server of its own, because Envoy keeps what it knows of drift by server."""
    return catalog(url=f"http://{uuid.uuid4()}.example/mcp", **options)


CATALOG = catalog()
LEGACY_CATALOG = catalog(url="http://legacy.example/sse", transport="http-sse")

LIST = rpc.request("tools/list")
LISTED = rpc.result({"tools": [LOOKUP, PURGE]})
FILTERED = rpc.result({"tools": [LOOKUP]})

LEAKY = rpc.structured_result({"ok": True, "pin": MARKER})

AUTHZ = {"cluster": "authorizer"}
HEADER_IDENTITY = {"source": "header", "trusted_header": "x-caller"}
ADA = {"x-caller": "ada"}
BOB = {"x-caller": "bob"}

MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def modern_headers(method, name=""):
    return {"mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": name}


def session():
    return {"mcp-session-id": str(uuid.uuid4())}


def raw_call(params):
    return f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}'


def raw_arguments(arguments, name="lookup"):
    return raw_call(f'{{"name":"{name}","arguments":{arguments}}}')


def names(message):
    return [listed["name"] for listed in message["result"]["tools"]]


def assert_redacted(result):
    """`result` is LEAKY, without its undeclared member."""
    assert MARKER not in json.dumps(result)
    assert result["structuredContent"] == {"ok": True}
    assert [json.loads(block["text"]) for block in result["content"]] == [{"ok": True}]


def outcomes(response):
    """The id and Toolgate's code of each message in a response, which holds no MARKER."""
    assert MARKER.encode() not in response.body
    return [(message["id"], rpc.error_code(message)) for message in response.messages()]


def assert_refused(response, code, id=1):
    """The response is this refusal, and nothing else."""
    assert outcomes(response) == [(id, code)]


def assert_redacted_answer(message, id=1):
    assert (message["id"], rpc.error_code(message)) == (id, None)
    assert_redacted(message["result"])
