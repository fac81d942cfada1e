//! The routes below `/audit`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    pub session_id: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EntryQuery {
    pub session_id: Option<String>,
    pub caller: Option<String>,
    pub tool: Option<String>,
    pub decision: Option<String>,
    pub call_id: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The first matches past this position, rather than the newest.
    pub after: Option<i64>,
    pub limit: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EntryList {
    /// Oldest first.
    pub entries: Vec<FoundEntry>,
    /// The highest position that was read, so that a follower does not read it all again.
    pub next: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundEntry {
    pub position: i64,
    pub entry: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PublicKey {
    /// Ed25519, in unpadded base64url.
    pub public_key: String,
}
