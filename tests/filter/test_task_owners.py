"""A task belongs to the caller who started it."""

import uuid

import pytest

from filter.examples import (
    ADA,
    BOB,
    HEADER_IDENTITY,
    LEAKY,
    LIST,
    MODERN_META,
    assert_redacted,
    assert_refused,
    modern_headers,
    session,
)
from harness import client, peers, rpc
from harness.catalog import entry
from harness.session import open_session

EXTENSIONS = {"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
META = MODERN_META | {"io.modelcontextprotocol/clientCapabilities": EXTENSIONS}


def assert_unknown_task(response):
    assert_refused(response, "RESPONSE_UNMATCHED")
    assert response.json["error"]["code"] == -32602


def test_on_a_server_of_2026_only_the_owner_reaches_a_task(guard, fixtures_server):
    gate = guard(fixtures_server.catalog, port=fixtures_server.port, identity=HEADER_IDENTITY)
    call = rpc.call("confirm_delete", {"filename": "a"}, _meta=META)
    handle = gate.post(call, ADA | modern_headers("tools/call", "confirm_delete")).json["result"]

    def send(caller, method, **params):
        message = rpc.request(method, {"taskId": handle["taskId"], "_meta": META, **params})
        return gate.post(message, caller | modern_headers(method, handle["taskId"]))

    confirmed = {"confirm": {"action": "accept", "content": {"confirm": True}}}
    assert_unknown_task(send(BOB, "tasks/get"))
    assert_unknown_task(send(BOB, "tasks/update", inputResponses=confirmed))
    assert_unknown_task(send(BOB, "tasks/cancel"))
    assert send(ADA, "tasks/get").json["result"]["status"] == "input_required"
    send(ADA, "tasks/update", inputResponses=confirmed)
    assert send(ADA, "tasks/get").json["result"]["result"] == rpc.text_result("Deleted.")


@pytest.fixture(scope="session")
def everything():
    with peers.Everything() as server:
        with open_session(server.port) as direct:
            listed = direct.ask(LIST)["result"]["tools"]
        server.catalog = [entry(each, url=server.url) for each in listed]
        yield server


def test_on_a_server_of_2025_callers_who_share_a_session_keep_their_tasks(guard, everything):
    gate = guard(everything.catalog, port=everything.port, identity=HEADER_IDENTITY)
    with open_session(gate.port, headers=ADA) as shared:

        def send(caller, method, **params):
            return client.post(gate.port, rpc.request(method, params), shared.headers | caller)

        def start(caller):
            call = {"name": "simulate-research-query", "arguments": {"topic": "a"}, "task": {}}
            return send(caller, "tools/call", **call).json["result"]["task"]["taskId"]

        def listed(caller):
            return [task["taskId"] for task in send(caller, "tasks/list").json["result"]["tasks"]]

        adas, bobs = start(ADA), start(BOB)
        assert (listed(ADA), listed(BOB)) == ([adas], [bobs])
        for method in ("tasks/get", "tasks/cancel", "tasks/result"):
            assert_unknown_task(send(BOB, method, taskId=adas))
        state = send(ADA, "tasks/get", taskId=adas).json["result"]
        assert state["status"] in ("working", "completed")


@pytest.fixture
def gate(guard):
    return guard(identity=HEADER_IDENTITY)


def start_task(gate, upstream, caller):
    state = {"taskId": str(uuid.uuid4()), "status": "working"}
    upstream.on_request(lambda exchange: exchange.answer({"task": state}))
    response = gate.post(rpc.call("lookup", {}, task={}), caller | session())
    assert response.json == rpc.result({"task": state})
    upstream.reset()
    return state


def naming(method, task_id):
    if method.startswith("tasks/"):
        return rpc.request(method, {"taskId": task_id})
    meta = {"io.modelcontextprotocol/related-task": {"taskId": task_id}}
    return (
        rpc.call("lookup", {}, _meta=meta)
        if method == "tools/call"
        else rpc.request(method, {"_meta": meta})
    )


@pytest.mark.parametrize(
    "method", ["tasks/get", "tasks/cancel", "tasks/update", "tasks/result", "tools/call", "ping"]
)
def test_a_request_that_names_anothers_task_never_reaches_the_server(gate, upstream, method):
    message = naming(method, start_task(gate, upstream, ADA)["taskId"])
    assert_unknown_task(gate.post(message, BOB))
    assert_unknown_task(gate.post(naming(method, "never started"), ADA))
    gate.assert_received_nothing(upstream)
    assert gate.post(message, ADA).json == upstream.reply_to(message)


def test_another_proxy_does_not_know_the_owner(gate, other_guard, upstream):
    message = naming("tasks/cancel", start_task(gate, upstream, ADA)["taskId"])
    other = other_guard(identity=HEADER_IDENTITY)
    assert_unknown_task(other.post(message, ADA))
    other.assert_received_nothing(upstream)


def test_without_identity_the_server_answers_for_an_unknown_task(guard, upstream):
    state = {"taskId": "started elsewhere", "status": "working"}
    upstream.on_request(lambda exchange: exchange.answer(state))
    assert guard().post(naming("tasks/get", state["taskId"])).json == rpc.result(state)


def test_a_list_of_tasks_has_only_the_callers_and_keeps_its_cursor(gate, upstream):
    adas, bobs = start_task(gate, upstream, ADA), start_task(gate, upstream, BOB)
    page = {"tasks": [adas, {"taskId": "nobody's"}, bobs, {"status": "working"}], "nextCursor": "2"}
    upstream.on_request(lambda exchange: exchange.answer(page))
    for caller, tasks in [(ADA, [adas]), (BOB, [bobs]), ({"x-caller": "eve"}, [])]:
        response = gate.post(rpc.request("tasks/list"), caller)
        assert response.json == rpc.result(page | {"tasks": tasks})


@pytest.mark.parametrize("method", ["notifications/tasks", "notifications/tasks/status"])
def test_notifications_of_anothers_task_are_dropped(gate, upstream, method):
    adas, bobs = (rpc.notification(method, **start_task(gate, upstream, c)) for c in (ADA, BOB))
    upstream.on_request(lambda exchange: exchange.stream([rpc.event(adas), rpc.event(bobs)]))
    assert list(gate.get(headers=ADA).messages()) == [adas]
    assert list(gate.get(headers=BOB).messages()) == [bobs]


def test_a_status_that_comes_before_the_handle_passes_only_on_the_calls_own_stream(gate, upstream):
    """On the session's stream it may be Bob's task, though Ada awaits one too."""
    shared, next_request = session(), upstream.by_hand()
    state = {"taskId": str(uuid.uuid4()), "status": "working"}
    status = rpc.notification("notifications/tasks/status", **state)
    note = rpc.notification("notifications/message", data="hi")
    response = gate.begin(rpc.call("lookup", {}, task={}), ADA | shared)
    call = next_request()
    for caller in (ADA, BOB):
        listening = gate.get(headers=caller | shared)
        next_request().stream([rpc.event(status), rpc.event(note)])
        assert list(listening.messages()) == [note]
    call.stream([rpc.event(status), rpc.event(rpc.result({"task": state}, call.json["id"]))])
    assert list(response.messages()) == [status, rpc.result({"task": state})]


def test_a_numbered_task_belongs_to_its_session(gate, upstream):
    """Bob's own task 1 must not vouch for Ada's, nor a caller's task for one in another session."""
    adas, bobs = session(), session()
    upstream.on_request(lambda exchange: exchange.answer({"task": {"taskId": "1"}}))
    gate.post(rpc.call("balance", {}, task={}), ADA | adas)
    gate.post(rpc.call("lookup", {}, task={}), BOB | bobs)
    upstream.on_request(lambda exchange: exchange.answer(LEAKY))
    fetch = naming("tasks/result", "1")
    assert_unknown_task(gate.post(fetch, BOB | adas))
    assert_unknown_task(gate.post(fetch, ADA | bobs))
    assert_redacted(gate.post(fetch, ADA | adas).json["result"])
    assert gate.post(fetch, BOB | bobs).json == rpc.result(LEAKY)
