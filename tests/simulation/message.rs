//! What travels: HTTP requests, pieces of responses, and the JSON-RPC messages in them.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";
pub const TEXT: &str = "text/plain";

/// Where a client sends its messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Stateless,
    McpSession(String),
    /// A path, and perhaps a query.
    HttpSse(String),
}

#[derive(Clone)]
pub struct Request {
    pub caller: &'static str,
    pub address: Address,
    pub last_event_id: Option<String>,
    /// A request without one is a GET.
    pub body: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Head {
    pub status: u16,
    pub media_type: &'static str,
}

/// A piece of a response: its head, whole events, or a whole body.
pub struct Frame {
    pub connection: usize,
    /// The call that the server wrote this for. The laws know it; proxies and clients do not.
    pub origin: Option<usize>,
    pub head: Option<Head>,
    pub body: String,
    pub is_last: bool,
}

pub struct Message {
    pub text: String,
    pub json: Value,
}

impl Message {
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self { json: serde_json::from_str(text).ok()?, text: text.to_owned() })
    }

    /// As written, with its quotes and escapes.
    pub fn id(&self) -> Option<&str> {
        member(&self.text, "id")
    }

    /// The id that a cancellation names, as written.
    pub fn cancelled_id(&self) -> Option<&str> {
        member(member(&self.text, "params")?, "requestId")
    }

    pub fn method(&self) -> Option<&str> {
        self.json["method"].as_str()
    }

    /// The filter's error code, if this is a refusal.
    pub fn refusal(&self) -> Option<&str> {
        let in_error = self.json["error"]["data"]["error_code"].as_str();
        in_error.or(self.json["result"]["_meta"]["toolgate/error_code"].as_str())
    }

    /// The task whose handle this is, in the form of either revision.
    pub fn started_task(&self) -> Option<&str> {
        let result = &self.json["result"];
        let handle = if result["resultType"] == "task" { result } else { &result["task"] };
        handle["taskId"].as_str()
    }
}

fn member<'t>(object: &'t str, name: &str) -> Option<&'t str> {
    let members: HashMap<&str, &RawValue> = serde_json::from_str(object).ok()?;
    members.get(name).map(|value| value.get())
}

/// Python's `str(id)`, under which `1`, `"1"` and `"\u0031"` are one id.
pub fn loosely(id: &str) -> String {
    match id {
        "-0" => "0".to_owned(),
        _ => serde_json::from_str(id).unwrap_or_else(|_| id.to_owned()),
    }
}

/// The values of one field in a run of events.
pub fn event_fields<'t>(events: &'t str, name: &'t str) -> impl Iterator<Item = &'t str> {
    events.lines().filter_map(move |line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
