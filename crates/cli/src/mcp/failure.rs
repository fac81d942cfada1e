//! Why a request of a session has no result.

use std::fmt;
use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use toolgate_wire::ErrorCode;

use super::http::Rejected;

/// Its text may be the server's, unescaped.
#[derive(Debug)]
pub enum Failure {
    Refused(Refusal),
    /// The answer had a successful status, and was not MCP.
    Unreadable(anyhow::Error),
    /// The connection failed or ended before an HTTP answer.
    Disconnected(anyhow::Error),
    Late(Duration),
}

/// An HTTP error, a JSON-RPC error, or both at once.
#[derive(Debug, Default)]
pub struct Refusal {
    /// `None` for a JSON-RPC error in a successful response.
    pub status: Option<StatusCode>,
    pub rpc_code: Option<i64>,
    /// Present if the refusal is the filter's.
    pub code: Option<ErrorCode>,
    pub message: String,
}

impl Failure {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn status(&self) -> Option<StatusCode> {
        self.refusal()?.status
    }

    pub fn code(&self) -> Option<ErrorCode> {
        self.refusal()?.code
    }

    pub(super) fn suggests_another_protocol(&self) -> bool {
        self.refusal().is_some_and(|refusal| {
            refusal.code == Some(ErrorCode::MethodNotAllowed)
                || refusal.status.is_none_or(Rejected::is_for_another_protocol)
        })
    }
}

impl Refusal {
    pub(super) fn of_error(error: &Value) -> Self {
        let code = error.pointer("/data/error_code");
        Self {
            status: None,
            rpc_code: error.get("code").and_then(Value::as_i64),
            code: code.and_then(|code| ErrorCode::deserialize(code).ok()),
            message: error.get("message").and_then(Value::as_str).unwrap_or_default().into(),
        }
    }
}

impl From<Rejected> for Refusal {
    fn from(Rejected { status, location, body }: Rejected) -> Self {
        let json = serde_json::from_str::<Value>(&body).unwrap_or_default();
        let refusal = match (location, json.get("error").filter(|error| error.is_object())) {
            (Some(to), _) => Self { message: format!("a redirect to {to}"), ..Self::default() },
            (None, Some(error)) => Self::of_error(error),
            (None, None) => Self { message: body.trim().into(), ..Self::default() },
        };
        Self { status: Some(status), ..refusal }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast::<Rejected>() {
            Ok(rejected) => Self::Refused(rejected.into()),
            Err(error) if error.is::<reqwest::Error>() => Self::Disconnected(error),
            Err(error) => Self::Unreadable(error),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => refusal.fmt(f),
            Self::Unreadable(error) => write!(f, "{error:#}"),
            Self::Disconnected(error) => write!(f, "{}", error.root_cause()),
            Self::Late(limit) => write!(f, "no answer in {} s", limit.as_secs()),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.status) {
            (Some(code), _) => write!(f, "{code}")?,
            (None, Some(status)) => write!(f, "{status}")?,
            (None, None) => f.write_str("a JSON-RPC error")?,
        }
        if self.message.is_empty() { Ok(()) } else { write!(f, ", \"{}\"", self.message) }
    }
}
