//! The routes that change what may be called: exceptions, drift blocks and reloads.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Status;
use crate::time::Time;

/// cMCP's body, with Toolgate's optional members after it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExceptionRequest {
    pub reason: String,
    /// Required with the shared token. A named operator acts on this person's behalf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorized_by: Option<String>,
    pub tool_names: Vec<String>,
    pub server_identity: ServerIdentity,
    /// Admit the tools only for the caller with this id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    pub ttl_seconds: Option<i64>,
    /// As written, so that its numbers keep their spelling.
    pub approved_definition: Option<Box<RawValue>>,
    pub compliance_domain: Option<String>,
    pub sensitivity_level: Option<String>,
    #[serde(default)]
    pub requires_baa: bool,
}

/// cMCP's other members are ignored: the server is a catalog's, and keeps that catalog's pins.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ServerIdentity {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExceptionsAdded {
    pub status: Status,
    pub added_tools: Vec<String>,
    pub reason: String,
    pub authorized_by: String,
    pub exceptions: Vec<Exception>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExceptionList {
    pub exceptions: Vec<Exception>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExceptionRevoked {
    pub status: Status,
    pub id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Exception {
    pub id: String,
    pub tool_name: String,
    pub server: String,
    /// The only caller that it admits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    pub reason: String,
    pub authorized_by: String,
    /// Whether `authorized_by` is a named operator, rather than a name that someone stated.
    #[serde(default)]
    pub authorized_by_verified: bool,
    #[schemars(with = "Time")]
    pub added_at: Timestamp,
    #[schemars(with = "Time")]
    pub expires_at: Timestamp,
    /// JSON text. This and the rest apply only where the tool is not in the catalog.
    pub approved_definition: Option<String>,
    pub compliance_domain: String,
    pub sensitivity_level: String,
    pub requires_baa: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DriftList {
    pub blocks: Vec<DriftBlock>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DriftBlock {
    pub server: String,
    pub tool_name: String,
    pub definition_hash: String,
    /// The member of the definition that differs.
    pub member: String,
    #[schemars(with = "Time")]
    pub observed_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reloaded {
    pub catalog_hashes: Vec<String>,
    pub bundle_hash: String,
    pub warnings: Vec<Warning>,
}

/// Something in a bundle that loads, but may not do what its author meant.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub file: String,
    pub line: Option<usize>,
    pub policy: Option<String>,
    pub message: String,
}
