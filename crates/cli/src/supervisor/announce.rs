//! Tells the operator what is in force.

use std::net::SocketAddr;

use anyhow::Result;
use reqwest::Url;
use toolgate_authz::console_link;

use crate::admin::operator_token;
use crate::deployment::Deployment;
use crate::deployment::service::Settings;
use crate::files;
use crate::render::{Plan, sign_in};
use crate::text::{counted, shown};

pub fn start(plan: &Plan, link_code: Option<&str>, takes_changes: bool) -> Result<()> {
    let Deployment { envoy, service, policies, .. } = &plan.deployment;
    let mut lines = servers(plan);
    lines.push(format!("Envoy's admin interface: http://{}", envoy.admin_listen));
    if policies.is_some()
        && let Some(admin) = service.admin_listen
    {
        lines.push(format!("The service's admin port: {admin}"));
        if operator_token().is_none() && !service.names_operators() {
            let remedy = "set TOOLGATE_OPERATOR_TOKEN before you start";
            lines.push(format!("  To use `toolgate audit`, `session` and `exception`, {remedy}."));
        }
        let console = console_address(service, admin)?;
        lines.push(match link_code {
            Some(code) => format!(
                "The console, by a link that signs you in once:\n  {}",
                console_link(&console, code)
            ),
            None => format!("The console: {console}"),
        });
    }
    let changes = if takes_changes { "take effect by themselves" } else { "need a restart" };
    lines.push(format!("Ready. Saved changes {changes}, and Ctrl-C stops it all."));
    files::print(&lines.join("\n"))
}

fn console_address(service: &Settings, admin: SocketAddr) -> Result<Url> {
    let scheme = if service.admin_tls.is_some() { "https" } else { "http" };
    match service.console.clone().unwrap_or_default().options()?.url {
        Some(url) => Ok(url),
        None => Ok(format!("{scheme}://{admin}/console/").parse()?),
    }
}

pub fn change(plan: &Plan) {
    let mut lines = servers(plan);
    lines.push(format!("The change is in force, with catalog {}.", plan.catalog.catalog.hash()));
    // A terminal that has gone must not stop the proxy.
    let _ = files::print(&lines.join("\n"));
}

fn servers(plan: &Plan) -> Vec<String> {
    let tools = counted(plan.catalog.catalog.tools().len(), "tool");
    let mut lines = vec![format!("Guarding {tools}. Point agents at:")];
    for server in &plan.servers {
        let url = sign_in::public_url(plan, server);
        let url = url.unwrap_or_else(|| sign_in::local_url(plan, server));
        lines.push(format!("  {}  for {server}", shown(&url)));
    }
    lines
}
