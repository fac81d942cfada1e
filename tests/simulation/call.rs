//! One request of a client, from sending it to having done with it.

use std::fmt;

use serde_json::json;

use crate::catalog::{SECRET, Tool};
use crate::message::{Address, Message};

pub struct Call {
    pub number: usize,
    pub client: usize,
    pub proxy: usize,
    pub address: Address,
    /// As written.
    pub id: String,
    pub has_copied_id: bool,
    pub ask: Ask,
    pub state: State,
    /// The latest connection that the client opened for it.
    pub connection: Option<usize>,
    pub last_event_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Waiting,
    /// Its stream broke, and the client means to resume it.
    Interrupted,
    /// Answered, failed, cancelled or abandoned.
    Over,
}

#[derive(Clone)]
pub enum Ask {
    Tool(Tool),
    StartTask(Tool),
    AboutTask(&'static str, Task),
    /// With the tasks that the client knows it has.
    ListTasks(Vec<Task>),
    Plain(&'static str),
}

#[derive(Clone)]
pub struct Task {
    pub id: String,
    pub tool: Tool,
}

impl Call {
    pub fn body(&self) -> String {
        let mut params = match &self.ask {
            Ask::Tool(tool) | Ask::StartTask(tool) => {
                json!({ "name": tool.name(), "arguments": { "account": "main" } })
            }
            Ask::AboutTask(_, task) => json!({ "taskId": task.id }),
            Ask::ListTasks(_) | Ask::Plain(_) => json!({}),
        };
        match self.ask {
            Ask::StartTask(_) => params["task"] = json!({}),
            // Some requests must be redacted, whatever else the filter does to them.
            Ask::Tool(_) if self.number.is_multiple_of(3) => {
                params["arguments"]["undeclared"] = SECRET.into();
            }
            _ => {}
        }
        let (id, method) = (&self.id, self.ask.method());
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
    }

    pub fn shown_id(&self) -> String {
        if self.has_copied_id { "that id".to_owned() } else { format!("id {:.40}", self.id) }
    }
}

impl Ask {
    pub fn method(&self) -> &'static str {
        match self {
            Self::Tool(_) | Self::StartTask(_) => "tools/call",
            Self::ListTasks(_) => "tasks/list",
            Self::AboutTask(method, _) | Self::Plain(method) => method,
        }
    }

    pub fn involves_tasks(&self) -> bool {
        matches!(self, Self::StartTask(_) | Self::AboutTask(..) | Self::ListTasks(_))
    }

    /// The refusal that this deserves, whoever asks.
    pub fn due_refusal(&self) -> Option<&'static str> {
        match self {
            Self::Tool(tool) => tool.checked_output().err(),
            _ => None,
        }
    }

    pub fn is_shown_redacted_in(&self, answer: &Message) -> bool {
        let Self::Tool(tool @ (Tool::Balance | Tool::Card)) = self else { return false };
        tool.is_shown_in(&answer.json["result"])
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = match &self.ask {
            Ask::Tool(tool) => tool.name().to_owned(),
            Ask::StartTask(tool) => format!("{} as a task", tool.name()),
            Ask::AboutTask(method, task) => format!("{method} {}", task.id),
            other => other.method().to_owned(),
        };
        write!(out, "call {} ({subject})", self.number)
    }
}

pub fn cancellation(id: &str) -> String {
    let params = format!(r#"{{"requestId":{id},"reason":"no longer needed"}}"#);
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{params}}}"#)
}
