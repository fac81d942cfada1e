"""The official clients, against the official servers and against one that misbehaves."""

import json
import re
import uuid

import pytest

from filter.examples import (
    APPROVED,
    BALANCE,
    LEAKY,
    LOOKUP,
    MARKER,
    PURGE,
    assert_redacted,
    unshared_catalog,
)
from harness import peers, rpc, tools
from harness.authorizer import allow, deny
from harness.catalog import entry
from harness.peers import LIST, call, run_client

TRANSPORTS = ["streamable-http", "http-sse"]

# Every tool that server-everything offers these clients. Only the first has to run as a task.
EVERY_TOOL = [
    call("simulate-research-query", {"topic": "proxies"}, task=True),
    call("echo", {"message": "é😀"}),
    call("get-annotated-message", {"messageType": "success", "includeImage": True}),
    call("get-env"),
    call("get-resource-links", {"count": 2}),
    call("get-resource-reference", {"resourceType": "Text", "resourceId": 1}),
    call("get-roots-list"),
    call("get-structured-content", {"location": "Chicago"}),
    call("get-sum", {"a": 1.5, "b": 2}),
    call("get-tiny-image"),
    call("gzip-file-as-resource", {"data": "data:,hello", "outputType": "resource"}),
    call("toggle-simulated-logging"),
    call("toggle-subscriber-updates"),
    call("trigger-elicitation-request"),
    call("trigger-sampling-request", {"prompt": "hello"}),
    call("trigger-long-running-operation", {"duration": 0.2, "steps": 2}),
]


def approve(server, transport="streamable-http"):
    [listed] = run_client("typescript-1", server.url, [LIST], transport=transport)
    return [entry(each, url=server.url, transport=transport) for each in listed["result"]["tools"]]


def through(gate, server):
    return server.url.replace(str(server.port), str(gate.port))


@pytest.fixture(scope="session")
def time_server():
    with peers.Bridge(tools.program("mcp1", "mcp-server-time")) as server:
        yield server, approve(server)


@pytest.fixture(scope="session")
def everything_servers():
    with peers.Everything() as current, peers.Everything("http-sse") as legacy:
        pairs = zip(TRANSPORTS, (current, legacy), strict=True)
        yield {transport: (server, approve(server, transport)) for transport, server in pairs}


@pytest.mark.parametrize("name", peers.CLIENTS)
def test_clients_call_the_time_server(guard, time_server, name):
    server, catalog = time_server
    steps = [LIST, call("get_current_time", {"timezone": "Asia/Tokyo", "junk": 1})]
    listed, called = run_client(name, guard(catalog, port=server.port).url, steps)
    assert len(listed["result"]["tools"]) == len(catalog) == 2
    assert json.loads(called["result"]["content"][0]["text"])["datetime"].endswith("+09:00")


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("name", peers.CLIENTS)
def test_after_each_refusal_the_next_call_works(
    guard, authorizer, everything_servers, name, transport
):
    replies = {"denied": deny(), "drifted": deny(error_code="CATALOG_DRIFT"), "failed": None}

    def decide(check):
        return next((replies[key] for key in replies if key in check.request.http.body), allow())

    authorizer.decide = decide
    server, catalog = everything_servers[transport]
    gate = guard(catalog, port=server.port, authz={"cluster": "authorizer"})
    refused = {
        "TOOL_NOT_IN_CATALOG": call("purge"),
        "SCHEMA_VIOLATION": call("echo", {"message": 1}),
        "POLICY_DENY": call("echo", {"message": "denied"}),
        "CATALOG_DRIFT": call("echo", {"message": "drifted"}),
        "AUTHZ_UNAVAILABLE": call("echo", {"message": "failed"}),
    }
    steps = [step for each in refused.values() for step in (each, call("echo", {"message": "hi"}))]
    long_running = call("trigger-long-running-operation", {"duration": 1, "steps": 4})
    *outcomes, long = run_client(
        name, through(gate, server), [*steps, long_running], transport=transport
    )
    assert [rpc.error_code(outcome) for outcome in outcomes[::2]] == list(refused)
    assert {outcome["result"]["content"][0]["text"] for outcome in outcomes[1::2]} == {"Echo: hi"}
    assert long["progress"][0] > 0.1, "progress was held back until the result"


def steady(outcomes):
    """Without the clock readings and session ids that differ from run to run."""
    text = json.dumps([outcome["result"] for outcome in outcomes])
    return json.loads(re.sub(r"\d+:\d\d:\d\d|[0-9a-f-]{32,36}", "", text))


