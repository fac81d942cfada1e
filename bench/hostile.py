"""The row on bodies that are made to be slow. The first line of the docstring is its title."""

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from harness import client, rpc
from harness.catalog import Json, entry, plugin_config, tool

from . import workload
from .load import cpu_seconds
from .report import Figure
from .rig import Rig
from .speed import Figures

BYTES = (4 << 20) - 1024
ROUNDS = 7


def _list_of(items: Json, **keywords: object) -> Json:
    return {"rows": {"type": "array", "items": items, **keywords}}


def _tagged(kind: str) -> Json:
    properties = {"kind": {"const": kind}, "id": {"type": "integer"}}
    return {"type": "object", "properties": properties, "required": ["kind"]}


_NODE = {"type": "object", "properties": {"rows": {"type": "array", "items": {"$ref": "#"}}}}
TOOLS = {
    "rows": workload.ROWS,
    "anything": _list_of({}),
    "numbers": _list_of({"type": "number", "minimum": 0, "maximum": 1e9}),
    "unique": _list_of({}, uniqueItems=True),
    "words": _list_of({"type": "string", "pattern": "^[a-z0-9-]+$", "maxLength": 64}),
    "address": _list_of({"type": "string", "pattern": "^.+@.{1,255}$"}),
    "dotted": _list_of({"type": "string", "pattern": r"^(?:(?!\.\.)[a-z.])+(?<!\.)$"}),
    "optional": _list_of({"anyOf": [{"properties": {"id": {}}}, {"type": "null"}]}),
    "union": _list_of({"oneOf": [_tagged(kind) for kind in "abcdefgh"]}),
    "tree": _list_of({"anyOf": [_NODE, {"type": "integer"}]}),
}


@dataclass
class Body:
    name: str
    tool: str
    frame: str
    """The arguments, with `@` for the parts."""
    part: Callable[[int], str]
    error_code: str | None = None
    in_envelope: bool = False

    def encode(self) -> bytes:
        parts: list[bytes] = []
        size = 0
        while (size := size + len(part := self.part(len(parts)).encode()) + 1) < BYTES:
            parts.append(part)
        filled = self.frame.encode().replace(b"@", b",".join(parts))
        if self.in_envelope:
            return rpc.encode(rpc.call(self.tool, {}))[:-1] + b"," + filled + b"}"
        return rpc.encode(rpc.call(self.tool, "@")).replace(b'"@"', filled)


def _scattered(number: int) -> int:
    return number * 2_654_435_761 % 1_048_573


def _address(number: int) -> str:
    return '"a' + "".join(random.Random(number).choices("a@", k=1000)) + '@a"'


_LIST = '{"rows":[@]}'
_INVALID = "SCHEMA_VIOLATION"
BODIES = [
    Body("two million zeros", "anything", _LIST, lambda _: "0"),
    Body("deep arrays", "anything", _LIST, lambda _: "[" * 58 + "]" * 58),
    Body("numbers with long exponents", "anything", _LIST, lambda _: "1e-300"),
    Body("small objects with an escaped key", "anything", _LIST, lambda _: r'{"\n":0}'),
    Body("fractions with bounds", "numbers", _LIST, lambda _: "0.1"),
    Body("digits with bounds", "numbers", _LIST, lambda _: "1"),
    Body("letters with a pattern", "words", _LIST, lambda _: '"a"'),
    Body("a new state of a pattern for each byte", "address", _LIST, _address, _INVALID),
    Body("letters with a look-around", "dotted", _LIST, lambda _: '"a"', _INVALID),
    Body("unique numbers", "unique", _LIST, lambda n: str(_scattered(n))),
    Body("equal numbers that must be unique", "unique", _LIST, lambda _: "0", _INVALID),
    Body("undeclared members", "rows", "{@}", lambda n: f'"{n:x}":0'),
    Body("undeclared members with escapes", "rows", "{@}", lambda n: rf'"\né{n:x}":0'),
    Body("members beside `params`", "rows", "@", lambda n: f'"é{n:x}":0', in_envelope=True),
    Body("an undeclared member in each row", "optional", _LIST, lambda _: '{"":0}'),
    Body("a union's last branch", "union", _LIST, lambda _: '{"kind":"h","":0}'),
    Body("a tree of empty nodes", "tree", '{"rows":[{"rows":[@]}],"":0}', lambda _: "{}"),
    Body("a fault at the end", "numbers", '{"rows":[@,""]}', lambda _: "1", _INVALID),
]


def hostile(rig: Rig) -> Figures:
    """4 MiB bodies that are made to be slow, against ordinary rows: Envoy's CPU time for each"""
    catalog = [entry(tool(name, properties)) for name, properties in TOOLS.items()]
    catalog.append(entry(tool("load_rows", workload.ROWS)))
    port = rig.listen(plugin_config(catalog), buffer=True).port

    def cost(name: str, call: bytes, error_code: str | None) -> float:
        before = cpu_seconds(rig.proxy)
        reply = client.post(port, call, path="/text")
        if rpc.error_code(reply.json) != error_code:
            raise RuntimeError(f"{name} got the wrong reply: {reply}")
        return (cpu_seconds(rig.proxy) - before) * 1000

    calls: list[tuple[str, bytes, str | None]] = [("ordinary", workload.large_call(BYTES), None)]
    calls += [(body.name, body.encode(), body.error_code) for body in BODIES]
    rounds = [[cost(*call) for call in calls] for _ in range(ROUNDS)]
    medians = [statistics.median(costs) for costs in zip(*rounds, strict=True)]
    for (name, *_), median in zip(calls, medians, strict=True):
        yield Figure(name, median, "ms", medians[0], 5)
