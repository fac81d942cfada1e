use std::fmt;

use serde::{Deserialize, Serialize};

/// Why Toolgate refused a message. Clients, logs, metrics and audit all use these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ErrorCode {
    ToolNotInCatalog,
    SchemaViolation,
    PolicyDeny,
    CatalogDrift,
    AuthzUnavailable,
    IdentityRequired,
    MethodNotAllowed,
    McpParseFailure,
    McpInvalidRequest,
    RequestTooLarge,
    /// The filter already holds as many bytes as its budget allows.
    ProxyBusy,
    ResponseSchemaViolation,
    ResponseTooLarge,
    ResponseUnreadable,
    /// A result that the filter cannot tie to a request that it let through.
    ResponseUnmatched,
}

impl ErrorCode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ToolNotInCatalog => "TOOL_NOT_IN_CATALOG",
            Self::SchemaViolation => "SCHEMA_VIOLATION",
            Self::PolicyDeny => "POLICY_DENY",
            Self::CatalogDrift => "CATALOG_DRIFT",
            Self::AuthzUnavailable => "AUTHZ_UNAVAILABLE",
            Self::IdentityRequired => "IDENTITY_REQUIRED",
            Self::MethodNotAllowed => "METHOD_NOT_ALLOWED",
            Self::McpParseFailure => "MCP_PARSE_FAILURE",
            Self::McpInvalidRequest => "MCP_INVALID_REQUEST",
            Self::RequestTooLarge => "REQUEST_TOO_LARGE",
            Self::ProxyBusy => "PROXY_BUSY",
            Self::ResponseSchemaViolation => "RESPONSE_SCHEMA_VIOLATION",
            Self::ResponseTooLarge => "RESPONSE_TOO_LARGE",
            Self::ResponseUnreadable => "RESPONSE_UNREADABLE",
            Self::ResponseUnmatched => "RESPONSE_UNMATCHED",
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
