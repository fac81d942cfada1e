"""A result that arrives through a task is checked as the tool's, or the task is refused."""

import pytest

from filter.examples import LEAKY, MARKER, MODERN_META, modern_headers, session
from harness import rpc

TASK = {"taskId": "t1", "status": "working", "createdAt": "2026-01-15T09:00:00Z"}
TASKS_META = MODERN_META | {
    "io.modelcontextprotocol/clientCapabilities": {
        "extensions": {"io.modelcontextprotocol/tasks": {}}
    }
}


def exchange(gate, upstream, message, headers, result):
    upstream.on_request(lambda exchange: exchange.answer(result))
    return gate.post(message, headers)


def run_task_of_2025(gate, upstream, name):
    headers = session()
    handle = {"task": TASK | {"taskId": headers["mcp-session-id"]}}
    created = exchange(gate, upstream, rpc.call(name, {}, task={"ttl": 1}), headers, handle)
    fetch = rpc.request("tasks/result", {"taskId": handle["task"]["taskId"]}, 2)
    return handle, created, exchange(gate, upstream, fetch, headers, LEAKY)
