"""Detectors, with the catalog alone."""

import json

import pytest

from filter.gate import TRAILERS
from harness import peers, rpc
from harness.catalog import entry, tool
from harness.session import open_session

CARD = "4111111111111111"
ESCAPED = "".join(f"\\u{ord(digit):04x}" for digit in CARD)
ANYTHING = {"type": "object"}
TOOLS = [
    tool("note", inputSchema=ANYTHING),
    tool(
        "pay",
        {
            "text": {"type": "string"},
            "digits": {"pattern": "^[0-9]+$"},
            "key": {"type": "string", "x-mcp-header": "Key"},
        },
    ),
    tool("count", outputSchema={"type": "object", "properties": {"n": {"type": "integer"}}}),
]
CATALOG = [entry(it) for it in TOOLS]


@pytest.fixture
def detecting(guard):
    def detecting(action, **keys):
        detectors = [{"builtin": "payment_card", "arguments": action, "results": action}]
        return guard(CATALOG, detectors=detectors, **keys)

    return detecting


def nested(value, depth=40):
    return value if depth == 0 else {"a": [nested(value, depth - 2)]}


HIDING_PLACES = [
    {"text": f"Pay with {CARD}."},
    {CARD: 1},
    {"n": int(CARD)},
    {"id": CARD, "requestState": 1},
    {"type": "image", "mimeType": "image/png", "data": CARD},
    nested(CARD),
    {"text": json.dumps({"inner": json.dumps({"card": f"no.\n{CARD}"})})},
]


def spellings(message):
    text = rpc.encode(message).decode()
    return {text, text.replace(f'"{CARD}"', f'"{ESCAPED}"').replace(f" {CARD}", f" {ESCAPED}")}


@pytest.mark.parametrize("arguments", HIDING_PLACES)
def test_a_match_in_arguments_is_refused_however_it_is_written(detecting, upstream, arguments):
    gate = detecting("refuse")
    for text in spellings(rpc.call("note", arguments)):
        for answer in gate.post_every_way(text):
            assert answer.error_code == "SENSITIVE_DATA" and CARD not in answer.body.decode()
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("value", HIDING_PLACES)
def test_a_match_is_masked_in_both_directions_however_it_is_written(detecting, upstream, value):
    gate = detecting("mask")
    masked = json.loads(
        json.dumps(value).replace(f": {CARD}", f': "{CARD}"').replace(CARD, "[payment_card]")
    )
    for text in spellings(rpc.result({"content": [], "structuredContent": value})):
        upstream.on_request(lambda it, text=text: it.respond(text))
        assert gate.call("note", value).json["result"]["structuredContent"] == masked
        assert upstream.calls()[-1]["arguments"] == masked


def test_a_match_is_found_wherever_a_stream_is_cut(detecting, upstream):
    gate = detecting("mask")
    message = rpc.encode(rpc.result(rpc.text_result(f"é {CARD}"))).replace(b"41", rb"\u00341", 1)
    for body, label in (rpc.event(message), "text/event-stream"), (message, "application/json"):
        start = body.index("é".encode())
        for cut in range(start, start + 28):
            parts = [body[:cut], body[cut:]]
            upstream.on_request(
                lambda it, parts=parts, label=label: it.stream(parts, {"content-type": label})
            )
            assert list(gate.call("note").messages()) == [
                rpc.result(rpc.text_result("é [payment_card]"))
            ]


def test_a_handle_passes_only_in_its_own_place(detecting, upstream):
    def result(card):
        meta = {"io.modelcontextprotocol/related-task": {"taskId": CARD}, "note": card}
        return rpc.result({"content": [], "id": card, "_meta": meta})

    upstream.on_request(lambda it: it.respond(result(CARD)))
    call = rpc.call("note", {"progressToken": CARD})
    call["params"]["_meta"] = {"progressToken": CARD}
    assert detecting("mask").post(call).json == result("[payment_card]")
    params = upstream.requests[-1].json["params"]
    assert params["_meta"] == {"progressToken": CARD}
    assert params["arguments"] == {"progressToken": "[payment_card]"}


