//! `toolgate render`: ready configuration for a proxy.

pub mod envoy;
mod envoy_gateway;
mod istio;
mod kubernetes;
mod plan;
mod plugin;
pub mod routes;
pub mod upstream;
mod workload;
mod xds;
mod yaml;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

pub use self::plan::Plan;
pub use self::plugin::Binding;
use crate::catalog::ToolNamesArg;
use crate::deployment::{Address, ConfigArg, Deployment, PinArg};
use crate::{Outcome, files};

#[derive(clap::Subcommand)]
pub enum Command {
    /// A whole bootstrap for a plain Envoy
    Envoy {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        listeners: Listeners,
        /// The authorization service's address
        #[arg(long, value_name = "HOST:PORT")]
        authz: Option<Address>,
        /// Where Envoy finds the module, which `toolgate module` writes [default: toolgate.wasm]
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
    },
    /// Manifests for an Istio sidecar, gateway or waypoint, and for the service
    Istio {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        cluster: kubernetes::Flags,
        #[command(flatten)]
        istio: istio::Flags,
    },
    /// Manifests for an Envoy Gateway's listener, and for the service
    EnvoyGateway {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        cluster: kubernetes::Flags,
    },
    /// The filter's configuration alone, for an Envoy that you configure yourself
    PluginConfig {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        flags: PluginFlags,
    },
}

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    config: ConfigArg,
    /// The catalog
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    #[command(flatten)]
    pin: PinArg,
    /// The Cedar bundle's directory
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
    #[command(flatten)]
    names: ToolNamesArg,
}

impl Common {
    pub fn deployment(&self) -> Result<Deployment> {
        let mut deployment = self.config.load()?;
        deployment.catalog = self.catalog.clone().or(deployment.catalog);
        self.pin.apply(&mut deployment);
        deployment.policies = self.policies.clone().or(deployment.policies);
        self.names.apply(&mut deployment);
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

#[derive(clap::Args)]
pub struct PluginFlags {
    /// The Envoy cluster of the authorization service [default: toolgate_authz, if one is used]
    #[arg(long, value_name = "NAME")]
    authz_cluster: Option<String>,
    /// The url or display_name of the one server that the proxy fronts
    #[arg(long)]
    server: Option<String>,
    /// An Envoy route or cluster, and the server behind it
    #[arg(long, value_name = "NAME=SERVER", value_parser = pair, conflicts_with = "server")]
    route: Vec<(String, String)>,
    /// How to carry the catalog; `text` and `gzip` survive tools that rewrite JSON
    #[arg(long, value_name = "FORM", default_value = "array", value_parser = ["array", "text", "gzip"])]
    catalog_as: String,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("an = is missing")?;
    Ok((key.into(), value.into()))
}

pub struct Rendered {
    documents: Vec<Value>,
    pub notes: Vec<String>,
}

impl Rendered {
    /// The notes head the text too, where a later reader finds them.
    pub fn text(&self, plan: &Plan) -> Result<String> {
        let mut text = yaml::comment("Written by `toolgate render`. Edit toolgate.yaml, not this.");
        text += &yaml::comment(&format!("Catalog {}", plan.catalog.catalog.hash()));
        text.extend(self.notes.iter().map(|note| yaml::comment(&format!("Warning: {note}"))));
        let documents = self.documents.iter().map(yaml::document).collect::<Result<Vec<_>>>()?;
        Ok(text + &documents.join("---\n"))
    }
}

pub fn run(command: Command) -> Result<Outcome> {
    match command {
        Command::Envoy { common, listeners, authz, module } => {
            let mut deployment = common.deployment()?;
            listeners.apply(&mut deployment);
            deployment.envoy.module = module.or(deployment.envoy.module);
            if authz.is_some() {
                deployment.authz.get_or_insert_default().address = authz;
            }
            print(deployment, envoy::render)
        }
        Command::Istio { common, cluster, istio } => {
            let mut deployment = common.deployment()?;
            cluster.apply(&mut deployment);
            istio.apply(&mut deployment);
            print(deployment, |plan| istio::render(plan, &istio))
        }
        Command::EnvoyGateway { common, cluster } => {
            let mut deployment = common.deployment()?;
            cluster.apply(&mut deployment);
            print(deployment, envoy_gateway::render)
        }
        Command::PluginConfig { common, flags } => print_plugin(common.deployment()?, &flags),
    }
}

fn print(deployment: Deployment, target: impl Fn(&Plan) -> Result<Rendered>) -> Result<Outcome> {
    let plan = Plan::new(deployment)?;
    let rendered = target(&plan)?;
    warn(&rendered.notes);
    files::print(&rendered.text(&plan)?)?;
    Ok(Outcome::Fine)
}

pub fn warn(notes: &[String]) {
    notes.iter().for_each(|note| eprintln!("warning: {note}"));
}

fn print_plugin(deployment: Deployment, flags: &PluginFlags) -> Result<Outcome> {
    let plan = Plan::new(deployment)?;
    let id = |name| anyhow::Ok(upstream::choose(&plan.servers, name)?.id.clone());
    let binding = if !flags.route.is_empty() {
        let routes = flags.route.iter().map(|(name, server)| Ok((name.clone(), id(Some(server))?)));
        Binding::Many(routes.collect::<Result<_>>()?)
    } else if flags.server.is_some() || plan.servers.len() == 1 {
        Binding::One(id(flags.server.as_deref())?)
    } else {
        warn(&["clusters must have the names under `servers`; --route gives others".into()]);
        Binding::by_cluster(&plan.servers, upstream::Upstream::cluster)
    };
    let default = plan.deployment.uses_service().then_some(xds::AUTHZ_CLUSTER);
    let plugin = plan.plugin(binding, flags.authz_cluster.as_deref().or(default), None)?;
    warn(&plan.notes);
    for server in &plan.servers {
        warn(&server.unenforced_pins("that is for your cluster to do").collect::<Vec<_>>());
    }
    match flags.catalog_as.as_str() {
        "text" => files::print_json(&plugin.with_catalog_as_text()?)?,
        "gzip" => files::print_json(&plugin.with_catalog_compressed()?)?,
        _ => files::print(&plugin.text()?)?,
    }
    Ok(Outcome::Fine)
}
