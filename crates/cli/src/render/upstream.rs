//! A catalog server, with what the deployment says about reaching it.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use toolgate_catalog::{Catalog, RotationMode, Server, Transport};

use crate::deployment::{Address, Deployment, Route, TlsFiles};
use crate::pin::Fingerprint;
use crate::text::{shown, slug};

/// Where a bridge serves its stdio server.
const BRIDGE_PATH: &str = "/mcp";

pub struct Upstream {
    /// The URL as the catalog spells it, by which the filter knows the server.
    pub id: String,
    pub name: String,
    /// Unique in the catalog.
    pub slug: String,
    /// Its cluster in a plain Envoy.
    pub cluster: String,
    /// For a stdio server, its bridge's.
    pub url: Url,
    /// The URL's host and port.
    pub origin: Address,
    /// Where to connect.
    pub address: Address,
    /// Under `run`, where the bridge for `route.command` listens, in place of `address`.
    pub socket: Option<PathBuf>,
    pub legacy_sse: bool,
    pub fingerprint: Option<Fingerprint>,
    pub cert_pinned: bool,
    pub spiffe_id: Option<String>,
    pub tls: TlsFiles,
    pub route: Route,
    /// Under `run`, where agents found it before the catalog gained or lost a server.
    pub kept_entrance: Option<Entrance>,
}

/// Where agents find a server.
#[derive(Clone, PartialEq)]
pub struct Entrance {
    /// `None` is any host.
    pub host: Option<String>,
    pub path: String,
}

/// The servers that Envoy can reach.
pub fn all(deployment: &Deployment, catalog: &Catalog) -> Result<Vec<Upstream>> {
    let mut routed = HashSet::new();
    for route in &deployment.routes {
        let name = shown(&route.server);
        let server = catalog.server(&route.server);
        let server = server.with_context(|| format!("`routes`: no one server is called {name}"))?;
        ensure!(routed.insert(&server.url), "`routes` has {name} twice");
        ensure!(
            route.command.is_empty() || server.transport == Transport::Stdio,
            "`routes` has a `command` for {name}, which is no stdio server"
        );
    }
    let slugs: Vec<_> = catalog.servers().iter().map(|server| slug(&server.display_name)).collect();
    let mut servers = Vec::new();
    for server in catalog.servers() {
        let route = deployment.route(catalog, server).cloned().unwrap_or_default();
        let Some(url) = url_of(server, &route) else { continue };
        let invalid = || format!("the catalog's URL {} is not valid", shown(&server.url));
        let url = Url::parse(&url).with_context(invalid)?;
        let origin = Address::of(&url).with_context(invalid)?;
        let mut slug = slug(&server.display_name);
        if slugs.iter().filter(|other| **other == slug).count() > 1 {
            // From the URL, so that adding a third server moves no route.
            slug = distinct_slug(&slug, &server.url);
        }
        servers.push(Upstream {
            id: server.url.clone(),
            name: server.display_name.clone(),
            cluster: format!("mcp_{slug}"),
            slug,
            url,
            address: route.address.clone().unwrap_or_else(|| origin.clone()),
            socket: None,
            origin,
            legacy_sse: server.transport == Transport::HttpSse,
            fingerprint: server.tls_fingerprint.map(Fingerprint),
            cert_pinned: server.rotation_mode == RotationMode::CertPinned,
            spiffe_id: server.spiffe_id.clone(),
            tls: route.tls.clone().unwrap_or_default(),
            route,
            kept_entrance: None,
        });
    }
    ensure!(
        !servers.is_empty(),
        "the catalog has no server with a URL; import it with --url, or give a stdio server its \
         `command` under `routes` in toolgate.yaml"
    );
    Ok(servers)
}

/// `None` for a stdio server that toolgate.yaml says nothing of: a catalog's command is never run.
fn url_of(server: &Server, route: &Route) -> Option<String> {
    match (server.transport, &route.address) {
        (Transport::Stdio, Some(bridge)) => Some(format!("http://{bridge}{BRIDGE_PATH}")),
        (Transport::Stdio, None) if route.command.is_empty() => None,
        (Transport::Stdio, None) => Some(format!("http://localhost{BRIDGE_PATH}")),
        _ => Some(server.url.clone()),
    }
}

fn distinct_slug(slug: &str, url: &str) -> String {
    format!("{slug:.24}-{:.6}", toolgate_json::sha256_hex(url))
}

/// The server with this URL or name, or the only one.
pub fn choose<'s>(servers: &'s [Upstream], name: Option<&str>) -> Result<&'s Upstream> {
    let fits =
        |server: &&Upstream| name.is_none_or(|name| server.id == name || server.name == name);
    if let [server] = servers.iter().filter(fits).collect::<Vec<_>>().as_slice() {
        return Ok(server);
    }
    let known: Vec<_> = servers.iter().map(|server| shown(&server.id)).collect();
    bail!("give --server with one of: {}", known.join(", "))
}

impl Upstream {
    pub fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// With an `address`, the command is somebody else's to start.
    pub fn is_started_by_run(&self) -> bool {
        !self.route.command.is_empty() && self.route.address.is_none()
    }

    /// Only `run` starts commands, so any other proxy must be told where the bridge is.
    pub fn check_reachable(&self) -> Result<()> {
        ensure!(
            !self.is_started_by_run() || self.socket.is_some(),
            "only `toolgate run` starts the `command` of {self}; start it with `toolgate bridge \
             --listen IP:PORT`, and set that `address` under `routes`"
        );
        Ok(())
    }

    pub fn unenforced(&self, pin: &str, reason: &str) -> String {
        format!("the `{pin}` of {self} is not enforced: {reason}")
    }

    pub fn unenforced_pins(&self, reason: &str) -> impl Iterator<Item = String> {
        let pins = [
            self.fingerprint.map(|_| "tls_fingerprint"),
            self.spiffe_id.as_ref().map(|_| "spiffe_id"),
        ];
        pins.into_iter().flatten().map(move |pin| self.unenforced(pin, reason))
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.id))
    }
}
