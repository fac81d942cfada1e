//! Manifests for an Istio sidecar, gateway or waypoint.

mod access;
mod credentials;
mod patches;
mod plugin;
mod servers;
mod service;
mod tokens;
mod verification;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::kubernetes::{self, Component, hosts, required, validation};
use super::routes::Routing;
use super::upstream::{self, Upstream};
use super::{Plan, Rendered, exempt};
use crate::deployment::{Address, Kubernetes};

const AUTHORIZATION_POLICY: &str = "security.istio.io/v1/AuthorizationPolicy";
const DESTINATION_RULE: &str = "networking.istio.io/v1/DestinationRule";

#[derive(clap::Args)]
#[group(id = "istio")]
pub struct Options {
    /// Which proxy runs the filter
    #[arg(long, value_enum, default_value = "sidecar")]
    proxy: Proxy,
    /// The resource that loads the module
    #[arg(long, value_enum, default_value = "wasm-plugin")]
    api: Api,
    /// For a sidecar: the url or display_name of its server, if the catalog has several
    #[arg(long)]
    server: Option<String>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Proxy {
    /// The MCP server's own sidecar
    Sidecar,
    Gateway,
    Waypoint,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Api {
    WasmPlugin,
    /// Istio 1.30 and later
    TrafficExtension,
}

pub fn render(plan: &Plan, options: &Options) -> Result<Rendered> {
    let mesh = Mesh::new(plan, options)?;
    let mut notes = validation::check(plan, mesh.servers)?;
    servers::check(&mesh, &mut notes)?;
    let mut documents = service::resources(&mesh)?;
    let mut patches = patches::for_listeners(&mesh)?;
    documents.extend(tokens::authentication(&mesh, &mut patches, &mut notes)?);
    documents.extend(verification::resources(&mesh, &mut patches, &mut notes));
    documents.extend(credentials::mounts(&mesh, &mut notes)?);
    documents.extend(access::policies(&mesh, &mut notes)?);
    documents.push(plugin::resource(&mesh, options.api, &mut notes)?);
    documents.push(patches::envoy_filter(&mesh, patches));
    kubernetes::check_sizes(&documents, &mut notes)?;
    Ok(Rendered { documents, notes })
}

/// One proxy, and the servers that it guards.
struct Mesh<'p> {
    plan: &'p Plan,
    settings: &'p Kubernetes,
    proxy: Proxy,
    servers: &'p [Upstream],
    /// Of the resources that belong to this proxy.
    name: String,
    /// `selector` or `targetRefs`.
    attachment: Value,
    port: Option<u16>,
}

impl<'p> Mesh<'p> {
    fn new(plan: &'p Plan, options: &Options) -> Result<Self> {
        let settings = &plan.deployment.kubernetes;
        let proxy = options.proxy;
        let (servers, suffix, attachment) = if proxy == Proxy::Sidecar {
            let remedy =
                "give --selector, or `kubernetes.selector`: the labels of the server's pods";
            ensure!(!settings.selector.is_empty(), remedy);
            let server = upstream::choose(&plan.servers, options.server.as_deref())?;
            let attachment = json!({"selector": {"matchLabels": settings.selector}});
            (std::slice::from_ref(server), &server.slug, attachment)
        } else {
            ensure!(options.server.is_none(), "--server is for a sidecar");
            let name = required(&settings.gateway, "gateway")?;
            let gateway =
                json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": name});
            (plan.servers.as_slice(), name, json!({"targetRefs": [gateway]}))
        };
        let name = format!("{}-{suffix}", settings.name);
        let port = if proxy == Proxy::Waypoint { None } else { settings.port };
        Ok(Self { plan, settings, proxy, servers, name, attachment, port })
    }

    fn resource(&self, kind: &str, name: &str, spec: Value) -> Value {
        kubernetes::resource(self.settings, Component::Filter, kind, name, json!({"spec": spec}))
    }

    fn principal(&self) -> Result<String> {
        let Kubernetes { trust_domain, namespace, service_account, gateway, .. } = self.settings;
        let account = match (service_account, self.proxy, gateway) {
            (None, Proxy::Gateway, Some(gateway)) => format!("{gateway}-istio"),
            (None, Proxy::Waypoint, Some(waypoint)) => waypoint.clone(),
            _ => required(service_account, "service_account")?.clone(),
        };
        Ok(format!("{trust_domain}/ns/{namespace}/sa/{account}"))
    }

    /// A gateway's or waypoint's name for the server.
    fn cluster(&self, server: &Upstream) -> String {
        let host = hosts::full_host(server, self.settings);
        let port = server.address.port;
        match self.proxy {
            Proxy::Waypoint => format!("inbound-vip|{port}|http|{host}"),
            _ => outbound_cluster(&host, port),
        }
    }

    /// By the full name, which is the only one in Istio's clusters.
    fn authz_address(&self) -> Option<Address> {
        let address = kubernetes::authz_address(self.plan, &self.settings.name)?;
        Some(match hosts::service_at(&address, self.settings) {
            Some(service) => Address { host: service.host(self.settings), port: address.port },
            None => address,
        })
    }

    fn exempt_paths(&self) -> Vec<String> {
        exempt::of_servers(self.plan, self.servers, Routing::Operators)
    }

    /// The `match.context` of an EnvoyFilter's patch.
    fn context(&self) -> &'static str {
        match self.proxy {
            Proxy::Gateway => "GATEWAY",
            // Istio patches a waypoint as it does a sidecar. WAYPOINT is applied nowhere.
            Proxy::Sidecar | Proxy::Waypoint => "SIDECAR_INBOUND",
        }
    }
}

fn outbound_cluster(host: &str, port: u16) -> String {
    format!("outbound|{port}||{host}")
}
