"""Catalogs, policies, calls and results of the sizes that the rows need."""

import json
import random

from harness import rpc
from harness.catalog import Json, entry, tool

_WORDS = (
    "account branch comment customer invoice issue label message order owner page project "
    "query record report repository review status team ticket"
)
_STRING: Json = {"type": "string"}

SEARCH: Json = {
    "query": {"type": "string", "maxLength": 256},
    "owner": {"type": "string", "pattern": "^[a-z0-9-]+$"},
    "state": {"type": "string", "enum": ["open", "closed", "all"]},
    "limit": {"type": "integer", "minimum": 1, "maximum": 100},
    "labels": {"type": "array", "items": _STRING},
}
ROW: Json = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "name": _STRING, "active": {"type": "boolean"}},
    "required": ["id", "name"],
}
ROWS: Json = {"rows": {"type": "array", "items": ROW}}


def catalog(size: int = 200) -> list[Json]:
    """The three tools that are called, among others of about 1 KB each, no two alike."""
    called = [
        tool("search", SEARCH),
        tool("load_rows", ROWS),
        tool("read_rows", SEARCH, outputSchema={"type": "object", "properties": ROWS}),
    ]
    others = [_other_tool(number) for number in range(size - len(called))]
    return [entry(each, sensitivity_level="internal") for each in called + others]


def _other_tool(number: int) -> Json:
    chance = random.Random(number)

    def sentence(length: int) -> str:
        return " ".join(chance.choices(_WORDS.split(), k=length)).capitalize() + "."

    kinds = [_STRING, _STRING, _STRING, SEARCH["state"], SEARCH["limit"], SEARCH["labels"], ROW]
    names = chance.sample(_WORDS.split(), chance.randint(2, 8))
    properties = {name: chance.choice(kinds) | {"description": sentence(8)} for name in names}
    schema = {"type": "object", "properties": properties | {"limit": SEARCH["limit"]}}
    return tool(f"tool_{number}", description=sentence(20), inputSchema=schema)


def policies(count: int = 12) -> str:
    """Six that apply to the timed call, and the rest spread over the catalog's other tools."""
    anything = "(principal, action, resource)"
    search = '(principal, action == Action::"search", resource)'
    rules = [
        f"permit {anything};",
        f"forbid {anything} when {{ context.requires_baa }};",
        f"forbid {anything} when {{ context.session_sensitivity_rank >= 3 }};",
        f"forbid {anything} when {{ resource.catalog_exception }};",
        f"forbid {search} when {{ context.arguments has limit && context.arguments.limit > 50 }};",
        f'forbid {search} when {{ context.arguments has owner && context.arguments.owner == "" }};',
    ]
    others = len(catalog()) - 3
    rules += [
        f'forbid (principal, action == Action::"tool_{number % others}", resource) '
        f"when {{ context.arguments has limit && context.arguments.limit > {number} }};"
        for number in range(count - len(rules))
    ]
    return "\n".join(f'@id("rule-{number}") {rule}' for number, rule in enumerate(rules))


def small_call(name: str = "search") -> bytes:
    """200 bytes."""
    arguments = {
        "query": "timeouts in the payment service",
        "owner": "platform",
        "state": "open",
        "limit": 20,
        "labels": ["bug", "p1"],
    }
    return rpc.encode(rpc.call(name, arguments))


def _rows(size: int) -> list[Json]:
    def row(number: int) -> Json:
        return {"id": 100_000 + number, "name": f"item-{number:06}", "active": True}

    return [row(number) for number in range(size // (len(rpc.encode(row(0))) + 1))]


def large_call(size: int, *, undeclared: bool = False) -> bytes:
    """With `undeclared`, every tenth row has a member to remove."""
    rows = _rows(size)
    if undeclared:
        for row in rows[::10]:
            row["note"] = row.pop("active")
    return rpc.encode(rpc.call("load_rows", {"rows": rows}))


def text_result(size: int = 1000) -> bytes:
    return rpc.encode(rpc.result(rpc.text_result((_WORDS * (size // 100))[: size - 50])))


def structured_result(size: int) -> bytes:
    """About `size` bytes, of which half are the text copy."""
    value = {"rows": _rows(size // 2)}
    text = json.dumps(value, separators=(",", ":"))
    return rpc.encode(rpc.result(rpc.text_result(text) | {"structuredContent": value}))


def progress(number: int) -> bytes:
    return rpc.event(rpc.notification("notifications/progress", progressToken=1, progress=number))


def stream(events: int) -> bytes:
    return b"".join(progress(number) for number in range(events)) + rpc.event(text_result())
