//! The EnvoyFilter: all that the filter needs around it, and that Istio has no resource for.

use anyhow::Result;
use serde_json::{Value, json};
use toolgate_filter::marks;

use super::{Mesh, Proxy, credentials};
use crate::deployment::Cors;
use crate::render::interlock::{self, Interlock};
use crate::render::kubernetes::hosts;
use crate::render::upstream::Upstream;
use crate::render::xds::{self, merged};
use crate::render::{browsers, cel, lua};

/// The listener for what has come through an HBONE tunnel. The tunnel itself ends on another,
/// where a buffer would hold its CONNECT for ever.
const INSIDE_TUNNEL: &str = "main_internal";
/// Istio puts it after the plugins in each HTTP chain of a sidecar, but not in the tunnel's.
const FAULT_FILTER: &str = "envoy.filters.http.fault";
const TCP_PROXY: &str = "envoy.filters.network.tcp_proxy";

pub(super) fn envoy_filter(mesh: &Mesh<'_>, patches: Vec<Value>) -> Value {
    let attachment = match mesh.proxy {
        Proxy::Sidecar => json!({"workloadSelector": {"labels": mesh.settings.selector}}),
        _ => mesh.attachment.clone(),
    };
    let spec = merged(attachment, json!({"configPatches": patches}));
    let filter = mesh.resource("networking.istio.io/v1alpha3/EnvoyFilter", &mesh.name, spec);
    // A waypoint has no cluster for a service unless something refers to it.
    let annotations = mesh
        .authz_address()
        .map(|address| json!({"envoyfilter.istio.io/referenced-services": address.host}));
    merged(filter, json!({"metadata": {"annotations": annotations}}))
}

pub(super) fn for_listeners(mesh: &Mesh<'_>) -> Result<Vec<Value>> {
    let deployment = &mesh.plan.deployment;
    let bytes = xds::buffer_bytes(deployment)?;
    let all = all_listeners(mesh);
    let mut patches = vec![after_plugin(mesh, &all, interlock(mesh))];
    for chains in guarded_chains(mesh) {
        let filters = [
            Some(xds::buffer_filter(bytes)),
            deployment.cors.as_ref().map(|_| withhold_origin()),
            credentials::filter(mesh),
        ];
        patches.extend(filters.into_iter().flatten().map(|it| after_plugin(mesh, &chains, it)));
        let manager = network_filter(&chains, xds::CONNECTION_MANAGER);
        if deployment.cors.is_some() {
            let cors = browsers::filter(&cors_name(mesh));
            patches.push(patch(mesh, "HTTP_FILTER", &manager, "INSERT_FIRST", cors));
        }
        let windows = json!({"http2_protocol_options": xds::http2_windows(bytes)});
        patches.push(patch(
            mesh,
            "NETWORK_FILTER",
            &manager,
            "MERGE",
            xds::connection_manager(windows),
        ));
        // A policy does this on a sidecar. On these proxies, one would refuse their tunnels too.
        if mesh.proxy != Proxy::Sidecar {
            let (tcp, closed) =
                (network_filter(&chains, TCP_PROXY), interlock::no_tcp("toolgate.no_tcp"));
            patches.push(patch(mesh, "NETWORK_FILTER", &tcp, "INSERT_BEFORE", closed));
        }
    }
    // A sidecar has one inbound listener for all ports.
    let own = if mesh.proxy == Proxy::Gateway { json!({"portNumber": mesh.port}) } else { all };
    let limit = json!({"per_connection_buffer_limit_bytes": bytes});
    patches.push(patch(mesh, "LISTENER", &own, "MERGE", limit));
    patches.extend(deployment.cors.as_ref().map(|cors| cors_policy(mesh, cors)));
    Ok(patches)
}

fn all_listeners(mesh: &Mesh<'_>) -> Value {
    json!({"name": (mesh.proxy == Proxy::Waypoint).then_some(INSIDE_TUNNEL)})
}

