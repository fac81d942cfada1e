"""The worst input that the limits admit, and worse, on one worker under a memory cap."""

import contextlib
import json
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from filter.examples import CATALOG, INTEGER, STRING, outcomes, raw_arguments, record
from filter.gate import Gate
from harness import client, rpc
from harness.catalog import entry, plugin_config, tool
from harness.process import wait_until
from harness.upstream import JSON, SSE
from harness.xds import DynamicEnvoy

MIB = 1 << 20
MEMORY_CAP = 1024 * MIB
ROOM = 4 * MIB - 200
"""For arguments, in a request of the largest size."""
FRAME = len(raw_arguments(""))

BACKTRACKING = {"type": "string", "pattern": "^(a|a?)+\\1b(?=c)"}
EMAIL = {"type": "string", "pattern": r"^(?!\.)(?!.*\.\.)[\w.+-]*[\w+-]@([a-z0-9-]+\.)+[a-z]{2,}$"}
NODE = {"$ref": "#/$defs/node"}
BRANCHES = [record(child=NODE, **{name: INTEGER}) for name in ("a", "b")]
SCHEMAS = {
    "nested_plus": record(text={"type": "string", "pattern": "^(a+)+$"}),
    "backreference": record(text=BACKTRACKING),
    "backreferences": record(items={"type": "array", "items": {"anyOf": [BACKTRACKING, STRING]}}),
    "rescanning": record(text={"type": "string", "pattern": "^(?:(?=.*x).)*$"}),
    "counting": record(text={"type": "string", "pattern": "^.+@.{1,255}$"}),
    "looking_and_counting": record(text={"type": "string", "pattern": "^(?!x).+@.{1,255}$"}),
    "emails": record(items={"type": "array", "items": EMAIL}),
    "tree": {**NODE, "type": "object", "$defs": {"node": record(child=NODE, n=INTEGER)}},
    "branching": {**NODE, "type": "object", "$defs": {"node": {"allOf": BRANCHES}}},
    "alternatives": {**NODE, "type": "object", "$defs": {"node": {"anyOf": BRANCHES}}},
    "unique": record(items={"type": "array", "uniqueItems": True}),
    "texts": record(items={"type": "array", "items": STRING}),
}
TOOLS = [*CATALOG, *(entry(tool(name, inputSchema=schema)) for name, schema in SCHEMAS.items())]


@pytest.fixture(scope="module")
def capped(envoy_binary, shared_upstream):
    with DynamicEnvoy(envoy_binary) as proxy:
        proxy.gate = Gate(plugin_config(TOOLS), shared_upstream.port, buffer_bytes=5 * MIB)
        proxy.add(proxy.gate)
        # The cap is on growth, because V8 starts by mapping gigabytes that it never uses.
        process = psutil.Process(proxy.pid)
        process.rlimit(psutil.RLIMIT_DATA, [process.memory_info().data + MEMORY_CAP] * 2)
        yield proxy


@pytest.fixture
def gate(capped, upstream):
    upstream.on_request(lambda exchange: exchange.respond(rpc.result(rpc.text_result("done"))))
    yield capped.gate
    upstream.reset()
    assert capped.running, capped.log[-2000:]
    assert capped.gate.call("lookup").json == rpc.result(upstream.call_result)
    assert "Uncaught" not in capped.log, "the VM died"


