use serde::{Deserialize, Serialize};

use crate::ErrorCode;

/// A narrower code for a [`POLICY_DENY`](ErrorCode::PolicyDeny), shown in its place. A filter or a
/// service that does not know it still refuses, with the wider code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Cause {
    SensitiveData,
    LimitReached,
    ApprovalRequired,
    CallerSuspended,
}

impl Cause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::SensitiveData => "SENSITIVE_DATA",
            Self::LimitReached => "LIMIT_REACHED",
            Self::ApprovalRequired => "APPROVAL_REQUIRED",
            Self::CallerSuspended => "CALLER_SUSPENDED",
        }
    }
}

impl ErrorCode {
    /// The name that clients, logs, metrics and audit use.
    pub fn narrowed(self, cause: Option<Cause>) -> &'static str {
        cause.map_or(self.as_str(), Cause::as_str)
    }
}
