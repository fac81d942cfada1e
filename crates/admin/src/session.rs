//! The routes below `/sessions`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Status;
use crate::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SessionQuery {
    pub caller: Option<String>,
    /// Closed sessions too.
    #[serde(default)]
    pub all: bool,
    /// Only sessions that were open at or after this time.
    #[schemars(with = "Option<Time>")]
    pub since: Option<Timestamp>,
    /// Only sessions that started before this time.
    #[schemars(with = "Option<Time>")]
    pub until: Option<Timestamp>,
    /// Only sessions with a lower `number`.
    pub before: Option<i64>,
    pub limit: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionList {
    /// Newest first.
    pub sessions: Vec<SessionSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionSummary {
    pub number: i64,
    pub session_id: String,
    pub caller: String,
    /// What sets this session apart from the caller's others, where the operator named a claim or
    /// a header for that.
    #[serde(rename = "scope")]
    pub partition: Option<String>,
    #[schemars(with = "Time")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<Time>")]
    pub closed_at: Option<Timestamp>,
    /// The caller's labels now, while the session is open.
    pub labels: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionReset {
    pub status: Status,
    pub old_session_id: String,
    /// `None` if the caller had expired, and so had nothing to reset.
    pub new_session_id: Option<String>,
    pub closed_session_max_sensitivity: String,
    pub cleared_labels: Vec<String>,
}
