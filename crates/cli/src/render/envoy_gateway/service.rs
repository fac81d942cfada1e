//! The service, closed to all but the gateway's pods.

use anyhow::Result;
use serde_json::{Value, json};

use super::Gateway;
use crate::deployment::Address;
use crate::render::kubernetes::workload::{self, Placement};
use crate::render::kubernetes::{self, ADMIN_PORT, Component, SERVICE_PORT};

pub(super) fn address(gateway: &Gateway<'_>) -> Option<Address> {
    kubernetes::authz_address(gateway.plan, &headless_name(gateway))
}

/// A Service cannot gain or lose its cluster IP, so this one does not share the name of Istio's.
fn headless_name(gateway: &Gateway<'_>) -> String {
    format!("{}-replicas", gateway.settings.name)
}

pub(super) fn resources(gateway: &Gateway<'_>) -> Result<Vec<Value>> {
    let settings = gateway.settings;
    // Headless, so that Envoy spreads calls over the replicas and not just connections.
    let service =
        json!({"metadata": {"name": headless_name(gateway)}, "spec": {"clusterIP": "None"}});
    let mut documents =
        workload::resources(gateway.plan, Placement { pod_metadata: json!({}), service })?;
    if documents.is_empty() {
        return Ok(documents);
    }
    let proxies = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": settings.proxy_namespace}},
        "podSelector": {"matchLabels": {
            "gateway.envoyproxy.io/owning-gateway-name": gateway.name,
            "gateway.envoyproxy.io/owning-gateway-namespace": settings.namespace,
        }},
    });
    let admit = |from, port| json!({"from": [from], "ports": [{"protocol": "TCP", "port": port}]});
    let mut ingress = vec![admit(proxies, SERVICE_PORT)];
    if settings.pod_monitor.is_some() {
        ingress.push(admit(json!({"namespaceSelector": {}}), ADMIN_PORT));
    }
    let spec = json!({
        "podSelector": {"matchLabels": kubernetes::labels(settings, Component::Service)},
        "policyTypes": ["Ingress"],
        "ingress": ingress,
    });
    documents.push(kubernetes::service_resource(
        settings,
        "networking.k8s.io/v1/NetworkPolicy",
        spec,
    ));
    Ok(documents)
}