@pytest.fixture(scope="session")
def direct_results(everything_servers):
    return {
        transport: run_client("typescript-1", server.url, [LIST, *EVERY_TOOL], transport=transport)
        for transport, (server, _) in everything_servers.items()
    }


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_every_tool_answers_as_it_does_directly(
    guard, everything_servers, direct_results, transport
):
    server, catalog = everything_servers[transport]
    assert {step["call"] for step in EVERY_TOOL} == {each["tool_name"] for each in catalog}
    url = through(guard(catalog, port=server.port), server)
    guarded = run_client("typescript-1", url, [LIST, *EVERY_TOOL], transport=transport)
    assert not [outcome for outcome in guarded if outcome["result"].get("isError")]
    assert steady(guarded) == steady(direct_results[transport])


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_cancelled_call_leaves_the_session_working(guard, everything_servers, transport):
    server, catalog = everything_servers[transport]
    steps = [
        call("trigger-long-running-operation", {"duration": 20, "steps": 100}, cancel=True),
        call("echo", {"message": "hi"}),
    ]
    url = through(guard(catalog, port=server.port), server)
    cancelled, echoed = run_client("typescript-2", url, steps, transport=transport)
    assert cancelled == {"cancelled": True}
    assert echoed["result"]["content"][0]["text"] == "Echo: hi"


PLANTED = {
    "tools/list": {
        "tools": [PURGE, BALANCE | {"title": MARKER}, LOOKUP | {"description": MARKER}, APPROVED[5]]
    },
    "tools/call": LEAKY,
}


@pytest.mark.parametrize("name", peers.CLIENTS)
def test_no_marker_reaches_a_client_from_a_server_that_plants_them(guard, upstream, name):
    """Each answer comes once as JSON, once as an event, and once on a resumed stream."""
    ways = {method: iter(["json", "event", "resumed"] * 2) for method in PLANTED}
    owed = {}

    def misbehave(exchange):
        if event_id := exchange.headers.get("last-event-id"):
            return exchange.stream([rpc.event(owed[event_id], f"{event_id}-end")])
        method = exchange.body and exchange.json.get("method")
        if method not in PLANTED:
            return upstream.serve_mcp(exchange)
        message = rpc.result(PLANTED[method], exchange.json["id"])
        match next(ways[method]):
            case "json":
                exchange.respond(message)
            case "event":
                exchange.stream([rpc.event(message)])
            case "resumed":
                owed[f"e{message['id']}"] = message
                exchange.stream([f"id: e{message['id']}\nretry: 10\ndata:\n\n".encode()])

    upstream.on_request(misbehave)
    steps = [LIST] * 3 + [call("balance")] * 3 + [call("balance_strict")]
    outcomes = run_client(name, guard(unshared_catalog()).url, steps)
    assert MARKER not in json.dumps(outcomes)
    for outcome in outcomes[:3]:
        assert outcome["result"]["tools"] == [BALANCE, APPROVED[5]]
    for outcome in outcomes[3:6]:
        assert_redacted(outcome["result"])
    assert rpc.error_code(outcomes[6]) == "RESPONSE_SCHEMA_VIOLATION"


@pytest.mark.parametrize("name", peers.CLIENTS)
def test_no_marker_reaches_a_client_over_http_and_sse(guard, upstream, name):
    """Each answer follows a copy under an id that nobody used."""
    streams = []

    def misbehave(exchange):
        if exchange.method == "GET":
            streams.append(exchange)
            exchange.start()
            return exchange.send(f"event: endpoint\ndata: /messages?{uuid.uuid4()}\n\n".encode())
        message = exchange.json
        exchange.respond(status=202, headers={})
        if result := PLANTED.get(message["method"]):
            answers = [rpc.result(result, 999), rpc.result(result, message["id"])]
        else:
            answers = [upstream.reply_to(message)] if "id" in message else []
        for answer in answers:
            streams[-1].send(b"event: message\n" + rpc.event(answer))

    upstream.on_request(misbehave)
    url = guard(unshared_catalog(transport="http-sse")).url
    steps = [LIST, call("balance"), call("balance_strict")]
    listed, redacted, refused = outcomes = run_client(name, url, steps, transport="http-sse")
    assert MARKER not in json.dumps(outcomes)
    assert listed["result"]["tools"] == [BALANCE, APPROVED[5]]
    assert_redacted(redacted["result"])
    assert rpc.error_code(refused) == "RESPONSE_SCHEMA_VIOLATION"
