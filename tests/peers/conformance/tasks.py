"""The tasks extension of 2026-07-28, which the SDK does not implement."""

import time
import uuid
from dataclasses import dataclass, field

from interaction import ask, form
from mcp import MCPError, types
from mcp.server.extension import Extension, MethodBinding

EXTENSION = "io.modelcontextprotocol/tasks"
CREATED = "2026-01-15T09:00:00Z"


def completed(text, **members):
    result = {"content": [{"type": "text", "text": text}], **members}
    return {"status": "completed", "result": result}


@dataclass
class Task:
    outcome: dict
    due: float = 0
    questions: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def state(self):
        if self.questions:
            return {"status": "input_required", "inputRequests": self.questions}
        return {"status": "working"} if time.monotonic() < self.due else self.outcome

    def handle(self):
        return {"taskId": self.id, "createdAt": CREATED, "lastUpdatedAt": CREATED, "ttlMs": 60_000}


class TaskParams(types.RequestParams):
    task_id: str
    input_responses: dict | None = None


def negotiated(ctx):
    meta = (ctx.params or {}).get("_meta", {})
    return EXTENSION in meta.get("io.modelcontextprotocol/clientCapabilities", {}).get(
        "extensions", {}
    )


def require_extension(ctx):
    if not negotiated(ctx):
        data = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
        raise MCPError(-32021, "The tasks extension is needed", data)


class Tasks(Extension):
    identifier = EXTENSION

    def __init__(self):
        self.tasks = {}

    def methods(self):
        handlers = {"get": self.get, "update": self.update, "cancel": self.cancel}
        return [MethodBinding(f"tasks/{name}", TaskParams, h) for name, h in handlers.items()]

    async def intercept_tool_call(self, params, ctx, call_next):
        match params.name:
            case "slow_compute" if negotiated(ctx):
                task = Task(completed("Computed."), time.monotonic() + params.arguments["seconds"])
            case "failing_job":
                task = Task(completed("Failed.", isError=True))
            case "protocol_error_job":
                task = Task({"status": "failed", "error": {"code": -32603, "message": "Crashed"}})
            case "confirm_delete":
                task = Task(
                    completed("Deleted."), questions={"confirm": form("confirm", "boolean")}
                )
            case "multi_input":
                task = Task(completed("Thanks."), questions={"a": form(), "b": form()})
            case "test_tool_with_task" if params.input_responses:
                task = Task(completed(f"Hello, {params.input_responses}"))
            case _:
                return await call_next(ctx)
        require_extension(ctx)
        self.tasks[task.id] = task
        return {"resultType": "task", "status": "working", **task.handle()}

    def find(self, ctx, params):
        require_extension(ctx)
        if params.task_id not in self.tasks:
            raise MCPError(-32602, "Unknown task")
        return self.tasks[params.task_id]

    async def get(self, ctx, params):
        task = self.find(ctx, params)
        return {"resultType": "complete", **task.handle(), **task.state()}

    async def update(self, ctx, params):
        task = self.find(ctx, params)
        for key in params.input_responses or {}:
            task.questions.pop(key, None)
        return {"resultType": "complete"}

    async def cancel(self, ctx, params):
        task = self.find(ctx, params)
        if task.state() is not task.outcome:
            self.tasks[task.id] = Task({"status": "cancelled"}, id=task.id)
        return {"resultType": "complete"}


def register(server):
    @server.tool(description="Greets.")
    def greet(name: str):
        return f"Hello, {name}!"

    @server.tool(description="Takes its time, as a task.")
    def slow_compute(seconds: int, label: str = ""):
        return "Computed."

    @server.tool(description="Asks for confirmation, as a task.")
    def confirm_delete(filename: str):
        pass

    @server.tool(description="Asks for input, then runs as a task.")
    def test_tool_with_task():
        return ask({"user_name": form()})

    for name in ("failing_job", "protocol_error_job", "multi_input"):
        server.add_tool(lambda: None, name, description="Runs as a task.")
