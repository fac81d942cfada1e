//! A whole bootstrap for a plain Envoy.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use toolgate_filter::config::IdentitySource;

use super::plugin::{Binding, Plugin};
use super::upstream::Upstream;
use super::xds::{self, AUTHZ_CLUSTER};
use super::{
    Plan, Rendered, browsers, cluster, credential, exempt, jwt, listener, sign_in, tls,
    virtual_hosts,
};
use crate::deployment::Deployment;

pub const WASM_FILTER: &str = "toolgate";
pub const WASM_KIND: &str = "filters.http.wasm.v3.Wasm";

/// All that `run` can change while Envoy serves.
#[derive(Default)]
pub struct Parts {
    pub clusters: Vec<Value>,
    pub jwt_filter: Value,
    pub wasm_filter: Value,
    pub route_config: Value,
    pub notes: Vec<String>,
}

pub fn render(plan: &Plan) -> Result<Rendered> {
    let Parts { clusters, jwt_filter, wasm_filter, route_config, notes } = parts(plan)?;
    let jwt_filter = plan.deployment.jwt.as_ref().map(|_| jwt_filter);
    let checks = jwt_filter.into_iter().chain([wasm_filter]).collect();
    let listener = listener::listener(plan, json!({"route_config": route_config}), checks)?;
    Ok(Rendered { documents: vec![bootstrap(plan, listener, clusters)?], notes })
}

pub fn parts(plan: &Plan) -> Result<Parts> {
    let deployment = &plan.deployment;
    check_identity(plan)?;
    let mut notes = plan.notes.clone();
    notes.extend(exempt::unrouted(plan)?);
    notes.extend(sign_in::doubts(plan)?);
    if !deployment.envoy.admin_listen.ip().is_loopback() {
        notes.push("whoever reaches `envoy.admin_listen` can stop the proxy".into());
    }
    notes.extend(browsers::doubt(deployment));
    let mut clusters = Vec::new();
    for server in &plan.servers {
        server.check_reachable()?;
        credential::check_local(plan, server, &mut notes)?;
        let tls = tls::server_tls(server, |ca| Ok(xds::file(ca)), &mut notes)?;
        clusters.push(match &server.socket {
            Some(socket) => cluster::bridge(&server.cluster, socket),
            None => cluster::http(&server.cluster, &server.address, tls),
        });
    }
    if let Some(jwt) = &deployment.jwt {
        clusters.extend(jwt::keys_cluster(jwt, jwt::KEYS_CLUSTER, |ca| Ok(xds::file(ca)))?);
    }
    let route_config = json!({
        "name": listener::NAME,
        // The port stays in the header, since the filter writes it into sign-in's URLs.
        "ignore_port_in_host_matching": true,
        "virtual_hosts": virtual_hosts::all(plan)?,
    });
    let (jwt_filter, wasm_filter) = (jwt::filter(plan)?, wasm_filter(plan, &plugin(plan, [])?)?);
    Ok(Parts { clusters, jwt_filter, wasm_filter, route_config, notes })
}

pub(super) fn bootstrap(plan: &Plan, listener: Value, mut clusters: Vec<Value>) -> Result<Value> {
    let deployment = &plan.deployment;
    if deployment.uses_service() {
        clusters.push(authz_cluster(deployment)?);
    }
    let connections = xds::extension(
        "envoy.resource_monitors.global_downstream_max_connections",
        "resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
        json!({"max_active_downstream_connections": 50_000}),
    );
    Ok(json!({
        "admin": {"address": xds::socket(&deployment.envoy.admin_listen.into())},
        "overload_manager": {"resource_monitors": [connections]},
        "stats_config": {"stats_tags": stats_tags()},
        "static_resources": {"listeners": [listener], "clusters": clusters},
    }))
}

fn check_identity(plan: &Plan) -> Result<()> {
    let Deployment { jwt, envoy, .. } = &plan.deployment;
    let verifies_peers = envoy.tls.as_ref().is_some_and(|tls| tls.ca_file.is_some());
    match plan.identity.as_ref().map(|identity| identity.source) {
        Some(IdentitySource::Jwt) if jwt.is_none() => {
            bail!("`identity.source: jwt` needs a `jwt` section, so that Envoy verifies tokens")
        }
        Some(IdentitySource::Spiffe) if !verifies_peers => {
            bail!("`identity.source: spiffe` needs `envoy.tls` with a `ca_file`")
        }
        Some(IdentitySource::Istio) => bail!("`identity.source: istio` needs `render istio`"),
        _ => Ok(()),
    }
}

/// It knows the plan's servers by their clusters, and by those that they have in `also`.
pub(super) fn plugin<'p>(
    plan: &'p Plan,
    also: impl IntoIterator<Item = &'p Upstream>,
) -> Result<Plugin> {
    let servers = plan.servers.iter().chain(also);
    let binding = Binding::Many(servers.map(|it| (it.cluster.clone(), it.id.clone())).collect());
    let authz = plan.deployment.uses_service().then_some(AUTHZ_CLUSTER);
    Ok(plan.plugin(binding, authz, None)?.without_marks())
}

pub(super) fn wasm_filter(plan: &Plan, plugin: &Plugin) -> Result<Value> {
    let module = plan.deployment.envoy.module.as_deref().unwrap_or(Path::new("toolgate.wasm"));
    let config = json!({
        "name": "toolgate",
        "failure_policy": "FAIL_RELOAD",
        "vm_config": {
            // Shared data belongs to a VM id, so no other module may have ours.
            "vm_id": "toolgate",
            "runtime": "envoy.wasm.runtime.v8",
            "code": {"local": xds::file(module)},
        },
        "configuration": {
            "@type": "type.googleapis.com/google.protobuf.StringValue",
            "value": plugin.text()?,
        },
    });
    Ok(xds::extension(WASM_FILTER, WASM_KIND, json!({"config": config})))
}

fn authz_cluster(deployment: &Deployment) -> Result<Value> {
    let authz = deployment.authz.clone().unwrap_or_default();
    let address = authz.address.unwrap_or_else(|| deployment.service_address().into());
    ensure!(
        authz.tls.is_some() || deployment.service.tls.is_none(),
        "the service listens with TLS, so set `authz.tls.ca_file`"
    );
    let tls = authz.tls.map(|files| {
        let ca = files.ca_file.as_deref().context("`authz.tls` needs a `ca_file`")?;
        tls::named_peer_tls(&address, xds::file(ca), &files, "h2")
    });
    Ok(cluster::authorizer(&address, tls.transpose()?))
}

/// Turns the outcome and tool in a counter's name into labels. A tool's name may hold dots.
fn stats_tags() -> Value {
    json!([
        {"tag_name": "outcome", "regex": r"^wasmcustom\.toolgate\.[a-z]+(\.outcome\.([^.]+))"},
        {
            "tag_name": "detector",
            "regex": r"^wasmcustom\.toolgate\.detections(?:\.outcome\.[^.]+)?(\.detector\.(.+))$",
        },
        {
            "tag_name": "tool",
            "regex": r"^wasmcustom\.toolgate\.[a-z]+(?:\.outcome\.[^.]+)?(\.tool\.(.+))$",
        },
    ])
}
