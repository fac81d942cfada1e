//! Every refusal becomes an answer here.

use serde_json::{Map, Value, json};
use toolgate_wire::{Cause, ErrorCode, Finding, Remarks};

use crate::config::RefusalStyle;

const INVALID_REQUEST: i32 = -32600;
pub(crate) const INVALID_PARAMS: i32 = -32602;
pub(crate) const HEADER_MISMATCH: i32 = -32020;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub code: ErrorCode,
    /// Names fields, escaped and bounded, and never values.
    pub message: String,
    /// For logs and audit, and not for the client.
    private_detail: Option<String>,
    rpc_code: i32,
    http_status: u16,
    /// It is told as a tool's `isError` result, which the model gets to read.
    for_the_model: bool,
    remarks: Option<Box<Remarks>>,
}

/// What is known of the request that a refusal answers.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Addressee {
    /// The id as written. `None` for a notification, or a request that could not be read.
    pub id: Option<String>,
    /// From 2026-07-28 on, results carry a `resultType`.
    pub typed_results: bool,
    /// A 2025-11-25 call that asked for a task takes no tool result for an answer.
    pub wants_task: bool,
}

/// A response for the proxy to send in place of the server's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalReply {
    pub status: u16,
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: String,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        // Our own numbers lie outside the range that JSON-RPC reserves.
        let (rpc_code, http_status) = match code {
            ErrorCode::ToolNotInCatalog => (INVALID_PARAMS, 403),
            ErrorCode::SchemaViolation => (INVALID_PARAMS, 422),
            ErrorCode::MethodNotAllowed => (-32601, 403),
            ErrorCode::McpParseFailure => (-32700, 400),
            ErrorCode::McpInvalidRequest => (INVALID_REQUEST, 400),
            ErrorCode::RequestTooLarge => (INVALID_REQUEST, 413),
            ErrorCode::PolicyDeny => (-31001, 403),
            ErrorCode::CatalogDrift => (-31002, 503),
            ErrorCode::AuthzUnavailable => (-31003, 503),
            ErrorCode::IdentityRequired => (-31004, 403),
            ErrorCode::ProxyBusy => (-31005, 503),
            ErrorCode::ResponseSchemaViolation => (-31006, 502),
            ErrorCode::ResponseTooLarge => (-31007, 502),
            ErrorCode::ResponseUnreadable => (-31008, 502),
            ErrorCode::ResponseUnmatched => (-31009, 502),
        };
        let for_the_model =
            matches!(code, ErrorCode::SchemaViolation | ErrorCode::ResponseSchemaViolation);
        Self {
            code,
            message: message.into(),
            private_detail: None,
            rpc_code,
            http_status,
            for_the_model,
            remarks: None,
        }
    }

    /// A denial under the narrower code that `remarks` gives.
    pub fn narrowed(message: String, remarks: Remarks) -> Self {
        let denial = Self::new(ErrorCode::PolicyDeny, message);
        let (rpc_code, http_status, for_the_model) = match remarks.cause {
            Some(Cause::SensitiveData) => (-31010, 403, true),
            Some(Cause::LimitReached) => (-31011, 429, true),
            Some(Cause::ApprovalRequired) => (-31012, 403, true),
            Some(Cause::CallerSuspended) => (-31013, 403, false),
            _ => (denial.rpc_code, denial.http_status, false),
        };
        Self { rpc_code, http_status, for_the_model, remarks: Some(Box::new(remarks)), ..denial }
    }

    pub fn sensitive(message: String) -> Self {
        Self::narrowed(message, Cause::SensitiveData.into())
    }

    pub fn cause(&self) -> Option<Cause> {
        self.remarks.as_ref()?.cause
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::McpInvalidRequest, message)
    }

    pub fn busy() -> Self {
        let message = "the proxy holds too many messages at once (limits.held_bytes); try again";
        Self::new(ErrorCode::ProxyBusy, message)
    }

    pub fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    pub fn with_rpc_code(self, rpc_code: i32) -> Self {
        Self { rpc_code, ..self }
    }

    pub fn with_status(self, http_status: u16) -> Self {
        Self { http_status, ..self }
    }

    /// For a request that takes no tool result for an answer.
    pub fn into_rpc_error(self) -> Self {
        Self { for_the_model: false, ..self }
    }

    pub fn for_call(self, is_tool_call: bool) -> Self {
        if is_tool_call { self } else { self.into_rpc_error() }
    }

    pub fn with_private_detail(self, detail: String) -> Self {
        Self { private_detail: Some(detail), ..self }
    }

    pub fn finding(&self) -> Finding {
        let detail = self.private_detail.iter().flat_map(|detail| [": ", detail]);
        let reason = [self.message.as_str()].into_iter().chain(detail).collect();
        Finding::Refused { code: self.code, reason }
    }

    pub fn reply(&self, to: &Addressee, call_id: &str, style: RefusalStyle) -> LocalReply {
        let mut headers = vec![("content-type", "application/json")];
        if self.http_status == 401 {
            headers.push(("www-authenticate", "Bearer"));
        }
        let (status, body) = match self.code {
            // MCP 2026-07-28 fixes this status; older clients take a 404 for a lost session.
            ErrorCode::MethodNotAllowed if to.typed_results => (404, self.error(to, call_id)),
            ErrorCode::McpParseFailure
            | ErrorCode::McpInvalidRequest
            | ErrorCode::RequestTooLarge => (self.http_status, self.error(to, call_id)),
            _ if style == RefusalStyle::Mcp && to.id.is_some() => (200, self.answer(to, call_id)),
            _ => (self.http_status, self.error(to, call_id)),
        };
        LocalReply { status, headers, body }
    }

    /// The JSON-RPC response that clients understand best.
    pub fn answer(&self, to: &Addressee, call_id: &str) -> String {
        if self.for_the_model && !to.wants_task {
            respond(to, "result", &self.tool_result(to.typed_results, call_id))
        } else {
            self.error(to, call_id)
        }
    }

    pub fn tool_result(&self, typed: bool, call_id: &str) -> Value {
        let mut result = json!({
            "content": [{ "type": "text", "text": self.text() }],
            "isError": true,
            "_meta": self.facts("toolgate/", call_id),
        });
        if typed && let Some(result) = result.as_object_mut() {
            result.insert("resultType".into(), "complete".into());
        }
        result
    }

    fn error(&self, to: &Addressee, call_id: &str) -> String {
        let data = self.facts("", call_id);
        respond(
            to,
            "error",
            &json!({ "code": self.rpc_code, "message": self.text(), "data": data }),
        )
    }

    /// What a program can act on.
    fn facts(&self, prefix: &str, call_id: &str) -> Map<String, Value> {
        let remarks = self.remarks.as_deref();
        let facts = [
            ("error_code", Some(self.code.narrowed(self.cause()).into())),
            ("call_id", Some(call_id.into())),
            ("approval_id", remarks.and_then(|it| it.approval_id.as_deref()).map(Value::from)),
            ("retry_after_seconds", remarks.and_then(|it| it.retry_after_seconds).map(Value::from)),
        ];
        let mut members = Map::new();
        for (name, value) in facts {
            if let Some(value) = value {
                members.insert([prefix, name].concat(), value);
            }
        }
        members
    }

    fn text(&self) -> String {
        format!("Toolgate: {}", self.message)
    }
}

fn respond(to: &Addressee, member: &str, value: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":{value}}}"#, to.id.as_deref().unwrap_or("null"))
}
