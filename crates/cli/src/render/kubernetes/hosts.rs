//! Which host names are Services of the cluster.

use super::names::Form;
use crate::deployment::{Address, Kubernetes};
use crate::render::upstream::Upstream;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service<'s> {
    pub name: &'s str,
    pub namespace: &'s str,
}

impl Service<'_> {
    pub fn host(&self, settings: &Kubernetes) -> String {
        format!("{}.{}.svc.{}", self.name, self.namespace, settings.cluster_domain)
    }
}

pub fn full_host(server: &Upstream, settings: &Kubernetes) -> String {
    match service_of(server, settings) {
        Some(service) => service.host(settings),
        None => server.address.host.trim_end_matches('.').to_owned(),
    }
}

pub fn service_of<'s>(server: &'s Upstream, settings: &'s Kubernetes) -> Option<Service<'s>> {
    // https://acme.ai is a public server, even for a proxy in the namespace `ai`.
    let is_public = server.is_https() && has_two_labels(&server.address);
    service_at(&server.address, settings).filter(|_| !is_public)
}

pub fn service_at<'s>(address: &'s Address, settings: &'s Kubernetes) -> Option<Service<'s>> {
    if address.is_ip() {
        return None;
    }
    let Some((name, rest)) = address.host.split_once('.') else {
        return Some(Service { name: &address.host, namespace: &settings.namespace });
    };
    if rest == settings.namespace {
        return Some(Service { name, namespace: rest });
    }
    // A pod's resolver completes `NAME.NAMESPACE.svc` with any part of the cluster's domain.
    let (namespace, domain) = rest.trim_end_matches('.').split_once('.')?;
    let is_cluster = format!("svc.{}.", settings.cluster_domain).starts_with(&format!("{domain}."));
    (is_cluster && Form::Label.fits(namespace)).then_some(Service { name, namespace })
}

/// `notes.tools` may be a Service in the namespace `tools`, or a public name.
pub fn doubt(server: &Upstream, settings: &Kubernetes) -> Option<String> {
    let Address { host, port } = &server.address;
    (has_two_labels(&server.address) && service_of(server, settings).is_none()).then(|| {
        format!(
            "{server} is taken to be outside the cluster; if {host} is a Service, set its \
             `address` under `routes` to {host}.svc:{port}"
        )
    })
}

/// A final dot counts as a third, since it makes a name public beyond doubt.
fn has_two_labels(address: &Address) -> bool {
    address.host.split('.').count() == 2
}
