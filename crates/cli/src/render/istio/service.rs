//! The service in the mesh, closed to all but the proxy.

use anyhow::Result;
use serde_json::{Value, json};

use super::{AUTHORIZATION_POLICY, DESTINATION_RULE, Mesh, Proxy};
use crate::render::kubernetes::workload::{self, Placement};
use crate::render::kubernetes::{self, ADMIN_PORT, Component, SERVICE_PORT};

pub(super) fn resources(mesh: &Mesh<'_>) -> Result<Vec<Value>> {
    let settings = mesh.settings;
    let mut documents = workload::resources(mesh.plan, placement(mesh))?;
    if documents.is_empty() {
        return Ok(documents);
    }
    let shared = |kind, spec| kubernetes::service_resource(settings, kind, spec);
    let selector = json!({"matchLabels": kubernetes::labels(settings, Component::Service)});
    let is_scraped = settings.pod_monitor.is_some();
    let authentication = json!({
        "selector": selector,
        "mtls": {"mode": "STRICT"},
        // Prometheus dials pods by their addresses, and so without the mesh's TLS.
        "portLevelMtls": is_scraped.then(|| json!({ADMIN_PORT.to_string(): {"mode": "PERMISSIVE"}})),
    });
    // Without rules it allows nothing. Each proxy then brings a policy that admits it.
    let closed = json!({
        "selector": selector,
        "action": "ALLOW",
        "rules": is_scraped.then(|| [scrape_rule(mesh)]),
    });
    let from_proxy = json!({
        "from": [{"source": {"principals": [mesh.principal()?]}}],
        "to": [{"operation": {"ports": [SERVICE_PORT.to_string()]}}],
    });
    // A pod that got no sidecar is open to all. Istio would call it in plain text, and hide that.
    let always_tls = json!({
        "host": mesh.authz_address().map(|address| address.host),
        "exportTo": ["."],
        "trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}},
    });
    documents.extend([
        shared("security.istio.io/v1/PeerAuthentication", authentication),
        shared(AUTHORIZATION_POLICY, closed),
        shared(DESTINATION_RULE, always_tls),
        mesh.resource(
            AUTHORIZATION_POLICY,
            &format!("{}-to-service", mesh.name),
            json!({"selector": selector, "action": "ALLOW", "rules": [from_proxy]}),
        ),
    ]);
    Ok(documents)
}

fn placement(mesh: &Mesh<'_>) -> Placement {
    let pod_metadata = match mesh.proxy {
        Proxy::Waypoint => json!({
            "labels": {"istio.io/dataplane-mode": "ambient", "istio.io/use-waypoint": "none"},
        }),
        _ => json!({
            "labels": {"sidecar.istio.io/inject": "true", "istio.io/rev": mesh.settings.revision},
            // The service connects to its database as it starts.
            "annotations": {"proxy.istio.io/config": r#"{"holdApplicationUntilProxyStarts": true}"#},
        }),
    };
    let service = json!({"metadata": {"labels": {"istio.io/use-waypoint": "none"}}});
    Placement { pod_metadata, service }
}

fn scrape_rule(mesh: &Mesh<'_>) -> Value {
    // An ambient pod's policy cannot name a path.
    let paths = (mesh.proxy != Proxy::Waypoint).then_some(["/metrics"]);
    json!({"to": [{"operation": {"ports": [ADMIN_PORT.to_string()], "paths": paths}}]})
}
