//! A catalog server, with what the deployment says about reaching it.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use toolgate_catalog::{Catalog, RotationMode, Transport};

use crate::deployment::{Address, Deployment, TlsFiles};
use crate::pin::Fingerprint;
use crate::text::{shown, slug};

pub struct Upstream {
    /// The URL as the catalog spells it, by which the filter knows the server.
    pub id: String,
    name: String,
    /// Unique in the catalog.
    pub slug: String,
    pub url: Url,
    /// The URL's host and port.
    pub origin: Address,
    /// Where to connect.
    pub address: Address,
    pub legacy_sse: bool,
    pub fingerprint: Option<Fingerprint>,
    pub cert_pinned: bool,
    pub spiffe_id: Option<String>,
    pub tls: TlsFiles,
    pub host: Option<String>,
    pub path: Option<String>,
}

/// The servers that Envoy can reach.
pub fn all(deployment: &Deployment, catalog: &Catalog) -> Result<Vec<Upstream>> {
    let mut routed = HashSet::new();
    for route in &deployment.routes {
        let name = shown(&route.server);
        let server = catalog.server(&route.server);
        let server = server.with_context(|| format!("`routes`: no one server is called {name}"))?;
        ensure!(routed.insert(&server.url), "`routes` has {name} twice");
    }
    let slugs: Vec<_> = catalog.servers().iter().map(|server| slug(&server.display_name)).collect();
    let mut servers = Vec::new();
    for server in catalog.servers().iter().filter(|server| server.transport != Transport::Stdio) {
        let invalid = || format!("the catalog's URL {} is not valid", shown(&server.url));
        let url = Url::parse(&server.url).with_context(invalid)?;
        let origin = Address::of(&url).with_context(invalid)?;
        let route = deployment.route(catalog, server).cloned().unwrap_or_default();
        let mut slug = slug(&server.display_name);
        if slugs.iter().filter(|other| **other == slug).count() > 1 {
            // From the URL, so that adding a third server moves no route.
            slug = format!("{slug:.24}-{:.6}", toolgate_json::sha256_hex(&server.url));
        }
        servers.push(Upstream {
            id: server.url.clone(),
            name: server.display_name.clone(),
            slug,
            url,
            address: route.address.unwrap_or_else(|| origin.clone()),
            origin,
            legacy_sse: server.transport == Transport::HttpSse,
            fingerprint: server.tls_fingerprint.map(Fingerprint),
            cert_pinned: server.rotation_mode == RotationMode::CertPinned,
            spiffe_id: server.spiffe_id.clone(),
            tls: route.tls.unwrap_or_default(),
            host: route.host,
            path: route.path,
        });
    }
    ensure!(!servers.is_empty(), "the catalog has no server with a URL; import it with --url");
    Ok(servers)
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

/// For a target that tells servers apart by their clusters, which it makes from addresses.
pub fn with_own_addresses(servers: &[Upstream]) -> Result<&[Upstream]> {
    let mut seen = HashSet::new();
    for server in servers {
        ensure!(
            seen.insert(server.address.to_string()),
            "{server} shares its host and port with another server, so Istio cannot tell them \
             apart; give it another `address` under `routes`"
        );
    }
    Ok(servers)
}

impl Upstream {
    pub fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Its cluster in a plain Envoy.
    pub fn cluster(&self) -> String {
        format!("mcp_{}", self.slug)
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
