//! The flags that say what policy is validated against.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use toolgate_authz::{Callers, ClaimType, Numbers, PolicyOptions, Sources};
use toolgate_catalog::ToolNames;
use toolgate_filter::config::IdentitySource;

use crate::deployment::{ConfigArg, Deployment};

#[derive(clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    file: ConfigArg,
    /// A catalog, or a directory of them; repeat it during a rollout
    #[arg(long, value_name = "FILE")]
    catalog: Vec<PathBuf>,
    /// The policy bundle
    #[arg(long, visible_alias = "bundle-path", value_name = "DIR")]
    policies: Option<PathBuf>,
    /// `exact` admits capitals in tool names
    #[arg(long, value_name = "lowercase|exact", value_parser = keyword::<ToolNames>)]
    tool_names: Option<ToolNames>,
    /// A claim that policies may read, of type string, long, bool or string_set
    #[arg(long, value_name = "NAME=TYPE", value_parser = claim)]
    claim: Vec<(String, ClaimType)>,
    /// The Cedar type of arguments of type `number` [default: decimal]
    #[arg(long, value_name = "decimal|long", value_parser = keyword::<Numbers>)]
    numbers: Option<Numbers>,
}

impl SourceArgs {
    pub fn file(&self) -> Option<&Path> {
        self.file.path()
    }

    /// The deployment file, with these flags laid over it.
    pub fn deployment(&self) -> Result<Deployment> {
        let mut deployment = self.file.load()?;
        if let Some((first, others)) = self.catalog.split_first() {
            deployment.catalog = Some(first.clone());
            deployment.service.extra_catalogs = others.to_vec();
        }
        deployment.policies = self.policies.clone().or(deployment.policies);
        deployment.tool_names = self.tool_names.unwrap_or(deployment.tool_names);
        deployment.service.claims.extend(self.claim.iter().cloned());
        deployment.service.numbers = self.numbers.unwrap_or(deployment.service.numbers);
        Ok(deployment)
    }
}

/// What the service loads for this deployment.
pub fn sources(deployment: &Deployment) -> Result<Sources> {
    let service = &deployment.service;
    let catalog = deployment.catalog_path()?.to_owned();
    Ok(Sources {
        catalogs: [catalog].into_iter().chain(service.extra_catalogs.clone()).collect(),
        read_catalog: crate::catalog::read,
        catalog_options: deployment.catalog_options(),
        catalog_hash: deployment.catalog_hash.clone(),
        policies: policies(deployment)?,
        policy_options: policy_options(deployment),
        bundle_hash: service.bundle_hash.clone(),
    })
}

pub fn policy_options(deployment: &Deployment) -> PolicyOptions {
    let Deployment { identity, jwt, service, .. } = deployment;
    let callers = match identity {
        Some(identity) if identity.source != IdentitySource::Jwt => Callers::Named,
        Some(identity) if identity.groups_claim.is_some() => Callers::WithGroups,
        Some(_) => Callers::WithClaims,
        None if jwt.is_some() => Callers::WithClaims,
        None if deployment.describes_proxy => Callers::Anonymous,
        // The file may be the service's alone, and the proxies configured elsewhere.
        None => Callers::default(),
    };
    PolicyOptions { claims: service.claims.clone(), numbers: service.numbers, callers }
}

pub fn policies(deployment: &Deployment) -> Result<PathBuf> {
    let remedy = "no policy bundle: give --policies, or set `policies` in toolgate.yaml";
    let policies = deployment.policies.clone().context(remedy)?;
    ensure!(policies.is_dir(), "the policy bundle {} is not a directory", policies.display());
    Ok(policies)
}

/// A value spelled as in `toolgate.yaml`.
fn keyword<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

fn claim(text: &str) -> Result<(String, ClaimType)> {
    let (name, claim_type) = text.rsplit_once('=').context("expected NAME=TYPE")?;
    Ok((name.to_owned(), keyword(claim_type)?))
}
