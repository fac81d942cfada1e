//! What the service loads for a deployment.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use toolgate_authz::{Callers, PolicyOptions, PolicySettings, Rules, Sources};
use toolgate_filter::config::IdentitySource;

use super::{Deployment, catalog_file};

pub fn sources(deployment: &Deployment) -> Result<Sources> {
    let service = &deployment.service;
    let catalog = deployment.catalog_path()?.to_owned();
    Ok(Sources {
        catalogs: [catalog].into_iter().chain(service.extra_catalogs.clone()).collect(),
        read_catalog: catalog_file::read,
        catalog_options: deployment.catalog_options(),
        catalog_hash: deployment.catalog_hash.clone(),
        policies: policies(deployment)?,
        policy_options: policy_options(deployment),
        bundle_hash: service.bundle_hash.clone(),
    })
}

pub fn load_rules(deployment: &Deployment) -> Result<Rules> {
    sources(deployment)?.load_with(&policy_settings(deployment))
}

pub fn policy_settings(deployment: &Deployment) -> PolicySettings {
    let mut settings = PolicySettings::default();
    settings.path_arguments.clone_from(&deployment.service.path_arguments);
    settings.record_arguments.clone_from(&deployment.service.record_arguments);
    settings.detectors.clone_from(&deployment.detectors);
    settings.resources.clone_from(&deployment.resources);
    settings.prompts.clone_from(&deployment.prompts);
    settings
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
