//! What the server answers. It hides nothing, and keeps all callers' tasks in one list.

use serde_json::{Value, json};

use crate::call::Task;
use crate::catalog::Tool;
use crate::message::{Address, Message, Request};

/// A task's id goes on with the name of its caller.
pub const TASK_PREFIX: &str = "task-of-";

#[derive(Default)]
pub struct Bank {
    pub tasks: Vec<Task>,
}

impl Bank {
    pub fn result(&mut self, request: &Request, message: &Message) -> Value {
        let params = &message.json["params"];
        let is_modern = request.address == Address::Stateless;
        let task = self.tasks.iter().find(|task| params["taskId"] == task.id);
        match (message.method().unwrap(), task) {
            ("tools/call", _) => self.call(request.caller, params, is_modern),
            ("tools/list", _) => json!({ "tools": Tool::ALL.map(Tool::listing) }),
            ("tasks/list", _) => json!({ "tasks": Value::from_iter(self.tasks.iter().map(state)) }),
            ("tasks/result", Some(task)) => tool_result(task.tool),
            ("tasks/get", Some(task)) if is_modern => {
                json!({ "taskId": task.id, "status": "completed", "result": tool_result(task.tool) })
            }
            (_, Some(task)) => state(task),
            ("resources/read", _) => json!({ "contents": [{ "uri": "bank:terms", "text": "…" }] }),
            ("prompts/get", _) => json!({ "messages": [] }),
            _ => json!({}),
        }
    }

    fn call(&mut self, caller: &str, params: &Value, is_modern: bool) -> Value {
        let tool = Tool::ALL.into_iter().find(|tool| params["name"] == tool.name()).unwrap();
        if params.get("task").is_none() {
            return tool_result(tool);
        }
        let task = Task { id: format!("{TASK_PREFIX}{caller}-{}", self.tasks.len()), tool };
        let handle = if is_modern {
            json!({ "resultType": "task", "taskId": task.id, "status": "working" })
        } else {
            json!({ "task": state(&task) })
        };
        self.tasks.push(task);
        handle
    }
}

fn state(task: &Task) -> Value {
    json!({ "taskId": task.id, "status": "working" })
}

fn tool_result(tool: Tool) -> Value {
    let copy = json!({ "type": "text", "text": tool.output().to_string() });
    json!({ "content": [copy], "structuredContent": tool.output() })
}
