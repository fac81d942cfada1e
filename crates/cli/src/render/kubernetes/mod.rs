//! What the Istio and Envoy Gateway targets share.

mod config_maps;
pub mod hosts;
pub mod names;
mod resources;
pub mod validation;
pub mod workload;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::Plan;
use super::plugin::Plugin;
use super::xds::merged;
use crate::deployment::{Address, Kubernetes};

/// Client-side `kubectl apply` copies an object into an annotation, which holds 256 KiB.
pub const APPLY_BYTES: usize = 240 << 10;
/// A ConfigMap holds 1 MiB, and etcd takes little more of any object.
pub const OBJECT_BYTES: usize = 1000 << 10;
pub const SERVICE_PORT: u16 = 9191;
pub const ADMIN_PORT: u16 = 9192;
/// The key under which a `credential.secret` holds a server's API key.
pub const CREDENTIAL_KEY: &str = "credential";

/// Lets `kubectl apply -l` update the service before the proxies that call it.
#[derive(Clone, Copy)]
pub enum Component {
    Service,
    Filter,
}

pub fn labels(settings: &Kubernetes, component: Component) -> Value {
    json!({
        "app.kubernetes.io/name": "toolgate",
        "app.kubernetes.io/instance": settings.name,
        "app.kubernetes.io/component": match component {
            Component::Service => "service",
            Component::Filter => "filter",
        },
    })
}

/// `kind` is `<apiVersion>/<Kind>`, and `body` holds the members beside `metadata`.
pub fn resource(
    settings: &Kubernetes,
    component: Component,
    kind: &str,
    name: &str,
    body: Value,
) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap_or_default();
    let labels = labels(settings, component);
    let metadata = json!({"name": name, "namespace": settings.namespace, "labels": labels});
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), body)
}

/// The service's own object of this kind.
pub fn service_resource(settings: &Kubernetes, kind: &str, spec: Value) -> Value {
    resource(settings, Component::Service, kind, &settings.name, json!({"spec": spec}))
}

pub fn required<'s, T>(value: &'s Option<T>, key: &str) -> Result<&'s T> {
    let flag = key.replace('_', "-");
    value.as_ref().with_context(|| format!("give --{flag}, or `kubernetes.{key}` in toolgate.yaml"))
}

/// The rendered service, by its Service's name, or the `authz.address` of a deployment without one.
pub fn authz_address(plan: &Plan, service: &str) -> Option<Address> {
    let deployment = &plan.deployment;
    let Kubernetes { name, namespace, cluster_domain, .. } = &deployment.kubernetes;
    let address = |service: &str| Address {
        host: format!("{service}.{namespace}.svc.{cluster_domain}"),
        port: SERVICE_PORT,
    };
    if deployment.policies.is_some() {
        return Some(address(service));
    }
    Some(deployment.authz.as_ref()?.address.clone().unwrap_or_else(|| address(name)))
}

/// The catalog travels as one string, which nothing on the way respells, or else compressed.
pub fn plugin_config(plugin: Plugin) -> Result<Value> {
    let plain = plugin.with_catalog_as_text()?;
    if plain.to_string().len() <= APPLY_BYTES {
        Ok(plain)
    } else {
        plugin.with_catalog_compressed()
    }
}

pub fn check_sizes(documents: &[Value], notes: &mut Vec<String>) -> Result<()> {
    let largest = documents.iter().map(|document| document.to_string().len()).max();
    match largest.unwrap_or_default() {
        bytes if bytes > OBJECT_BYTES => bail!(
            "an object would take {} KiB even with the catalog compressed, and Kubernetes stores \
             about {} KiB; split the catalog by server, and give each part its own proxy and \
             `kubernetes.name`",
            bytes >> 10,
            OBJECT_BYTES >> 10
        ),
        bytes if bytes > APPLY_BYTES => {
            notes.push("an object is too large for client-side apply; use --server-side".into());
        }
        _ => {}
    }
    Ok(())
}
