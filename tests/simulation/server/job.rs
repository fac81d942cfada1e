//! A request that the server is working on, and what it can say about it.

use serde_json::{Value, json};

use crate::message::Message;

pub struct Job {
    pub call: usize,
    pub channel: usize,
    /// As it arrived.
    pub id: String,
    pub result: Value,
}

/// Each answer is stamped with its call's number, by which the laws tell whose it is.
impl Job {
    pub fn success(&self) -> String {
        let mut result = self.result.clone();
        result["_meta"] = json!({ "call": self.call });
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.id)
    }

    pub fn failure(&self, reason: &str) -> String {
        let error = json!({ "code": -32603, "message": reason, "data": { "call": self.call } });
        format!(r#"{{"jsonrpc":"2.0","error":{error},"id":{}}}"#, self.id)
    }
}

pub fn stamp_of(answer: &Message) -> Option<usize> {
    let in_result = answer.json["result"]["_meta"]["call"].as_u64();
    let stamp = in_result.or(answer.json["error"]["data"]["call"].as_u64())?;
    stamp.try_into().ok()
}

/// What a server says before it answers. It counts its own ids from 1, as clients do.
pub const ASIDES: [&str; 3] = [
    r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":5}}"#,
    r#"{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{"message":"Go on?"}}"#,
    r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#,
];
