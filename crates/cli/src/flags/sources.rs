//! The flags that say what policy is validated against.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use toolgate_authz::{ClaimType, Numbers};
use toolgate_catalog::ToolNames;

use super::ConfigArg;
use crate::deployment::Deployment;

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

/// A value spelled as in `toolgate.yaml`.
fn keyword<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

fn claim(text: &str) -> Result<(String, ClaimType)> {
    let (name, claim_type) = text.rsplit_once('=').context("expected NAME=TYPE")?;
    Ok((name.to_owned(), keyword(claim_type)?))
}
