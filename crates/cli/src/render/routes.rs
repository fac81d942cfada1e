//! Which host and path lead to which server.
//!
//! A tool is approved for one server, and one host may carry several, so a route leads only to
//! the path in its server's URL. HTTP+SSE is the exception: its server names a second path at run
//! time, so it takes the rest of a virtual host.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::upstream::Upstream;
use crate::deployment::Deployment;

/// Where agents find a server.
pub struct Entrance {
    /// `None` is any host.
    pub host: Option<String>,
    pub path: String,
}

pub fn entrance(server: &Upstream, servers: &[Upstream]) -> Entrance {
    let (host, path) = match (servers.len(), server.legacy_sse) {
        (1, _) => (None, server.url.path().to_owned()),
        (_, true) => (Some(format!("{}.*", server.slug)), server.url.path().to_owned()),
        (_, false) => (None, format!("/{}", server.slug)),
    };
    Entrance { host: server.host.clone().or(host), path: server.path.clone().unwrap_or(path) }
}

/// Servers, each with the path that agents use.
type Paths<'s> = Vec<(&'s Upstream, String)>;

/// The servers behind each host, once it is sure that none hides another.
pub fn by_host<'s>(
    servers: &'s [Upstream],
    exempt_paths: &[String],
) -> Result<BTreeMap<Option<String>, Paths<'s>>> {
    let mut hosts = BTreeMap::<_, Paths<'_>>::new();
    let mut taken = HashSet::new();
    for server in servers {
        let Entrance { host, path } = entrance(server, servers);
        ensure!(path.starts_with('/'), "the route's `path` for {server} must begin with /");
        ensure!(
            taken.insert((host.clone(), Some(path.clone())))
                && (!server.legacy_sse || taken.insert((host.clone(), None))),
            "{server} has the same route as another server; give it its own `host` under `routes`"
        );
        let opens = |exempt: &&String| covers(exempt, &path) || covers(exempt, server.url.path());
        if let Some(exempt) = exempt_paths.iter().find(opens) {
            bail!("`exempt_paths` has {exempt}, which would leave {server} unguarded");
        }
        hosts.entry(host).or_default().push((server, path));
    }
    Ok(hosts)
}

fn covers(exempt: &str, path: &str) -> bool {
    exempt.strip_suffix('*').map_or(exempt == path, |prefix| path.starts_with(prefix))
}

pub fn exempt_match(exempt: &str) -> Value {
    exempt.strip_suffix('*').map_or(json!({"path": exempt}), |prefix| json!({"prefix": prefix}))
}

pub fn virtual_hosts(
    deployment: &Deployment,
    servers: &[Upstream],
    notes: &mut Vec<String>,
) -> Result<Vec<Value>> {
    // Routes rewrite the Host header, which is how a local server notices DNS rebinding.
    let local = deployment.envoy.listen.ip().to_canonical().is_loopback();
    let own = deployment.envoy.listen.to_string();
    let own = own.rsplit_once(':').map_or("", |(host, _)| host);
    let any_host = if local { vec!["localhost", own] } else { vec!["*"] };

    let mut virtual_hosts = Vec::new();
    for (host, behind) in by_host(servers, &deployment.exempt_paths)? {
        let mut routes = Vec::new();
        for (server, path) in &behind {
            let rewrite = Some(server.url.path()).filter(|own| own != path);
            routes.push(route(server, json!({"path": path}), rewrite));
            if server.url.query().is_some() {
                notes.push(format!("Envoy adds no query: agents must send that of {server}"));
            }
        }
        match (behind.iter().find(|(server, _)| server.legacy_sse), behind.as_slice()) {
            (Some((server, _)), _) => routes.push(route(server, json!({"prefix": "/"}), None)),
            (None, [(server, _)]) => {
                let exempt = deployment.exempt_paths.iter();
                routes.extend(exempt.map(|path| route(server, exempt_match(path), None)));
            }
            _ if deployment.exempt_paths.is_empty() => {}
            _ => notes
                .push("`exempt_paths` get no route on a host that several servers share".into()),
        }
        let domains = match &host {
            // A wildcard would let a rebound name in.
            Some(host) if local && host.ends_with(".*") => json!([host.replace('*', "localhost")]),
            Some(host) => json!([host]),
            None => json!(any_host),
        };
        let name = host.as_deref().map_or("mcp".into(), |host| format!("mcp {host}"));
        virtual_hosts.push(json!({"name": name, "domains": domains, "routes": routes}));
    }
    Ok(virtual_hosts)
}

fn route(server: &Upstream, matcher: Value, rewrite: Option<&str>) -> Value {
    json!({
        "match": matcher,
        "route": {
            "cluster": server.cluster(),
            "host_rewrite_literal": server.url.authority(),
            "prefix_rewrite": rewrite,
            // The default of 15 s would cut every stream.
            "timeout": "0s",
        },
    })
}
