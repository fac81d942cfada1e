//! `service.operators` and `service.oidc`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_admin::Role;
use toolgate_json::printable;

use crate::http::secure_url;

const MAX_NAME_CHARS: usize = 200;

/// An operator with a token of their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NamedOperator {
    /// What the audit chain calls them.
    pub name: String,
    /// The SHA-256 of their token in hex, as `toolgate operator token` prints it.
    pub token_sha256: String,
    pub roles: BTreeSet<Role>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<String>,
}

/// Admits people from an OpenID provider, by their ID tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Oidc {
    /// Exactly as the provider's tokens have it in `iss`.
    pub issuer: String,
    /// The client that you registered for Toolgate's operators, and for nothing else.
    pub client_id: String,
    /// The ID token's claim with the person's groups, or a dotted path to it. Default `groups`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups_claim: Option<String>,
    /// For each role, the groups that have it.
    pub roles: BTreeMap<Role, BTreeSet<String>>,
    /// What a sign-in asks for besides `openid`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// Trust only these authorities for the provider's certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
}

impl NamedOperator {
    pub(super) fn digest(&self) -> Option<[u8; 32]> {
        hex::decode(&self.token_sha256).ok()?.try_into().ok()
    }
}

/// Fails with the key at fault, for what the service would refuse at its start.
pub fn check_operators(operators: &[NamedOperator], oidc: Option<&Oidc>) -> Result<()> {
    let mut digests = HashSet::new();
    for (place, operator) in operators.iter().enumerate() {
        let key = format!("service.operators[{place}]");
        let name = &operator.name;
        ensure!(
            !name.trim().is_empty() && printable(name, MAX_NAME_CHARS) == *name,
            "`{key}.name` must have 1 to {MAX_NAME_CHARS} printable characters"
        );
        let digest = operator.digest();
        ensure!(
            digest.is_some(),
            "`{key}.token_sha256` must be 64 hex digits, as `toolgate operator token` prints them"
        );
        ensure!(digests.insert(digest), "`{key}.token_sha256` is another operator's too");
        ensure!(!operator.roles.is_empty(), "`{key}.roles` needs auditor, approver or admin");
    }
    let Some(oidc) = oidc else { return Ok(()) };
    ensure!(
        secure_url(&oidc.issuer).is_some_and(|url| url.fragment().is_none()),
        "`service.oidc.issuer` must be an https:// URL, or an http:// URL on loopback"
    );
    ensure!(!oidc.client_id.is_empty(), "`service.oidc.client_id` is empty");
    ensure!(
        oidc.roles.values().any(|groups| !groups.is_empty()),
        "`service.oidc.roles` gives no group a role, so nobody could sign in"
    );
    Ok(())
}
