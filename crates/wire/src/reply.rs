//! The service's answer, as a standard `CheckResponse` with details in its dynamic metadata.

use std::collections::BTreeMap;

use prost_types::{ListValue, Struct, Value, value::Kind};
use serde::{Deserialize, Serialize};

use crate::ErrorCode;
use crate::proto::{CheckResponse, DeniedHttpResponse, Status};

const OK: i32 = 0;
const PERMISSION_DENIED: i32 = 7;

const TOOLS: &str = "toolgate.tools";
const DRIFTED: &str = "toolgate.drifted";
const EXCEPTIONS: &str = "toolgate.exceptions";
const ERROR_CODE: &str = "toolgate.error_code";
const REASON: &str = "toolgate.reason";
const ENTERED: &str = "toolgate.entered";

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Allow(Grant),
    Deny(Denial),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    /// For a list: the tools that policy could let this caller call, drifted and excepted ones
    /// included. `None` leaves it to the catalog.
    pub tools: Option<Vec<String>>,
    /// For a list: this server's tools that the service holds a drift block for.
    pub drifted: Vec<String>,
    /// For a list: the live exceptions on this server. For a call: the one for this tool, if any.
    pub exceptions: Vec<Exception>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exception {
    pub id: String,
    pub tool: String,
    /// The JSON text of the `approved_definition` that the operator gave, for a tool that is not
    /// in the catalog. The service holds arguments to it, and the filter lists and results.
    pub definition: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    /// `None` from an authorizer that knows nothing of Toolgate.
    pub code: Option<ErrorCode>,
    /// Shown to the caller, so never a policy's text or an argument's value.
    pub reason: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UnusableReply {
    #[error("the authorizer's reply has no status")]
    NoStatus,
    #[error("the authorizer's reply has a malformed `{0}`")]
    Metadata(&'static str),
}

impl From<Reply> for CheckResponse {
    fn from(reply: Reply) -> Self {
        let mut fields = BTreeMap::new();
        let mut put = |key: &str, value: Value| fields.insert(key.to_owned(), value);
        let code = match reply {
            Reply::Allow(Grant { tools, drifted, exceptions }) => {
                if let Some(tools) = tools {
                    put(TOOLS, list(tools));
                }
                if !drifted.is_empty() {
                    put(DRIFTED, list(drifted));
                }
                if !exceptions.is_empty() {
                    put(EXCEPTIONS, serde_json::json!(exceptions).to_string().into());
                }
                OK
            }
            Reply::Deny(Denial { code, reason }) => {
                if let Some(code) = code {
                    put(ERROR_CODE, code.as_str().into());
                }
                if let Some(reason) = reason {
                    put(REASON, reason.into());
                }
                PERMISSION_DENIED
            }
        };
        Self {
            status: Some(Status { code }),
            denied_response: (code != OK).then_some(DeniedHttpResponse {}),
            dynamic_metadata: (!fields.is_empty()).then_some(Struct { fields }),
        }
    }
}

impl CheckResponse {
    /// Says that an `AUTHZ_UNAVAILABLE` denial is in the audit chain. The filter reports one that
    /// is not so marked, as the store may be what failed.
    pub fn mark_entered(&mut self) {
        self.dynamic_metadata.get_or_insert_default().fields.insert(ENTERED.into(), true.into());
    }

    pub fn is_marked_entered(&self) -> bool {
        let mark = self.dynamic_metadata.as_ref().and_then(|all| all.fields.get(ENTERED));
        mark.is_some_and(|mark| mark.kind == Some(Kind::BoolValue(true)))
    }
}

impl TryFrom<CheckResponse> for Reply {
    type Error = UnusableReply;

    fn try_from(response: CheckResponse) -> Result<Self, UnusableReply> {
        // Protobuf reads an empty message as status 0, which is OK.
        let status = response.status.ok_or(UnusableReply::NoStatus)?;
        let mut metadata = Metadata(response.dynamic_metadata.unwrap_or_default().fields);
        if status.code != OK || response.denied_response.is_some() {
            let code = |value| serde_json::from_value(text(value)?.into()).ok();
            return Ok(Self::Deny(Denial {
                code: metadata.take(ERROR_CODE, code)?,
                reason: metadata.take(REASON, text)?,
            }));
        }
        let exceptions = |value| serde_json::from_str(&text(value)?).ok();
        Ok(Self::Allow(Grant {
            tools: metadata.take(TOOLS, texts)?,
            drifted: metadata.take(DRIFTED, texts)?.unwrap_or_default(),
            exceptions: metadata.take(EXCEPTIONS, exceptions)?.unwrap_or_default(),
        }))
    }
}

struct Metadata(BTreeMap<String, Value>);

impl Metadata {
    fn take<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(Value) -> Option<T>,
    ) -> Result<Option<T>, UnusableReply> {
        self.0.remove(key).map(|value| read(value).ok_or(UnusableReply::Metadata(key))).transpose()
    }
}

fn list(names: Vec<String>) -> Value {
    Kind::ListValue(ListValue { values: names.into_iter().map(Value::from).collect() }).into()
}

fn text(value: Value) -> Option<String> {
    match value.kind? {
        Kind::StringValue(text) => Some(text),
        _ => None,
    }
}

fn texts(value: Value) -> Option<Vec<String>> {
    match value.kind? {
        Kind::ListValue(list) => list.values.into_iter().map(text).collect(),
        _ => None,
    }
}
