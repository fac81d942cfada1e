//! The plugin configuration, as the filter reads it and `toolgate render` writes it.

mod catalog_source;
mod repair;
mod sign_in;
mod whole;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolgate_catalog::{LoadError, Sensitivity, ToolNames};

pub use self::catalog_source::CatalogSource;
pub use self::repair::Repair;
pub use self::sign_in::{SignIn, SignInRoute};
pub use self::whole::{Additions, WholeConfig};

/// The environment variable that may hold the catalog's pin.
pub(crate) const PIN_VARIABLE: &str = "CMCP_CATALOG_HASH";

/// Other programs build this field by field, so a new key goes into [`Additions`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub catalog: CatalogSource,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catalog_hash: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authz: Option<Authz>,
    /// The `url` or `display_name` of the catalog server that this proxy fronts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// From an Envoy route name, or else cluster name, to a server's `url` or `display_name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub servers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_names: ToolNames,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sensitivity: Sensitivity,
    #[serde(default, skip_serializing_if = "is_default")]
    pub enforcement: Enforcement,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusals: RefusalStyle,
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: DriftMode,
    /// Exact paths, or prefixes that end in `/*`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exempt_paths: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub methods: Methods,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// Log one JSON line for each decision, for proxies whose access log cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log_decisions: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Authz {
    pub cluster: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authority: Option<String>,
    #[serde(default = "Authz::default_timeout_ms")]
    pub timeout_ms: u32,
    /// Request headers to send along. Apart from trace context, none is sent by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forward_headers: Vec<String>,
}

impl Authz {
    pub fn default_timeout_ms() -> u32 {
        2000
    }
}

/// Where the caller's verified identity comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub source: IdentitySource,
    /// For `jwt`: the provider's `payload_in_metadata`. Default `payload`, as in Istio.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload_key: Option<String>,
    /// For `jwt`: the claim that names the caller. Default `sub`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject_claim: Option<String>,
    /// For `jwt`: the claims to pass to policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Vec<String>,
    /// For `jwt`: the claim that lists the caller's groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups_claim: Option<String>,
    /// For `jwt`: a claim that narrows the caller's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_claim: Option<String>,
    /// For `header`: a header that a trusted hop always sets to the caller's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted_header: Option<String>,
    /// A header that a trusted hop always sets, and that narrows the caller's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted_session_header: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum IdentitySource {
    /// The claims of a token that Envoy's `jwt_authn` filter verified.
    Jwt,
    /// The SPIFFE id in the mTLS peer's certificate.
    Spiffe,
    /// The peer's mesh identity: from its tunnel in an ambient mesh, or else from its certificate.
    Istio,
    /// The header named by `trusted_header`.
    Header,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Enforcement {
    #[default]
    Enforcing,
    /// Change nothing, and record what would have happened.
    Advisory,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RefusalStyle {
    /// HTTP 200 with an answer that MCP clients understand.
    #[default]
    Mcp,
    /// An HTTP error status, which ends some clients' sessions.
    Http,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum DriftMode {
    /// Hide a changed tool and refuse its calls.
    #[default]
    Block,
    /// List the approved definition in its place.
    Log,
}

/// Changes to the JSON-RPC methods that pass, which are by default those of the MCP revisions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Methods {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest request body.
    pub request_bytes: usize,
    /// The largest JSON response or stream event.
    pub result_bytes: usize,
    /// The deepest nesting of arrays and objects in a message.
    pub depth: usize,
    /// All the request and response bytes that one worker's filter may hold at once.
    pub held_bytes: usize,
}

impl Limits {
    /// The most of a response that waits for the authorizer: a result, and what comes with it.
    /// Envoy's buffer must hold as much.
    pub fn backlog_bytes(self) -> usize {
        self.result_bytes.saturating_add(1 << 20)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { request_bytes: 4 << 20, result_bytes: 16 << 20, depth: 64, held_bytes: 128 << 20 }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("the plugin configuration is invalid: {0}")]
    Syntax(String),
    #[error("`{key}` {problem}")]
    Key { key: &'static str, problem: String },
    #[error("the proxy gives no random numbers: {0}")]
    Host(String),
    #[error(transparent)]
    Catalog(#[from] LoadError),
}

pub(crate) fn key_error(key: &'static str, problem: impl Into<String>) -> ConfigError {
    ConfigError::Key { key, problem: problem.into() }
}
