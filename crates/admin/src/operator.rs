//! Who uses the admin routes.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Reads evidence, sessions, exceptions and drift blocks.
    Auditor,
    /// Decides approvals.
    Approver,
    /// Does all else, reading included.
    Admin,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Auditor, Self::Approver, Self::Admin];
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auditor => "auditor",
            Self::Approver => "approver",
            Self::Admin => "admin",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Operator {
    /// Null for the shared token, which names nobody.
    pub name: Option<String>,
    pub roles: BTreeSet<Role>,
    pub groups: BTreeSet<String>,
}

/// What a program needs to get an ID token that the service accepts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignInSettings {
    pub issuer: String,
    pub client_id: String,
    /// Besides `openid`.
    pub scopes: Vec<String>,
}
