//! What the filter decided or saw by itself, sent in batches for the audit chain.

use serde::{Deserialize, Serialize};

use crate::ErrorCode;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The same on a retry, so that the service can store a batch once.
    pub batch_id: String,
    pub catalog_hash: String,
    /// The filter only recorded what it would have done.
    pub advisory: bool,
    /// Events lost to a full queue since the previous batch.
    pub dropped: u64,
    pub events: Vec<Event>,
    pub drift: Vec<DriftChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub call_id: String,
    pub unix_micros: i64,
    /// The [`Caller`](crate::Caller)'s id; `None` if the request was refused for lacking one.
    pub caller: Option<String>,
    /// The [`Caller`](crate::Caller)'s session.
    pub session: Option<String>,
    pub server: String,
    /// Escaped and bounded, where it is not a catalog name.
    pub tool: Option<String>,
    pub stage: Stage,
    pub finding: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Request,
    Response,
}

/// Texts here name fields, escaped and bounded, and never hold values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Finding {
    Refused {
        code: ErrorCode,
        reason: String,
    },
    /// `fields` has the JSON Pointers of the first few of `count` removed members.
    Redacted {
        fields: Vec<String>,
        count: usize,
    },
    /// A fault that a `log` mode let pass.
    Logged {
        code: ErrorCode,
        reason: String,
    },
}

/// A server's list began, or ceased, to differ from an approved definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftChange {
    pub server: String,
    pub tool: String,
    /// A block belongs to the approved definition: it outlives edits to other catalog entries,
    /// and ends when a new definition is approved.
    pub definition_hash: String,
    /// The member that differs, or `None` once the approved definition is listed again.
    pub member: Option<String>,
    pub unix_micros: i64,
}
