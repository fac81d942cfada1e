//! How a gateway reaches a server, and holds it to the catalog's pins.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{DESTINATION_RULE, Mesh, Proxy};
use crate::render::kubernetes::hosts;
use crate::render::tls;
use crate::render::upstream::Upstream;

pub(super) fn resources(
    mesh: &Mesh<'_>,
    patches: &mut Vec<Value>,
    notes: &mut Vec<String>,
) -> Vec<Value> {
    let reason = match mesh.proxy {
        Proxy::Sidecar => Some("a sidecar reaches its own server without TLS"),
        Proxy::Waypoint => Some("the mesh verifies a waypoint's servers by their own identities"),
        Proxy::Gateway => None,
    };
    if let Some(reason) = reason {
        notes.extend(mesh.servers.iter().flat_map(|server| server.unenforced_pins(reason)));
        return Vec::new();
    }
    let mut documents = Vec::new();
    // Istio takes one traffic policy for a host, so servers on one host share a rule.
    let mut rules = BTreeMap::new();
    for server in mesh.servers {
        let name = format!("{}-{}", mesh.name, server.slug);
        let host = hosts::full_host(server, mesh.settings);
        match hosts::service_of(server, mesh.settings) {
            Some(_) => notes.extend(ambient_doubt(server)),
            None => documents.push(service_entry(mesh, &name, &host, server.address.port)),
        }
        patches.extend(digest_patch(mesh, server));
        if let Some(tls) = tls_settings(server, &name, notes) {
            let (_, ports) = rules.entry(host).or_insert((name, Vec::new()));
            ports.push(json!({"port": {"number": server.address.port}, "tls": tls}));
        }
    }
    for (host, (name, ports)) in rules {
        notes.push(format!(
            "the DestinationRule {name} must be the only one for {host} in {}; an older one \
             would take away its TLS and pins",
            mesh.settings.namespace
        ));
        let policy = json!({"portLevelSettings": ports});
        let spec = json!({"host": host, "exportTo": ["."], "trafficPolicy": policy});
        documents.push(mesh.resource(DESTINATION_RULE, &name, spec));
    }
    documents
}

fn service_entry(mesh: &Mesh<'_>, name: &str, host: &str, port: u16) -> Value {
    let spec = json!({
        "hosts": [host],
        "exportTo": ["."],
        "location": "MESH_EXTERNAL",
        "resolution": "DNS",
        // HTTP towards the gateway's filters; the DestinationRule adds TLS.
        "ports": [{"name": "http", "number": port, "protocol": "HTTP"}],
    });
    mesh.resource("networking.istio.io/v1/ServiceEntry", name, spec)
}

fn tls_settings(server: &Upstream, secret_name: &str, notes: &mut Vec<String>) -> Option<Value> {
    if server.is_https() {
        return Some(own_tls(server, secret_name, notes));
    }
    if server.fingerprint.is_some() {
        notes.push(server.unenforced("tls_fingerprint", "the URL is not https"));
    }
    server.spiffe_id.as_ref().map(|id| json!({"mode": "ISTIO_MUTUAL", "subjectAltNames": [id]}))
}

/// Istio reaches an ambient pod by a socket that no patch reaches, and whose tunnel takes any name.
fn ambient_doubt(server: &Upstream) -> Option<String> {
    let pin = if server.is_https() {
        server.fingerprint.map(|_| "tls_fingerprint")
    } else {
        server.spiffe_id.as_ref().map(|_| "spiffe_id")
    }?;
    Some(format!(
        "the `{pin}` of {server} is not enforced towards pods that Istio reaches by HBONE, as it \
         does all ambient pods"
    ))
}

fn own_tls(server: &Upstream, secret_name: &str, notes: &mut Vec<String>) -> Value {
    let names = server.spiffe_id.as_ref().map(|id| [id]);
    let mutual = server.tls.cert_file.is_some();
    // Istio would otherwise trust the system's authorities, which issue no SPIFFE ids.
    let needs_secret = server.tls.ca_file.is_some() || names.is_some() || mutual;
    if needs_secret {
        let keys = if mutual { "ca.crt, tls.crt and tls.key" } else { "ca.crt" };
        notes.push(format!("create the Secret {secret_name} with {keys} for {server}"));
    } else {
        let remedy = "for a private one, set `tls.ca_file` under `routes`";
        notes.push(format!("Istio also needs a public authority for {server}; {remedy}"));
    }
    json!({
        "mode": if mutual { "MUTUAL" } else { "SIMPLE" },
        "sni": (!server.origin.is_ip()).then_some(&server.origin.host),
        "subjectAltNames": names,
        "credentialName": needs_secret.then_some(secret_name),
    })
}

/// A DestinationRule has no field for a digest.
fn digest_patch(mesh: &Mesh<'_>, server: &Upstream) -> Option<Value> {
    server.fingerprint.filter(|_| server.is_https())?;
    let validation = json!({"default_validation_context": tls::digests(server)});
    let context = json!({"combined_validation_context": validation});
    let socket = tls::client_tls(&server.origin, context);
    Some(json!({
        "applyTo": "CLUSTER",
        "match": {"context": "GATEWAY", "cluster": {"name": mesh.cluster(server)}},
        "patch": {"operation": "MERGE", "value": {"transport_socket": socket}},
    }))
}
