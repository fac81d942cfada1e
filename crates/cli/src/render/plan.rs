//! A deployment whose parts have been loaded and found to agree.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use toolgate_admin::Role;
use toolgate_authz::Rules;
use toolgate_filter::config::{Enforcement, Identity, IdentitySource};

use super::upstream::{self, Upstream};
use crate::deployment::sources::load_rules;
use crate::deployment::{Address, CatalogFile, Deployment, Jwt};
use crate::text::shown;

/// Under `run` without `forward_caller`, it names the caller to the bridges alone.
pub const BRIDGE_CALLER_HEADER: &str = "x-toolgate-caller";

pub struct Plan {
    pub deployment: Deployment,
    pub catalog: CatalogFile,
    /// `None` if the deployment has no policies of its own.
    pub rules: Option<Rules>,
    pub servers: Vec<Upstream>,
    pub identity: Option<Identity>,
    /// What the operator should know, whatever the target.
    pub notes: Vec<String>,
    /// For `run`, which changes its Envoy's configuration while it serves.
    pub is_live: bool,
}

impl Plan {
    pub fn new(deployment: Deployment) -> Result<Self> {
        Self::offline(Deployment { describes_proxy: true, ..deployment })
    }

    /// For a question about a call, which configures no proxy.
    pub fn offline(deployment: Deployment) -> Result<Self> {
        let catalog = deployment.load_catalog()?;
        let servers = upstream::all(&deployment, &catalog.catalog)?;
        let mut notes: Vec<_> =
            catalog.catalog.warnings().iter().map(ToString::to_string).collect();
        let is_routed = |url: &String| servers.iter().any(|server| server.id == *url);
        for server in catalog.catalog.servers().iter().filter(|server| !is_routed(&server.url)) {
            let name = shown(&server.display_name);
            notes.push(format!("the stdio server {name} has no `command` under `routes`"));
        }
        if deployment.enforcement == Enforcement::Advisory {
            notes.push("`enforcement: advisory` refuses nothing".into());
        }
        if let Some(jwt) = &deployment.jwt {
            check_jwt(jwt)?;
        } else if let Some(server) = servers.iter().find(|it| !it.route.audiences.is_empty()) {
            bail!("the `audiences` of {server} need a `jwt` section, or nothing checks them");
        }
        ensure!(
            deployment.uses_service() || !deployment.holds_responses(),
            "`resources`, `prompts` and detectors that give a label need `policies`"
        );
        let rules = match deployment.policies {
            Some(_) => Some(load_rules(&deployment)?),
            None => None,
        };
        notes.extend(rules.iter().flat_map(Rules::warnings).map(ToString::to_string));
        let identity = identity(&deployment)?;
        notes.extend(rules.iter().flat_map(|rules| groups_without_approver(&deployment, rules)));
        Ok(Self { identity, deployment, catalog, rules, servers, notes, is_live: false })
    }

    pub fn has_server(&self, id: &str) -> bool {
        self.servers.iter().any(|server| server.id == id)
    }

    /// A bridge that did not know its callers would give two of them one process.
    pub fn names_caller_to_bridges(&self) -> bool {
        self.deployment.forward_caller.is_none()
            && self.identity.is_some()
            && self.servers.iter().any(|server| server.socket.is_some())
    }

    /// Where the JWT filter must leave a token's claims.
    pub fn payload_key(&self) -> &str {
        self.identity
            .as_ref()
            .and_then(|identity| identity.payload_key.as_deref())
            .unwrap_or("payload")
    }
}

/// A `jwt` section implies its identity, and the claims that policy declares are passed to it.
fn identity(deployment: &Deployment) -> Result<Option<Identity>> {
    let mut identity = deployment.identity.clone();
    if identity.is_none() && deployment.jwt.is_some() {
        identity = Some(serde_json::from_value(json!({"source": "jwt"}))?);
    }
    if let Some(identity) = identity.as_mut().filter(|it| it.source == IdentitySource::Jwt) {
        identity.claims.extend(deployment.service.claims.keys().cloned());
        identity.claims.sort();
        identity.claims.dedup();
    }
    Ok(identity)
}

fn groups_without_approver(deployment: &Deployment, rules: &Rules) -> BTreeSet<String> {
    let service = &deployment.service;
    let approvers = || service.operators.iter().filter(|it| it.roles.contains(&Role::Approver));
    let provider_has_some =
        service.oidc.as_ref().is_some_and(|it| it.roles.contains_key(&Role::Approver));
    let has_approver =
        |group: &&str| provider_has_some || approvers().any(|it| it.groups.contains(*group));
    let note = |group| {
        format!(
            "no operator with the role `approver` is in the group `{}`, so nobody can approve its calls",
            shown(group)
        )
    };
    rules.approver_groups().filter(|group| !has_approver(group)).map(note).collect()
}

fn check_jwt(jwt: &Jwt) -> Result<()> {
    ensure!(!jwt.issuer.is_empty(), "`jwt.issuer` is empty, so any issuer's token would do");
    ensure!(
        jwt.jwks_uri.is_some() != jwt.jwks_file.is_some(),
        "`jwt` needs either `jwks_uri` or `jwks_file`"
    );
    let Some(uri) = &jwt.jwks_uri else { return Ok(()) };
    let url =
        reqwest::Url::parse(uri).with_context(|| format!("`jwt.jwks_uri` is {}", shown(uri)))?;
    let local = Address::of(&url).is_some_and(|address| address.is_loopback());
    ensure!(
        url.scheme() == "https" || url.scheme() == "http" && local,
        "`jwt.jwks_uri` must be https, or whoever is on its path can mint tokens"
    );
    Ok(())
}
