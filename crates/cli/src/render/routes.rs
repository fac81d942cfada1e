//! Which host and path lead to which server.
//!
//! A tool is approved for one server, and one host may carry several, so a route leads only to
//! the path in its server's URL. HTTP+SSE is the exception: its server names a second path at run
//! time, so it takes the rest of a virtual host.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail, ensure};

use super::Plan;
pub use super::upstream::Entrance;
use super::upstream::Upstream;

pub const MCP_METHODS: [&str; 3] = ["GET", "POST", "DELETE"];

/// Who writes a target's routes.
#[derive(Clone, Copy, PartialEq)]
pub enum Routing {
    Rendered,
    /// As in a mesh. A server's path is then known only if `routes` names it.
    Operators,
}

pub fn path_for_agents(plan: &Plan, server: &Upstream, routing: Routing) -> String {
    match routing {
        Routing::Rendered => entrance(server, &plan.servers).path,
        Routing::Operators => server.route.path.clone().unwrap_or(server.url.path().into()),
    }
}

pub fn entrance(server: &Upstream, servers: &[Upstream]) -> Entrance {
    if let Some(kept) = &server.kept_entrance {
        return kept.clone();
    }
    default_entrance(server, servers)
}

/// What toolgate.yaml and the catalog alone make of it.
pub fn default_entrance(server: &Upstream, servers: &[Upstream]) -> Entrance {
    let own_path = server.url.path();
    // Envoy refuses an escaped slash from an agent, and merges double ones.
    let can_be_asked_for =
        !["%2f", "%5c", "//"].iter().any(|part| own_path.to_ascii_lowercase().contains(part));
    let is_alone = servers.len() == 1;
    let host = (server.legacy_sse && !is_alone).then(|| format!("{}.*", server.slug));
    let path = if can_be_asked_for && (is_alone || server.legacy_sse) {
        own_path.to_owned()
    } else {
        format!("/{}", server.slug)
    };
    Entrance {
        host: server.route.host.clone().or(host),
        path: server.route.path.clone().unwrap_or(path),
    }
}

/// The same path with or without a final slash, which clients add and drop.
pub fn twin(path: &str) -> Option<String> {
    match path.strip_suffix('/') {
        Some("") => None,
        Some(shorter) => Some(shorter.to_owned()),
        None => Some(format!("{path}/")),
    }
}

/// Servers, each with the path that agents use.
pub type Paths<'s> = Vec<(&'s Upstream, String)>;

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
            "{server} has the same route as another server; give it its own `host` or `path` \
             under `routes`"
        );
        check_stays_guarded(server, &path, exempt_paths)?;
        hosts.entry(host).or_default().push((server, path));
    }
    Ok(hosts)
}

/// `path` is the one that agents use for the server.
pub fn check_stays_guarded(server: &Upstream, path: &str, exempt_paths: &[String]) -> Result<()> {
    let opens_it = |exempt: &&String| opens(exempt, path) || opens(exempt, server.url.path());
    match exempt_paths.iter().find(opens_it) {
        Some(exempt) => bail!("`exempt_paths` has {exempt}, which would leave {server} unguarded"),
        None => Ok(()),
    }
}

/// Whether the pattern would let a request reach the server at `path` unguarded.
pub fn opens(exempt: &str, path: &str) -> bool {
    covers(exempt, path) || twin(path).is_some_and(|twin| twin == exempt)
}

pub fn covers(exempt: &str, path: &str) -> bool {
    exempt.strip_suffix('*').map_or(exempt == path, |prefix| path.starts_with(prefix))
}