def filling(item, size=ROOM):
    """Distinct items of one length, as many as fit."""
    return ",".join(item(number) for number in range(size // (len(item(0)) + 1)))


def nested(depth, opening="[", closing="]", core=""):
    return opening * depth + core + closing * depth


def members(number):
    return f'"{number:06x}":0'


def numbers(number):
    return str(1_000_000 + number)


# Three levels are the message, its params and its arguments; `labels` is the fourth.
BODIES = {
    "deepest": ("lookup", lambda: f'{{"labels":{{"a":{nested(60)}}}}}', None),
    "one deeper": ("lookup", lambda: f'{{"labels":{{"a":{nested(61)}}}}}', "MCP_INVALID_REQUEST"),
    "brackets only": ("lookup", lambda: "[" * ROOM, "MCP_INVALID_REQUEST"),
    "one byte wider": ("lookup", lambda: "{}".ljust(4 * MIB + 1 - FRAME), "REQUEST_TOO_LARGE"),
    "widest": ("lookup", lambda: "{}".ljust(4 * MIB - FRAME), None),
    "most values": ("lookup", lambda: f'{{"labels":{{"a":[{filling(lambda _: "0")}]}}}}', None),
    "most objects": ("lookup", lambda: f'{{"rows":[{filling(lambda _: "{}")}]}}', None),
    "most members": ("lookup", lambda: f'{{"labels":{{{filling(members)}}}}}', None),
    "last member a duplicate": (
        "lookup",
        lambda: f'{{"labels":{{{filling(members)},{members(0)}}}}}',
        "MCP_INVALID_REQUEST",
    ),
    "most to redact": ("lookup", lambda: f"{{{filling(members)}}}", None),
    "most to refuse": ("lookup_strict", lambda: f"{{{filling(members)}}}", "SCHEMA_VIOLATION"),
    "most to log": ("lookup_log", lambda: f"{{{filling(members)}}}", None),
    "most violations": (
        "texts",
        lambda: f'{{"items":[{filling(lambda _: "0")}]}}',
        "SCHEMA_VIOLATION",
    ),
    "most escapes": ("lookup", lambda: json.dumps({"q": "é" * (ROOM // 6)}), None),
    "longest key": ("lookup_strict", lambda: json.dumps({"k" * ROOM: 1}), "SCHEMA_VIOLATION"),
    "longest number": ("lookup", lambda: f'{{"q":1{"0" * ROOM}}}', "MCP_INVALID_REQUEST"),
    "longest fraction": ("lookup", lambda: f'{{"limit":0.{"3" * ROOM}}}', "SCHEMA_VIOLATION"),
    "largest exponent": ("lookup", lambda: '{"limit":1e999999999}', "MCP_INVALID_REQUEST"),
    "smallest exponent": ("lookup", lambda: '{"limit":1e-999999999}', "MCP_INVALID_REQUEST"),
    "nested quantifiers": (
        "nested_plus",
        lambda: json.dumps({"text": "a" * ROOM + "!"}),
        "SCHEMA_VIOLATION",
    ),
    "one automaton state for every byte": (
        "counting",
        lambda: json.dumps({"text": "".join(random.Random(0).choices("a@", k=ROOM))}),
        "SCHEMA_VIOLATION",
    ),
    "the same behind a look-ahead": (
        "looking_and_counting",
        lambda: json.dumps({"text": "".join(random.Random(0).choices("a@", k=ROOM)) + "@b"}),
        "SCHEMA_VIOLATION",
    ),
    "an address behind a look-ahead": ("looking_and_counting", lambda: '{"text":"a@b.c"}', None),
    "few automaton states": ("counting", lambda: json.dumps({"text": "a" * ROOM + "@b"}), None),
    "backtracking": ("backreference", lambda: json.dumps({"text": "a" * 5000}), "SCHEMA_VIOLATION"),
    "backtracking in every item": (
        "backreferences",
        lambda: json.dumps({"items": ["a" * 12] * (ROOM // 16)}),
        "SCHEMA_VIOLATION",
    ),
    "repeated look-ahead, short": ("rescanning", lambda: f'{{"text":"{"a" * 250}x"}}', None),
    "repeated look-ahead, long": (
        "rescanning",
        lambda: f'{{"text":"{"a" * 500_000}x"}}',
        "SCHEMA_VIOLATION",
    ),
    "ordinary look-ahead in every item": (
        "emails",
        lambda: json.dumps({"items": ["ada.lovelace@example.com"] * (ROOM // 28)}),
        None,
    ),
    "deepest recursion": ("tree", lambda: nested(61, '{"junk":1,"child":', "}", "{}"), None),
    "deepest branching": ("branching", lambda: nested(61, '{"child":', "}", "{}"), None),
    "deepest alternatives, padded to buy work": (
        "alternatives",
        lambda: nested(61, '{"child":', "}", " " * (ROOM - 1000) + "0"),
        "SCHEMA_VIOLATION",
    ),
    "unique numbers": ("unique", lambda: f'{{"items":[{filling(numbers)}]}}', None),
    "unique objects": (
        "unique",
        lambda: f'{{"items":[{filling(lambda n: f"{{{members(n)}}}")}]}}',
        None,
    ),
    "last item a duplicate": (
        "unique",
        lambda: f'{{"items":[{filling(numbers)},{numbers(0)}]}}',
        "SCHEMA_VIOLATION",
    ),
}
WITHOUT_A_READABLE_ID = {"one deeper", "brackets only", "one byte wider", "last member a duplicate"}


@pytest.mark.parametrize("body", BODIES)
def test_an_extreme_body_gets_a_short_and_clear_answer(gate, body):
    name, arguments, code = BODIES[body]
    response = gate.post(raw_arguments(arguments(), name))
    assert outcomes(response) == [(None if body in WITHOUT_A_READABLE_ID else 1, code)]
    assert len(response.body) < 4000


@pytest.mark.parametrize("label", [JSON, SSE], ids=["json", "sse"])
def test_the_densest_result_is_redacted(gate, upstream, label):
    content = f'{{"ok":true,"junk":[{"0," * (8 * MIB - 200)}0]}}'
    message = f'{{"jsonrpc":"2.0","id":1,"result":{{"content":[],"structuredContent":{content}}}}}'
    body = rpc.encode(message) if label == JSON else rpc.event(message)
    upstream.on_request(lambda exchange: exchange.stream([body], label))
    assert gate.call("balance").json["result"]["structuredContent"] == {"ok": True}


@pytest.mark.parametrize(("depth", "code"), [(62, None), (63, "RESPONSE_UNREADABLE")])
def test_a_result_passes_up_to_the_depth_limit(gate, upstream, depth, code):
    message = f'{{"jsonrpc":"2.0","id":1,"result":{{"content":{nested(depth)}}}}}'
    upstream.on_request(lambda exchange: exchange.respond(message))
    assert outcomes(gate.call("lookup")) == [(1, code)]


def doubling(keyword):
    steps = {f"d{n}": {keyword: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    return {**record(a={"$ref": "#/$defs/d0"}), "$defs": steps | {"d40": STRING}}


EXPLOSIVE = {
    "allOf": doubling("allOf"),
    "anyOf": doubling("anyOf"),
    "loop": {**NODE, "type": "object", "$defs": {"node": {"allOf": [NODE]}}},
    "huge pattern": record(a={"pattern": "((a{1000}){1000}){1000}"}),
}


@pytest.mark.parametrize("schema", EXPLOSIVE)
def test_a_schema_whose_cost_can_explode_is_refused_at_load(capped, gate, schema):
    logged = len(capped.log)
    plugin = plugin_config([entry(tool("explosive", inputSchema=EXPLOSIVE[schema]))])
    assert not capped.offer(Gate(plugin, gate.upstream))
    capped.wait_for(lambda: "explosive" in capped.log[logged:], "the tool was named")


@pytest.mark.parametrize(
    "name",
    [
        "content-type",
        "content-encoding",
        "accept-encoding",
        "mcp-session-id",
        "mcp-protocol-version",
        "mcp-method",
        "mcp-param-zone",
        "last-event-id",
        "traceparent",
        "x-other",
    ],
)
def test_headers_that_are_not_utf8_get_an_answer(gate, upstream, name):
    headers = {name: "\xff\xfe"}
    upstream.on_request(lambda e: e.respond(upstream.reply_to(e.json), 200, JSON | headers))
    for http2 in (False, True):
        response = gate.call("lookup", {}, headers, http2=http2)
        assert response.status in (200, 400, 415)
        assert response.json["jsonrpc"] == "2.0"


def test_a_header_name_that_is_not_utf8_never_reaches_the_sdk(gate, upstream):
    """The SDK would panic on it. Envoy turns it away first."""
    with socket.create_connection(("127.0.0.1", gate.port), 30) as connection:
        connection.sendall(b"GET /mcp HTTP/1.1\r\nhost: a\r\nx-\xff: 1\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    with pytest.raises(ConnectionError):
        gate.call("lookup", {}, {"x-\xff": "1"}, http2=True)
    assert not upstream.requests


def vanish(stream):
    stream.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stream.close()


def test_slow_clients_hold_nobody_up(gate):
    body = rpc.encode(rpc.call("lookup", {}))
    slow = [client.Stream(gate.port, http2=number % 2 == 0) for number in range(100)]
    for offset in range(0, len(body), 8):
        for stream in slow:
            stream.send(body[offset : offset + 8], end=offset + 8 >= len(body))
        assert gate.call("lookup").error_code is None
    assert {stream.error_code for stream in slow} == {None}


def test_a_client_that_stops_reading_slows_only_its_own_stream(capped, gate, upstream):
    paused = f"cluster.{gate.name}.upstream_flow_control_paused_reading_total"
    event = rpc.event(rpc.notification("notifications/message", data="x" * MIB))
    before, next_request = capped.stat(paused), upstream.by_hand()
    with ThreadPoolExecutor(1) as server, gate.begin(rpc.call("lookup", {})) as response:
        exchange = next_request()
        exchange.start()
        sent = server.submit(lambda: [exchange.send(event) for _ in range(60)])
        wait_until(lambda: capped.stat(paused) > before, "Envoy to stop reading from the server")
        upstream.reset()
        assert gate.call("lookup").error_code is None
        assert not sent.done()
        server.submit(exchange.finish)
        assert response.body == event * 60


def test_clients_that_vanish_give_their_bytes_back(gate, upstream):
    """Together they send more than the budget, in each direction."""
    large = rpc.encode(rpc.call("lookup", {"q": "x" * ROOM}))
    for _ in range(40):
        stream = client.Stream(gate.port)
        stream.send(large[:-1])
        gate.call("lookup")
        vanish(stream)
    next_request = upstream.by_hand()
    for _ in range(20):
        stream = gate.begin(rpc.call("lookup", {}))
        exchange = next_request()
        exchange.start()
        exchange.send(b"data: " + b"x" * 12 * MIB)
        vanish(stream)
    upstream.reset()
    wait_until(lambda: gate.post(large).error_code is None, "a large call to pass")


@pytest.mark.parametrize(
    ("label", "start", "filler"),
    [(SSE, b"data: ", b"x"), (SSE, b"", b"data: xxxxxx\n"), (JSON, b'{"a":"', b"x")],
    ids=["line", "lines", "json"],
)
def test_an_endless_message_becomes_an_error(gate, upstream, label, start, filler):
    next_request = upstream.by_hand()
    with gate.begin(rpc.call("lookup", {})) as response:
        exchange = next_request()
        exchange.start(label)
        with contextlib.suppress(ConnectionError):
            exchange.send(start)
            for _ in range(40):
                exchange.send(filler * (MIB // len(filler)))
        first = json.loads(next(response.chunks())) if label == JSON else next(response.messages())
        assert (first["id"], rpc.error_code(first)) == (1, "RESPONSE_TOO_LARGE")


@pytest.mark.parametrize("start", [b": ", b"id: ", b"other"])
def test_an_enormous_line_that_is_not_data_is_dropped(gate, upstream, start):
    answer = rpc.event(rpc.result(rpc.text_result("done")))
    upstream.on_request(lambda exchange: exchange.stream([start, b"x" * 40 * MIB, b"\n" + answer]))
    assert gate.call("lookup").body == answer


def test_a_flood_of_events_passes_in_bounded_memory(gate, upstream):
    flood = rpc.event(rpc.notification("notifications/progress", progress=1)) * 20_000
    upstream.on_request(lambda exchange: exchange.stream([flood] * 10))
    assert gate.call("lookup").body == flood * 10


def test_many_large_requests_at_once_are_served_or_told_to_wait(gate, upstream):
    body = rpc.encode(rpc.call("lookup", {"q": "x" * ROOM}))
    streams = [client.Stream(gate.port) for _ in range(100)]
    for stream in streams:
        stream.send(body[:-1])
    assert gate.call("lookup").error_code is None
    codes = set()
    for stream in streams:
        stream.send(body[-1:], end=True)
        codes.add(stream.error_code)
        upstream.requests.clear()
    assert codes == {None, "PROXY_BUSY"}


def test_many_large_results_at_once_are_served_or_become_errors(gate, upstream):
    event = rpc.event(rpc.result(rpc.text_result("x" * 15 * MIB)))
    next_request = upstream.by_hand()
    pairs = [(gate.begin(rpc.call("lookup", {})), next_request()) for _ in range(30)]
    for _, exchange in pairs:
        exchange.start()
        with contextlib.suppress(ConnectionError):
            exchange.send(event[:-1])
    upstream.reset()
    assert gate.call("lookup").error_code is None
    codes = set()
    with ThreadPoolExecutor(1) as reader:
        for response, exchange in pairs:
            outcome = reader.submit(lambda stream=response: rpc.error_code(next(stream.messages())))
            with contextlib.suppress(ConnectionError):
                exchange.send(event[-1:])
                exchange.finish()
            codes.add(outcome.result())
            response.close()
    assert codes == {None, "PROXY_BUSY"}
