"""Catalogs, hashed by CPython's json: the reference that the product must agree with."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

SERVER_URL = "http://tools.example/mcp"

_DEFINITION_MEMBERS = {
    "description": "description",
    "inputSchema": "input_schema",
    "outputSchema": "output_schema",
    **{name: name for name in ("title", "annotations", "icons", "execution", "_meta")},
}


def digest(value: object) -> str:
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=True)
    return "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()


def catalog_hash(catalog: Iterable[Json]) -> str:
    return digest(sorted(catalog, key=lambda entry: entry["tool_name"]))


def tool(name: str, properties: Json | None = None, **members: Any) -> Json:
    """A tool as a server lists it."""
    schema = {"type": "object", "properties": properties or {}}
    return {"name": name, "description": f"The {name} tool.", "inputSchema": schema, **members}


def entry(
    listed: Json,
    *,
    url: str = SERVER_URL,
    transport: str = "streamable-http",
    mode: str | None = None,
    **fields: Any,
) -> Json:
    """The entry that approves a listed tool. `fields` are further fields of the entry."""
    definition = {"description": ""} | {
        ours: listed[theirs] for theirs, ours in _DEFINITION_MEMBERS.items() if theirs in listed
    }
    return {
        "tool_name": listed["name"],
        "server": {"display_name": url, "transport": transport, "url": url},
        "approved_definition": definition,
        "definition_hash": digest(definition),
        "added_at": "2026-01-15T09:00:00Z",
        "approved_by": "security-team",
        **({"schema_validation_mode": mode} if mode else {}),
        **fields,
    }


def plugin_config(catalog: list[Json], **keys: Any) -> Json:
    return {"catalog": json.dumps(catalog), "catalog_hash": catalog_hash(catalog), **keys}
