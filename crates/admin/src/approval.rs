//! The routes below `/approvals`.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalQuery {
    /// Also the requests of the last day that are no longer pending.
    #[serde(default)]
    pub all: bool,
    pub limit: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalList {
    /// Newest first.
    pub approvals: Vec<Approval>,
}

/// A request for approval of one call.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: String,
    pub status: ApprovalStatus,
    /// Of the caller, the server, the tool, its definition, the bundle and the arguments.
    pub digest: String,
    /// The policies under which it was made. It cannot be approved under others.
    pub bundle_hash: String,
    pub caller: String,
    pub server: String,
    pub tool: String,
    /// Of the call that opened the request.
    pub call_id: String,
    /// The caller's labels at that call.
    pub labels: Vec<String>,
    pub needs: Vec<Need>,
    #[schemars(with = "Time")]
    pub requested_at: Timestamp,
    #[schemars(with = "Time")]
    pub expires_at: Timestamp,
    /// Only in a single pending request, and only for an approver whom it asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Box<RawValue>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStatus {
    Pending,
    /// The call has not been repeated since.
    Approved,
    Denied,
    /// The approved call has gone ahead.
    Spent,
    Expired,
}

/// One rule's part in a request.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Need {
    pub policy: String,
    pub group: String,
    /// The rule's `@reason`.
    pub reason: Option<String>,
    pub vote: Option<Vote>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Vote {
    pub approves: bool,
    pub by: String,
    #[schemars(with = "Time")]
    pub at: Timestamp,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// For the evidence. The caller is told the note of a denial.
    pub note: Option<String>,
}

impl fmt::Display for ApprovalStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Spent => "spent",
            Self::Expired => "expired",
        })
    }
}
