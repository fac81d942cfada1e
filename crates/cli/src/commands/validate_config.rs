//! `toolgate validate-config`

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;
use toolgate_authz::Problems;
use toolgate_catalog::LoadError;

use super::Outcome;
use crate::deployment::Deployment;
use crate::flags::{ConfigArg, PinArg};
use crate::render::{self, Binding, Plan, exempt};
use crate::text::counted;
use crate::{files, provider};

#[derive(clap::Args)]
#[group(id = "validate-config")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    pin: PinArg,
    /// Do not ask the identity provider whether clients could sign in
    #[arg(long)]
    offline: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct DeploymentCheck {
    catalog_hash: Option<String>,
    bundle_hash: Option<String>,
    faults: Vec<String>,
    warnings: Vec<String>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let path = args.config.path().context("there is no toolgate.yaml; give --config")?;
    let check = Deployment::parse(&files::read_text(path)?, path)
        .and_then(|deployment| examine(deployment, args))
        .unwrap_or_else(|error| DeploymentCheck {
            faults: faults(&error),
            ..DeploymentCheck::default()
        });
    if args.json {
        files::print_json(&check)?;
    } else {
        files::print(&check.text())?;
    }
    Ok(Outcome::fine_if(check.faults.is_empty()))
}

fn examine(mut deployment: Deployment, args: &Args) -> Result<DeploymentCheck> {
    args.pin.apply(&mut deployment);
    // Only a warning, since the proxy may run on another host.
    let missing = deployment.proxy_files().filter(|file| !file.exists());
    let mut warnings: Vec<_> =
        missing.map(|file| format!("{} does not exist here", file.display())).collect();
    for credential in deployment.routes.iter().filter_map(|route| route.credential.as_ref()) {
        credential.check()?;
        if credential.is_local() {
            warnings.extend(credential.read().err().map(|error| format!("{error:#}")));
        }
    }

    warnings.extend(deployment.exposure());

    let mut plan = Plan::new(deployment)?;
    for server in plan.servers.iter_mut().filter(|server| server.is_started_by_run()) {
        server.socket = Some(PathBuf::from("bridge"));
    }
    let faults = exempt::unrouted(&plan)?;
    let binding = Binding::by_cluster(&plan.servers, |server| server.cluster.clone());
    plan.plugin(binding, plan.deployment.uses_service().then_some("authz"), None)?;
    match render::envoy::render(&plan) {
        Ok(rendered) => warnings.extend(rendered.notes),
        // The deployment may be meant for a mesh.
        Err(error) => {
            warnings.push(format!("`run` and `render envoy` would refuse it: {error:#}"));
            warnings.extend(plan.notes);
        }
    }
    warnings.retain(|warning| !faults.contains(warning));
    if let Some(jwt) = plan.deployment.jwt.as_ref().filter(|_| !args.offline) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        warnings.extend(runtime.block_on(provider::doubts(jwt)));
    }
    if !plan.deployment.uses_service() {
        warnings.push("without `policies` or `authz`, there is no policy and no audit".into());
    }
    if plan.identity.is_none() && plan.rules.is_some() {
        warnings.push("without `identity` or `jwt`, all callers share one session".into());
    }
    Ok(DeploymentCheck {
        catalog_hash: Some(plan.catalog.catalog.hash().to_owned()),
        bundle_hash: plan.rules.map(|rules| rules.bundle_hash().to_owned()),
        faults,
        warnings,
    })
}

/// A catalog or a bundle may have many.
fn faults(error: &anyhow::Error) -> Vec<String> {
    if let Some(LoadError { faults }) = error.downcast_ref() {
        // The outermost context is the catalog's path.
        faults.iter().map(|fault| format!("{error}: {fault}")).collect()
    } else if let Some(Problems(problems)) = error.downcast_ref() {
        problems.iter().map(ToString::to_string).collect()
    } else {
        vec![format!("{error:#}")]
    }
}

impl DeploymentCheck {
    fn text(&self) -> String {
        let mut lines: Vec<_> = self.faults.iter().map(|fault| format!("fault: {fault}")).collect();
        lines.extend(self.warnings.iter().map(|warning| format!("warning: {warning}")));
        lines.extend(self.catalog_hash.iter().map(|hash| format!("catalog {hash}")));
        lines.extend(self.bundle_hash.iter().map(|hash| format!("bundle  {hash}")));
        lines.push(match self.faults.len() {
            0 => "The deployment is valid.".into(),
            faults => format!("The deployment does not load: {}.", counted(faults, "fault")),
        });
        lines.join("\n")
    }
}