def test_all_that_comes_back_is_searched_but_images_and_handles(detecting, upstream):
    gate = detecting("mask")

    def messages(card, uri):
        blocks = [
            {"type": "resource", "resource": {"uri": uri, "text": card}},
            {"type": "image", "mimeType": "image/png", "data": CARD},
        ]
        return [
            rpc.notification("notifications/message", level="info", data={"card": card}),
            rpc.request("elicitation/create", {"message": card}, id=CARD),
            rpc.result({"content": blocks, "requestState": CARD}),
        ]

    upstream.on_request(lambda it: it.stream(map(rpc.event, messages(CARD, f"card://{CARD}"))))
    assert list(gate.call("note").messages()) == messages("[payment_card]", "urn:toolgate:masked")

    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": CARD, "data": [CARD]}}
    for body, label in (
        (error, "application/json"),
        ({"detail": {"id": CARD}}, "application/json"),
        (f"<p>{CARD}</p>", "text/html"),
    ):
        upstream.on_request(
            lambda it, body=body, label=label: it.respond(body, 500, {"content-type": label})
        )
        answer = gate.post(rpc.request("resources/read", {"uri": "a://b"}))
        assert (answer.status, answer.body) == (
            500,
            rpc.encode(body).replace(CARD.encode(), b"[payment_card]"),
        )
        assert CARD not in detecting("refuse").call("note").body.decode()


def test_a_refused_result_says_that_the_call_ran(detecting, upstream):
    progress = rpc.notification("notifications/progress", progressToken=1, progress=1, message=CARD)
    events = [rpc.event(progress), rpc.event(rpc.result(rpc.text_result(CARD)))]
    upstream.on_request(lambda it: it.stream(events, trailers=TRAILERS))
    (answer,) = detecting("refuse").call("note").messages()
    assert rpc.error_code(answer) == "SENSITIVE_DATA" and answer["result"]["isError"]
    assert "the call ran" in answer["result"]["content"][0]["text"]


def test_a_mask_that_would_spoil_a_message_refuses_it(detecting, upstream):
    gate = detecting("mask")
    for answer in [
        gate.call("pay", {"digits": CARD}),
        gate.call("pay", {"key": CARD}, {"mcp-param-key": CARD}),
        gate.call("note", {CARD: 1, "5555555555554444": 2}),
        gate.post(rpc.request("resources/read", {"uri": f"card://{CARD}"})),
    ]:
        assert answer.error_code == "SENSITIVE_DATA"
    gate.assert_received_nothing(upstream)
    upstream.call_result = rpc.structured_result({"n": int(CARD)})
    answer = gate.call("count")
    assert answer.error_code == "SENSITIVE_DATA" and b"the call ran" in answer.body


def test_what_is_removed_noted_or_only_advised_on_passes(detecting, upstream, proxy):
    assert detecting("refuse").call("pay", {"text": "a", "junk": CARD}).error_code is None
    upstream.call_result = rpc.text_result(CARD)
    for gate, outcome in (
        (detecting("note"), "note"),
        (detecting("mask", enforcement="advisory"), "would_be_mask"),
    ):
        counter = f"wasmcustom.toolgate.detections.outcome.{outcome}.detector.payment_card"
        before = proxy.stat(counter)
        assert gate.call("note", {"a": CARD}).json["result"] == upstream.call_result
        assert upstream.calls()[-1]["arguments"] == {"a": CARD}
        assert proxy.stat(counter) == before + 2


@pytest.fixture(scope="module")
def desk():
    with peers.Desk() as desk, open_session(desk.port) as session:
        listed = session.ask(rpc.request("tools/list"))["result"]["tools"]
        desk.catalog = [entry(it, url=desk.url) for it in listed]
        yield desk


@pytest.mark.parametrize("name", peers.CLIENTS)
def test_an_official_client_takes_a_masked_result_or_an_error(guard, desk, name):
    detectors = [{"builtin": kind, "results": "mask"} for kind in ("payment_card", "email")]
    gate = guard(desk.catalog, port=desk.port, detectors=detectors)
    steps = [
        peers.LIST,
        peers.call("read_ticket", {"number": 3}),
        peers.call("find_customer", {"name": "ada"}),
    ]
    _, ticket, contact = peers.run_client(name, gate.url, steps)
    assert "[payment_card]" in ticket["result"]["structuredContent"]["text"]
    # Its schema gives the address a format, which a mask does not have.
    assert rpc.error_code(contact) == "SENSITIVE_DATA" and "ada@" not in json.dumps(contact)
