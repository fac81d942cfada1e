//! What must stay as it is while Envoy serves, so that a change neither breaks nor opens anything.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use crate::deployment::{Deployment, service};
use crate::render::upstream::Upstream;
use crate::render::{Plan, routes, xds};
use crate::text::shown;

/// Refuses a change to what Envoy or the service reads only when it starts.
pub fn check_settings(first: &Deployment, next: &Deployment) -> Result<()> {
    let connection = |it: &Deployment| {
        let authz = it.authz.clone().unwrap_or_default();
        (it.uses_service(), authz.address.map(|address| address.to_string()), authz.tls)
    };
    let has_room = xds::buffer_bytes(next)? <= xds::buffer_bytes(first)?;
    // Open streams, and requests that are still arriving, keep what they were first judged by.
    let callers = |it: &Deployment| (it.identity.clone(), it.jwt.clone().map(|jwt| jwt.issuer));
    let checks = [
        (
            callers(first) == callers(next),
            "a change to `identity`, to `jwt.issuer` or to whether there is a `jwt`",
        ),
        (first.enforcement == next.enforcement, "a change to `enforcement`"),
        (first.envoy == next.envoy, "a change under `envoy`"),
        (first.policies.is_some() == next.policies.is_some(), "adding or removing `policies`"),
        (connection(first) == connection(next), "a change to how Envoy reaches `authz`"),
        (read_once(&first.service) == read_once(&next.service), "this change under `service`"),
        (
            has_room,
            "a larger `limits.request_bytes`, or holding larger responses for `resources`, `prompts` or a label,",
        ),
    ];
    if let Some(exposure) = next.exposure() {
        bail!(exposure);
    }
    match checks.into_iter().find(|(is_same, _)| !is_same) {
        Some((_, change)) => bail!("{change} needs a restart"),
        None => Ok(()),
    }
}

fn read_once(settings: &service::Settings) -> service::Settings {
    service::Settings {
        extra_catalogs: Vec::new(),
        numbers: Default::default(),
        path_arguments: Vec::new(),
        record_arguments: Default::default(),
        bundle_hash: None,
        watch: false,
        ..settings.clone()
    }
}

/// Lets the servers that stay keep their URLs.
pub fn carry_over(current: &Plan, next: &mut Plan) -> Result<()> {
    let Deployment { authz, policies, .. } = &next.deployment;
    ensure!(
        authz.is_none()
            || policies.is_some()
            || next.catalog.catalog.hash() == current.catalog.catalog.hash(),
        "the service at `authz` would refuse every call under a catalog that it lacks; load the \
         new catalog there, then restart"
    );
    let defaults: Vec<_> =
        next.servers.iter().map(|server| routes::default_entrance(server, &next.servers)).collect();
    for (server, default) in next.servers.iter_mut().zip(defaults) {
        let Some(earlier) = current.servers.iter().find(|it| it.id == server.id) else { continue };
        ensure!(
            server.route.own_oauth == earlier.route.own_oauth,
            "a change to the `own_oauth` of {server} needs a restart"
        );
        let entrance = routes::entrance(earlier, &current.servers);
        let (old, new) = (&earlier.route, &server.route);
        if (&old.host, &old.path) == (&new.host, &new.path) && entrance != default {
            next.notes.push(format!(
                "{server} stays at {0} until a restart moves it to {1}; to keep it there, set \
                 `path: {0}` for it under `routes`",
                shown(&entrance.path),
                shown(&default.path)
            ));
            server.kept_entrance = Some(entrance);
        }
    }
    Ok(())
}

/// Every name that a cluster has had. A request keeps the route that it arrived on, with that
/// route's key, and finds its cluster by name only later. So no name may ever lead elsewhere.
#[derive(Default)]
pub struct ClusterNames(HashSet<String>);

impl ClusterNames {
    pub fn assign(&mut self, earlier: &[Upstream], servers: &mut [Upstream]) {
        for server in servers {
            if let Some(same) = earlier.iter().find(|it| is_reached_alike(it, server)) {
                server.cluster = same.cluster.clone();
                continue;
            }
            if self.0.contains(&server.cluster) {
                server.cluster = format!("{}_{}", server.cluster, self.0.len() + 1);
            }
            self.0.insert(server.cluster.clone());
        }
    }
}

fn is_reached_alike(one: &Upstream, other: &Upstream) -> bool {
    let place = |it: &Upstream| (it.id.clone(), it.address.to_string(), it.socket.clone());
    let trust =
        |it: &Upstream| (it.fingerprint, it.cert_pinned, it.spiffe_id.clone(), it.tls.clone());
    place(one) == place(other) && trust(one) == trust(other)
}
