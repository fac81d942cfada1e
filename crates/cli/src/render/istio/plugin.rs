//! The WasmPlugin or TrafficExtension that runs the filter.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Api, Mesh, Proxy, outbound_cluster};
use crate::deployment::Address;
use crate::render::kubernetes::{self, validation};
use crate::render::plugin::Binding;
use crate::render::xds::merged;

pub(super) fn resource(mesh: &Mesh<'_>, api: Api, notes: &mut Vec<String>) -> Result<Value> {
    let wasm = json!({
        "url": validation::module_url(mesh.settings)?,
        "sha256": mesh.settings.module_sha256,
        "imagePullSecret": mesh.settings.image_pull_secret,
        "failStrategy": "FAIL_RELOAD",
        "pluginConfig": config(mesh)?,
    });
    let traffic = json!({
        "mode": (mesh.proxy == Proxy::Sidecar).then_some("SERVER"),
        "ports": mesh.port.map(|number| [json!({"number": number})]),
    });
    let narrowed = mesh.proxy == Proxy::Sidecar || mesh.port.is_some();
    // After Istio's authorization, so that a request which Istio denies is not audited as allowed.
    let place = json!({"phase": "STATS", "match": narrowed.then_some([traffic])});
    let (kind, module) = match api {
        Api::WasmPlugin => ("WasmPlugin", wasm),
        Api::TrafficExtension => {
            notes.push(format!(
                "if the WasmPlugin {} exists, delete it after you apply this, or both will run",
                mesh.name
            ));
            ("TrafficExtension", json!({"wasm": wasm}))
        }
    };
    let spec = merged(merged(mesh.attachment.clone(), place), module);
    Ok(mesh.resource(&format!("extensions.istio.io/v1alpha1/{kind}"), &mesh.name, spec))
}

fn config(mesh: &Mesh<'_>) -> Result<Value> {
    let binding = match (mesh.proxy, mesh.servers) {
        (Proxy::Sidecar, [server]) => Binding::One(server.id.clone()),
        _ => Binding::by_cluster(mesh.servers, |server| mesh.cluster(server)),
    };
    let authz = mesh.authz_address();
    let cluster = authz.as_ref().map(|Address { host, port }| outbound_cluster(host, *port));
    let plugin =
        mesh.plan.plugin_for_operators_routes(binding, cluster.as_deref(), authz.as_ref())?;
    let plugin = plugin.exempting_only(mesh.exempt_paths());
    kubernetes::plugin_config(match mesh.proxy {
        Proxy::Gateway => plugin,
        Proxy::Sidecar | Proxy::Waypoint => plugin.with_mesh_identity(),
    })
}
