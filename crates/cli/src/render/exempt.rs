//! The paths that pass unguarded, and the server that each leads to.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use toolgate_filter::METADATA_PATH;

use super::Plan;
use super::routes::{self, Paths, Routing};
use super::upstream::Upstream;
use crate::text::shown;

/// Where clients look for the metadata of the route at `path`.
pub fn metadata_path(path: &str) -> String {
    format!("{METADATA_PATH}{}", if path == "/" { "" } else { path })
}

/// What the filter stands aside for, whichever server it leads to.
pub fn all(plan: &Plan, routing: Routing) -> Vec<String> {
    of_servers(plan, &plan.servers, routing)
}

/// The deployment's own, and those of these servers.
pub fn of_servers(plan: &Plan, servers: &[Upstream], routing: Routing) -> Vec<String> {
    let mut patterns = plan.deployment.exempt_paths.clone();
    for server in servers {
        for pattern in of_route(server, &routes::path_for_agents(plan, server, routing)) {
            if !patterns.contains(&pattern) {
                patterns.push(pattern);
            }
        }
    }
    patterns
}

/// The paths that lead to a server, and that an exempt prefix would open with a final slash.
pub fn guarded_paths(plan: &Plan, routing: Routing) -> Vec<String> {
    let patterns = all(plan, routing);
    let paths_of =
        |server| [routes::path_for_agents(plan, server, routing), server.url.path().to_owned()];
    let paths: BTreeSet<String> = plan.servers.iter().flat_map(paths_of).collect();
    paths.into_iter().filter(|path| patterns.contains(&format!("{path}/*"))).collect()
}

fn of_route(server: &Upstream, path: &str) -> Vec<String> {
    let metadata = server.route.own_oauth.then(|| metadata_path(path));
    server.route.exempt_paths.iter().cloned().chain(metadata).collect()
}

/// The exempt paths of one host, the narrowest first.
pub fn on_host<'s>(plan: &Plan, behind: &Paths<'s>) -> Result<Vec<(String, &'s Upstream)>> {
    let mut assigned: Vec<(String, &Upstream)> = Vec::new();
    for (server, path) in behind {
        for pattern in of_route(server, path) {
            match assigned.iter().find(|(taken, _)| *taken == pattern) {
                None => assigned.push((pattern, server)),
                Some((_, other)) if other.id == server.id => {}
                Some((_, other)) => bail!(
                    "{server} and {other} both have {} in `exempt_paths`; give one of them its \
                     own `host`",
                    shown(&pattern)
                ),
            }
        }
    }
    for pattern in &plan.deployment.exempt_paths {
        if assigned.iter().all(|(taken, _)| taken != pattern) {
            assigned.extend(owner(pattern, behind).map(|server| (pattern.clone(), server)));
        }
    }
    assigned.sort_by_key(|(pattern, _)| (pattern.ends_with('*'), usize::MAX - pattern.len()));
    Ok(assigned)
}

/// The server that one of the deployment's own `exempt_paths` can only be meant for.
fn owner<'s>(pattern: &str, behind: &Paths<'s>) -> Option<&'s Upstream> {
    let only = |fits: &dyn Fn(&Upstream, &str) -> bool| {
        let mut fitting = behind.iter().filter(|(server, path)| fits(server, path));
        fitting.next().filter(|_| fitting.next().is_none()).map(|(server, _)| *server)
    };
    let names = |path: &str| {
        pattern.starts_with(&format!("{path}/"))
            || pattern.starts_with("/.well-known/") && pattern.ends_with(path)
    };
    only(&|_, path| names(path))
        .or_else(|| only(&|_, _| true))
        .or_else(|| only(&|server, _| server.legacy_sse))
        .or_else(|| only(&|server, _| server.route.own_oauth))
}

/// A fault for each of the deployment's own `exempt_paths` that leads to no server.
pub fn unrouted(plan: &Plan) -> Result<Vec<String>> {
    let hosts = routes::by_host(&plan.servers, &all(plan, Routing::Rendered))?;
    let mut routed = Vec::new();
    for behind in hosts.values() {
        routed.extend(on_host(plan, behind)?.into_iter().map(|(pattern, _)| pattern));
    }
    let unrouted = plan.deployment.exempt_paths.iter().filter(|it| !routed.contains(it));
    let fault = |pattern: &String| {
        format!(
            "`exempt_paths` has {}, which gets no route on a host that several servers share; \
             move it to its server's `exempt_paths` under `routes`",
            shown(pattern)
        )
    };
    Ok(unrouted.map(fault).collect())
}

/// Whether the server answers for its route's metadata, and not the filter.
pub fn serves_own_metadata(plan: &Plan, server: &Upstream) -> Result<bool> {
    let entrance = routes::entrance(server, &plan.servers);
    let behind = plan.servers.iter().filter_map(|other| {
        let other_entrance = routes::entrance(other, &plan.servers);
        (other_entrance.host == entrance.host).then_some((other, other_entrance.path))
    });
    let metadata = metadata_path(&entrance.path);
    let assigned = on_host(plan, &behind.collect())?;
    let first = assigned.iter().find(|(pattern, _)| routes::covers(pattern, &metadata));
    Ok(first.is_some_and(|(_, owner)| owner.id == server.id))
}

/// The same question where the routes are the operator's, and may have any path.
pub fn leaves_metadata_to(plan: &Plan, server: &Upstream) -> bool {
    let own = of_servers(plan, std::slice::from_ref(server), Routing::Operators);
    own.iter().any(|it| it.starts_with(METADATA_PATH) || routes::covers(it, METADATA_PATH))
}
