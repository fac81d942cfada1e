//! Refuses the servers that this proxy could not guard, and warns of the doubtful ones.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{Mesh, Proxy};
use crate::render::kubernetes::{hosts, validation};
use crate::render::routes::{self, Routing};
use crate::render::upstream::Upstream;

const SET_ADDRESS: &str = "set its `address` under `routes` in toolgate.yaml";

pub(super) fn check(mesh: &Mesh<'_>, notes: &mut Vec<String>) -> Result<()> {
    let exempt_paths = mesh.exempt_paths();
    let mut clusters = HashSet::new();
    for server in mesh.servers {
        let path = routes::path_for_agents(mesh.plan, server, Routing::Operators);
        routes::check_stays_guarded(server, &path, &exempt_paths)?;
        if mesh.proxy == Proxy::Sidecar {
            notes.extend(misplaced_sidecar(mesh, server));
            notes.extend(one_of_several_sidecars(mesh));
            continue;
        }
        check_address(mesh, server, notes)?;
        ensure!(
            clusters.insert(mesh.cluster(server)),
            "{server} shares its host and port with another server, so Istio cannot tell them \
             apart; give it another `address` under `routes`"
        );
        if mesh.servers.len() > 1 && !server.route.exempt_paths.is_empty() {
            notes.push(format!(
                "the `exempt_paths` of {server} pass unguarded to every server that your routes \
                 lead them to"
            ));
        }
    }
    Ok(())
}

fn check_address(mesh: &Mesh<'_>, server: &Upstream, notes: &mut Vec<String>) -> Result<()> {
    let last_label = server.address.host.trim_end_matches('.').rsplit('.').next();
    let is_numeric = last_label.is_some_and(|label| label.bytes().all(|it| it.is_ascii_digit()));
    ensure!(
        !server.address.is_ip() && !is_numeric,
        "Istio needs a host name for {server}; {SET_ADDRESS}"
    );
    notes.extend(validation::check_host(server, mesh.settings)?);
    let opens_tls = mesh.proxy == Proxy::Gateway && server.is_https();
    ensure!(
        opens_tls || !server.is_https() || server.address != server.origin,
        "a waypoint cannot see inside the TLS of {server}; use a gateway, or {SET_ADDRESS} to a \
         port with plain HTTP"
    );
    let is_outside = hosts::service_of(server, mesh.settings).is_none();
    if is_outside && !opens_tls && server.route.credential.is_some() {
        notes.push(format!("the `credential` of {server} travels without TLS"));
    }
    Ok(())
}

fn misplaced_sidecar(mesh: &Mesh<'_>, server: &Upstream) -> Option<String> {
    let theirs = hosts::service_of(server, mesh.settings)?.namespace;
    let ours = &mesh.settings.namespace;
    (theirs != ours).then(|| {
        format!(
            "{server} is in the namespace {theirs}, and these manifests guard only pods in \
             {ours}; give --namespace {theirs}"
        )
    })
}

fn one_of_several_sidecars(mesh: &Mesh<'_>) -> Vec<String> {
    if mesh.plan.servers.len() == 1 {
        return Vec::new();
    }
    let mut notes = vec![
        "the catalog has several servers; give each a --selector that fits only its own pods"
            .into(),
    ];
    if mesh.plan.deployment.policies.is_some() && mesh.settings.state_secret.is_none() {
        notes.push(
            "each namespace gets its own service, so a label earned in one does not count in \
             another; to share sessions, give them one database with `kubernetes.state_secret`"
                .into(),
        );
    }
    notes
}
