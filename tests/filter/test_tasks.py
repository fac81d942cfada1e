"""A result that comes through a task is checked as its tool's."""

import uuid

import pytest

from filter.examples import (
    LEAKY,
    LISTED,
    MARKER,
    MODERN_META,
    assert_redacted,
    assert_refused,
    modern_headers,
    outcomes,
    session,
)
from harness import rpc

EXTENSIONS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
META = MODERN_META | {"io.modelcontextprotocol/clientCapabilities": EXTENSIONS}


class Task:
    """One task, with the server's side scripted."""

    def __init__(self, gate, upstream):
        self.gate, self.upstream = gate, upstream
        self.id = str(uuid.uuid4())
        self.state = {"taskId": self.id, "status": "working"}
        self.session = session()

    def exchange(self, message, headers, result):
        self.upstream.on_request(lambda exchange: exchange.answer(result))
        return self.gate.post(message, headers)


class CoreTask(Task):
    """2025-11-25: the client asks for a task, and fetches the result."""

    @property
    def handle(self):
        return {"task": self.state}

    def create(self, name):
        return self.exchange(rpc.call(name, {}, task={}), self.session, self.handle)

    def collect(self):
        response = self.exchange(
            rpc.request("tasks/result", {"taskId": self.id}, 2), self.session, LEAKY
        )
        return response, response.json.get("result")


class PolledTask(Task):
    """2026-07-28: the server makes a task, and the result is inside its state."""

    @property
    def handle(self):
        return {"resultType": "task", **self.state}

    def create(self, name):
        return self.exchange(
            rpc.call(name, {}, _meta=META), modern_headers("tools/call", name), self.handle
        )

    def finished(self):
        return self.state | {"status": "completed", "result": LEAKY}

    def collect(self):
        message = rpc.request("tasks/get", {"taskId": self.id, "_meta": META}, 2)
        response = self.exchange(message, modern_headers("tasks/get", self.id), self.finished())
        return response, response.json.get("result", {}).get("result")


class AnnouncedTask(PolledTask):
    """2026-07-28: the state arrives in a notification."""

    def collect(self):
        event = rpc.event(rpc.notification("notifications/tasks", **self.finished()))
        self.upstream.on_request(lambda exchange: exchange.stream([event]))
        response = self.gate.post(rpc.request("subscriptions/listen", {"_meta": META}, 2))
        states = [message.get("params", {}) for message in response.messages()]
        return response, states[0].get("result") if states else None


@pytest.fixture(params=[CoreTask, PolledTask, AnnouncedTask])
def task(request, gate, upstream):
    return request.param(gate, upstream)


def test_a_task_of_a_tool_without_an_output_schema_passes(task):
    assert task.create("lookup").json == rpc.result(task.handle)
    assert task.collect()[1] == LEAKY


def test_a_tasks_result_is_held_to_its_tools_schema(task):
    assert task.create("balance").json == rpc.result(task.handle)
    assert_redacted(task.collect()[1])


def test_a_tasks_result_that_violates_the_schema_becomes_an_error_result(task):
    assert task.create("balance_strict").json == rpc.result(task.handle)
    response, result = task.collect()
    assert MARKER.encode() not in response.body
    assert response.json.get("id") == (None if isinstance(task, AnnouncedTask) else 2)
    assert rpc.error_code({"result": result}) == "RESPONSE_SCHEMA_VIOLATION"


def test_the_result_of_an_unknown_task_is_withheld(task):
    assert_refused(task.collect()[0], "RESPONSE_UNMATCHED", id=2)


def test_a_task_handle_carries_no_unchecked_result(gate, upstream):
    task = PolledTask(gate, upstream)
    task.state = task.finished() | LEAKY
    assert_refused(task.create("balance"), "RESPONSE_UNMATCHED")


def test_a_list_cannot_be_turned_into_a_task(gate, upstream):
    task = CoreTask(gate, upstream)
    listed = task.exchange(rpc.request("tools/list", {"task": {}}), task.session, task.handle)
    assert_refused(listed, "RESPONSE_UNREADABLE")
    fetch = rpc.request("tasks/result", {"taskId": task.id}, 2)
    assert_refused(task.exchange(fetch, task.session, LISTED["result"]), "RESPONSE_UNMATCHED", id=2)


def update(task, response):
    params = {"taskId": task.id, "inputResponses": {"a": response}, "_meta": META}
    return rpc.request("tasks/update", params, 2)


@pytest.mark.parametrize(
    ("name", "received"),
    [
        ("lookup", [{"action": "accept"}]),
        ("lookup_strict", []),
        ("lookup_log", [{"action": "accept", "extra": MARKER}]),
    ],
)
def test_unknown_members_of_an_update_follow_the_tools_mode(gate, upstream, name, received):
    task = PolledTask(gate, upstream)
    assert task.create(name).json == rpc.result(task.handle)
    message = update(task, {"action": "accept", "extra": MARKER})
    response = task.exchange(message, modern_headers("tasks/update", task.id), {})
    assert outcomes(response) == [(2, None if received else "SCHEMA_VIOLATION")]
    assert upstream.bodies()[1:] == [rpc.encode(update(task, each)) for each in received]
