//! The policies that close the ways around the filter, and warnings of the ways that stay open.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::{AUTHORIZATION_POLICY, Mesh, Proxy};
use crate::render::kubernetes::hosts::{self, Service};
use crate::render::xds::merged;

pub(super) fn policies(mesh: &Mesh<'_>, notes: &mut Vec<String>) -> Result<Vec<Value>> {
    if mesh.proxy == Proxy::Sidecar {
        return Ok(vec![at_pods(mesh, &mesh.settings.namespace, not_http(mesh.port))]);
    }
    let mut policies = only_from_proxy(mesh, notes)?;
    if mesh.proxy == Proxy::Waypoint {
        policies.extend(no_tcp_to_services(mesh));
    }
    if let Some(port) = mesh.port {
        notes.push(format!(
            "the filter does not run on the gateway's ports other than {port}; routes there to a \
             server are refused, but a TCP or TLS route, a mirror, or a route to the same pods by \
             another Service or port is not"
        ));
    }
    Ok(policies)
}

/// Istio passes on as TCP what it does not take for HTTP, and no HTTP filter sees that.
/// Every request has a method, and on TCP a DENY rule ignores the condition.
fn not_http(port: Option<u16>) -> Value {
    let ports = port.map(|port| [port.to_string()]);
    json!({"to": [{"operation": {"ports": ports, "notMethods": ["*"]}}]})
}

/// A policy selects pods in its own namespace alone.
fn only_from_proxy(mesh: &Mesh<'_>, notes: &mut Vec<String>) -> Result<Vec<Value>> {
    let mut namespaces = BTreeSet::new();
    for server in mesh.servers {
        let service = hosts::service_of(server, mesh.settings);
        namespaces.insert(service.map_or(mesh.settings.namespace.as_str(), |it| it.namespace));
        let is_locked = server.route.credential.is_some() || server.tls.cert_file.is_some();
        if service.is_none() && !is_locked {
            notes.push(format!(
                "no policy keeps agents from reaching {server} around the proxy; restrict their \
                 egress, or give the server a `credential` that only the proxy holds"
            ));
        }
    }
    if mesh.settings.selector.is_empty() {
        let risk = "agents can go around the proxy to the servers' pods";
        notes.push(format!("{risk}; give --selector to admit only the proxy there"));
        return Ok(Vec::new());
    }
    let others = json!({"from": [{"source": {"notPrincipals": [mesh.principal()?]}}]});
    Ok(namespaces.into_iter().map(|namespace| at_pods(mesh, namespace, others.clone())).collect())
}

fn at_pods(mesh: &Mesh<'_>, namespace: &str, rule: Value) -> Value {
    let selector = json!({"matchLabels": mesh.settings.selector});
    denial(mesh, namespace, "only", json!({"selector": selector, "rules": [rule]}))
}

/// The EnvoyFilter does this too, but Istio does not promise to apply one to a waypoint.
fn no_tcp_to_services(mesh: &Mesh<'_>) -> Vec<Value> {
    let services =
        mesh.servers.iter().filter_map(|server| hosts::service_of(server, mesh.settings));
    let services: BTreeSet<_> = services.collect();
    let policy = |Service { name, namespace }| {
        let target = json!({"group": "", "kind": "Service", "name": name});
        let spec = json!({"targetRefs": [target], "rules": [not_http(None)]});
        denial(mesh, namespace, &format!("{name}-http"), spec)
    };
    services.into_iter().map(policy).collect()
}

fn denial(mesh: &Mesh<'_>, namespace: &str, suffix: &str, spec: Value) -> Value {
    let own = &mesh.settings.namespace;
    // Proxies of one name in two namespaces must not overwrite each other's policies.
    let prefix = if namespace == own { String::new() } else { format!("{own}.") };
    let name = format!("{prefix}{}-{suffix}", mesh.name);
    let policy =
        mesh.resource(AUTHORIZATION_POLICY, &name, merged(spec, json!({"action": "DENY"})));
    merged(policy, json!({"metadata": {"namespace": namespace}}))
}
