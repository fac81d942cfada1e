//! Tells the operator what is in force.

use anyhow::Result;

use crate::admin::operator_token;
use crate::deployment::Deployment;
use crate::files;
use crate::render::{Plan, sign_in};
use crate::text::{counted, shown};

pub fn start(plan: &Plan, takes_changes: bool) -> Result<()> {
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
    }
    let changes = if takes_changes { "take effect by themselves" } else { "need a restart" };
    lines.push(format!("Ready. Saved changes {changes}, and Ctrl-C stops it all."));
    files::print(&lines.join("\n"))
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
