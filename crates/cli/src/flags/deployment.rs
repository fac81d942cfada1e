//! The flags that name the deployment file, and override its keys.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toolgate_catalog::ToolNames;

use crate::deployment::{Deployment, FILE_NAME};
use crate::files;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ConfigArg {
    /// The deployment file [default: toolgate.yaml, if it exists]
    #[arg(long, short, env = "TOOLGATE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigArg {
    pub fn path(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new(FILE_NAME)).filter(|path| path.exists()))
    }

    /// All defaults if there is no file.
    pub fn load(&self) -> Result<Deployment> {
        let Some(path) = self.path() else { return Ok(Deployment::default()) };
        Deployment::parse(&files::read_text(path)?, path)
    }
}

#[derive(clap::Args)]
pub struct PinArg {
    /// Refuse a catalog with any other hash
    #[arg(long, value_name = "HASH", env = toolgate_filter::PIN_VARIABLE)]
    catalog_hash: Option<String>,
}

impl PinArg {
    pub fn apply(&self, deployment: &mut Deployment) {
        deployment.catalog_hash = self.catalog_hash.clone().or(deployment.catalog_hash.take());
    }
}

#[derive(clap::Args)]
pub struct ToolNamesArg {
    /// `exact` allows capitals in tool names
    #[arg(long, value_name = "RULE", value_parser = PossibleValuesParser::new(["lowercase", "exact"])
        .map(|rule| if rule == "exact" { ToolNames::Exact } else { ToolNames::Lowercase }))]
    tool_names: Option<ToolNames>,
}

impl ToolNamesArg {
    pub fn apply(&self, deployment: &mut Deployment) {
        deployment.tool_names = self.tool_names.unwrap_or(deployment.tool_names);
    }
}

#[derive(clap::Args)]
pub struct CatalogArgs {
    #[command(flatten)]
    config: ConfigArg,
    /// The catalog [default: the deployment file's]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    #[command(flatten)]
    pin: PinArg,
    #[command(flatten)]
    names: ToolNamesArg,
}

impl CatalogArgs {
    pub fn deployment(&self) -> Result<Deployment> {
        let mut deployment = self.config.load()?;
        deployment.catalog = self.catalog.clone().or(deployment.catalog);
        self.pin.apply(&mut deployment);
        self.names.apply(&mut deployment);
        Ok(deployment)
    }
}

#[derive(clap::Args)]
pub struct DeploymentArgs {
    #[command(flatten)]
    catalog: CatalogArgs,
    /// The Cedar bundle's directory
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
}

impl DeploymentArgs {
    pub fn deployment(&self) -> Result<Deployment> {
        let mut deployment = self.catalog.deployment()?;
        deployment.policies = self.policies.clone().or(deployment.policies);
        Ok(deployment)
    }
}

#[derive(clap::Args)]
pub struct Listeners {
    /// Where agents connect [default: 127.0.0.1:10000]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Envoy's admin interface [default: 127.0.0.1:9901]
    #[arg(long, value_name = "IP:PORT")]
    admin_listen: Option<SocketAddr>,
}

impl Listeners {
    pub fn apply(&self, deployment: &mut Deployment) {
        let envoy = &mut deployment.envoy;
        envoy.listen = self.listen.unwrap_or(envoy.listen);
        envoy.admin_listen = self.admin_listen.unwrap_or(envoy.admin_listen);
    }
}
