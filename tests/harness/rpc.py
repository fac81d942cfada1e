"""JSON-RPC messages and server-sent events."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from .catalog import Json


def encode(message: object) -> bytes:
    """Bytes and text as they are; anything else as compact JSON."""
    if isinstance(message, bytes):
        return message
    if isinstance(message, str):
        return message.encode()
    return json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()


def request(method: str, params: Json | None = None, id: object = 1) -> Json:
    return {"jsonrpc": "2.0", "id": id, "method": method} | ({"params": params} if params else {})


def call(name: str, arguments: object, id: object = 1, **params: Any) -> Json:
    return request("tools/call", {"name": name, "arguments": arguments, **params}, id)


def notification(method: str, **params: Any) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def result(value: object, id: object = 1) -> Json:
    return {"jsonrpc": "2.0", "id": id, "result": value}


def text_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def structured_result(value: object) -> Json:
    return {**text_result(json.dumps(value)), "structuredContent": value}


def error_code(message: Json) -> str | None:
    """Toolgate's code in a refusal of either shape; None for any other message."""
    if "error" in message:
        code: str | None = (message["error"].get("data") or {}).get("error_code")
    else:
        code = message["result"].get("_meta", {}).get("toolgate/error_code")
    return code


def event(message: object, id: str | None = None) -> bytes:
    return (f"id: {id}\n".encode() if id else b"") + b"data: " + encode(message) + b"\n\n"


def read_events(chunks: Iterable[bytes]) -> Iterator[dict[str, str]]:
    """The fields of each event, read as the HTML standard says. A comment has the field ''."""
    fields: dict[str, str] = {}
    for number, line in enumerate(_lines(chunks)):
        text = line.decode(errors="replace").removeprefix("" if number else "\ufeff")
        if text:
            name, _, value = text.partition(":")
            value = value.removeprefix(" ")
            continued = name == "data" and name in fields
            fields[name] = f"{fields[name]}\n{value}" if continued else value
        elif fields:
            yield fields
            fields = {}


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    partial, after_cr = bytearray(), False
    for chunk in filter(None, chunks):
        *ended, rest = re.split(rb"\r\n|\r|\n", chunk.removeprefix(b"\n") if after_cr else chunk)
        after_cr = chunk.endswith(b"\r")
        for line in ended:
            yield bytes(partial + line)
            partial.clear()
        partial += rest
