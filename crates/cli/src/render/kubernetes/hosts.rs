//! Which servers are Services of the cluster.

use super::names::Form;
use crate::deployment::Kubernetes;
use crate::render::upstream::Upstream;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service<'s> {
    pub name: &'s str,
    pub namespace: &'s str,
}

pub fn full_host(server: &Upstream, settings: &Kubernetes) -> String {
    match service_of(server, settings) {
        Some(Service { name, namespace }) => {
            format!("{name}.{namespace}.svc.{}", settings.cluster_domain)
        }
        None => without_root(server).to_owned(),
    }
}

pub fn service_of<'s>(server: &'s Upstream, settings: &'s Kubernetes) -> Option<Service<'s>> {
    if server.address.is_ip() {
        return None;
    }
    let host = without_root(server);
    let Some((name, rest)) = host.split_once('.') else {
        return Some(Service { name: host, namespace: &settings.namespace });
    };
    if rest == settings.namespace {
        return Some(Service { name, namespace: rest });
    }
    // A pod's resolver completes `NAME.NAMESPACE.svc` with any part of the cluster's domain.
    let (namespace, domain) = rest.split_once('.')?;
    let is_cluster = format!("svc.{}.", settings.cluster_domain).starts_with(&format!("{domain}."));
    (is_cluster && Form::Label.fits(namespace)).then_some(Service { name, namespace })
}

/// `notes.tools` may be a Service in the namespace `tools`, or a public name.
pub fn doubt(server: &Upstream, settings: &Kubernetes) -> Option<String> {
    let (host, port) = (without_root(server), server.address.port);
    let is_ambiguous = host.split('.').count() == 2 && service_of(server, settings).is_none();
    is_ambiguous.then(|| {
        format!(
            "{server} is taken to be outside the cluster; if {host} is a Service, set its \
             `address` under `routes` to {host}.svc:{port}"
        )
    })
}

fn without_root(server: &Upstream) -> &str {
    server.address.host.trim_end_matches('.')
}