/// The chains in which Istio runs the plugin.
fn guarded_chains(mesh: &Mesh<'_>) -> Vec<Value> {
    match (mesh.proxy, mesh.port) {
        (_, None) => vec![all_listeners(mesh)],
        (Proxy::Sidecar, Some(port)) => vec![
            json!({"portNumber": port}),
            json!({"name": INSIDE_TUNNEL, "filterChain": {"destinationPort": port}}),
        ],
        (_, Some(port)) => vec![json!({"portNumber": port})],
    }
}

/// It goes on every port, for the requests that reach a server by a chain without the plugin.
fn interlock(mesh: &Mesh<'_>) -> Value {
    let deployment = &mesh.plan.deployment;
    let scope = mesh.port.map_or(interlock::everywhere(), |port| json!({"destination_port": port}));
    let mut interlock = Interlock::default();
    interlock.require_mark(&scope, &[marks::GUARDED, marks::EXEMPT]);
    if mesh.proxy == Proxy::Gateway && mesh.port.is_some() {
        interlock.require_mark_where(leads_to_a_server(mesh));
    }
    let cors = deployment.cors.as_ref();
    let lends_key = mesh.servers.iter().any(|server| server.route.credential.is_some());
    interlock.refuse_unlisted_origins(&scope, cors, lends_key);
    // Without `cors`, preflights are for the operator's routes or the server to answer.
    if cors.is_some() && deployment.jwt.is_some() {
        interlock.refuse_stray_options(&scope, cors);
    }
    interlock.filter("toolgate.interlock")
}

/// CEL for: the route's cluster is a server's, or that of one of its subsets.
fn leads_to_a_server(mesh: &Mesh<'_>) -> Value {
    let cluster = cel::attribute("xds", "cluster_name");
    let leads_to = |server: &Upstream| {
        let start = format!("outbound|{}|", server.address.port);
        let end = format!("|{}", hosts::full_host(server, mesh.settings));
        cel::both(cel::test(&cluster, "startsWith", &start), cel::test(&cluster, "endsWith", &end))
    };
    cel::any(&mesh.servers.iter().map(leads_to).collect::<Vec<_>>())
}

/// The proxy has judged `origin`, and a server would refuse a page that it does not know.
fn withhold_origin() -> Value {
    let script = format!(
        "function envoy_on_request(request)\n  if {} == \"{}\" then\n    \
         request:headers():remove(\"origin\")\n  end\nend\n",
        lua::mark("request", marks::SEEN),
        marks::GUARDED,
    );
    lua::filter("toolgate.origin", &script)
}

/// Istio's own `cors` filter comes after the checks, and so never sees their refusals.
fn cors_name(mesh: &Mesh<'_>) -> String {
    format!("{}.cors", mesh.name)
}

fn cors_policy(mesh: &Mesh<'_>, cors: &Cors) -> Value {
    let value = json!({"typed_per_filter_config": {cors_name(mesh): browsers::policy(cors)}});
    json!({
        "applyTo": "ROUTE_CONFIGURATION",
        "match": {"context": mesh.context()},
        "patch": {"operation": "MERGE", "value": value},
    })
}

/// Filters end up in the order of their patches.
fn after_plugin(mesh: &Mesh<'_>, listener: &Value, filter: Value) -> Value {
    let next = if mesh.proxy == Proxy::Sidecar { FAULT_FILTER } else { xds::ROUTER };
    let next = json!({"filterChain": {"filter": {"subFilter": {"name": next}}}});
    let place = merged(network_filter(listener, xds::CONNECTION_MANAGER), next);
    patch(mesh, "HTTP_FILTER", &place, "INSERT_BEFORE", filter)
}

fn network_filter(listener: &Value, name: &str) -> Value {
    merged(listener.clone(), json!({"filterChain": {"filter": {"name": name}}}))
}

fn patch(mesh: &Mesh<'_>, kind: &str, listener: &Value, operation: &str, value: Value) -> Value {
    json!({
        "applyTo": kind,
        "match": {"context": mesh.context(), "listener": listener},
        "patch": {"operation": operation, "value": value},
    })
}
