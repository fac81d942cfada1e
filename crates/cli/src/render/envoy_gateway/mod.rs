//! Manifests for one listener of an Envoy Gateway.
//!
//! Envoy Gateway applies each resource and each patch by itself, so any may be missing. The routes
//! therefore match nothing until the patches have applied, and the patches refuse what the filter
//! has not seen.

mod patches;
mod routes;
mod service;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use toolgate_filter::config::IdentitySource;

use self::routes::Route;
use super::kubernetes::{self, Component, required, validation};
use super::plugin::Binding;
use super::xds::{self, AUTHZ_CLUSTER};
use super::{Plan, Rendered, exempt, sign_in};
use crate::deployment::Kubernetes;

const GATEWAY_API: &str = "gateway.networking.k8s.io";

pub fn render(plan: &Plan) -> Result<Rendered> {
    let settings = &plan.deployment.kubernetes;
    let mut notes = validation::check(plan, &plan.servers)?;
    let source = plan.identity.as_ref().map(|identity| identity.source);
    ensure!(source != Some(IdentitySource::Istio), "`identity.source: istio` needs `render istio`");
    let gateway = Gateway { plan, settings, name: required(&settings.gateway, "gateway")? };
    notes.extend(exempt::unrouted(plan)?);
    notes.extend(sign_in::audience_doubts(plan, |server| sign_in::public_url(plan, server))?);
    let routes = routes::all(&gateway, &mut notes)?;
    let mut documents = service::resources(&gateway)?;
    documents.extend([
        gateway.client_traffic()?,
        gateway.extension(&routes)?,
        patches::policy(&gateway, &routes, &mut notes)?,
    ]);
    documents.extend(routes.iter().flat_map(|route| route.resources(&gateway)));
    kubernetes::check_sizes(&documents, &mut notes)?;
    Ok(Rendered { documents, notes })
}

struct Gateway<'p> {
    plan: &'p Plan,
    settings: &'p Kubernetes,
    name: &'p str,
}

impl Gateway<'_> {
    fn resource(&self, kind: &str, name: &str, spec: Value) -> Value {
        kubernetes::resource(self.settings, Component::Filter, kind, name, json!({"spec": spec}))
    }

    fn policy(&self, kind: &str, spec: Value) -> Value {
        self.resource(&format!("gateway.envoyproxy.io/v1alpha1/{kind}"), &self.settings.name, spec)
    }

    fn listener(&self) -> Value {
        json!({
            "group": GATEWAY_API,
            "kind": "Gateway",
            "name": self.name,
            "sectionName": self.settings.listener,
        })
    }

    fn client_traffic(&self) -> Result<Value> {
        let bytes = xds::buffer_bytes(&self.plan.deployment)?;
        let spec = json!({
            "targetRefs": [self.listener()],
            "connection": {"bufferLimit": bytes},
            "http2": {"initialStreamWindowSize": bytes, "initialConnectionWindowSize": bytes * 2},
            "path": {"escapedSlashesAction": "RejectRequest"},
            "timeout": {"http": {
                "requestReceivedTimeout": "60s",
                "streamIdleTimeout": xds::STREAM_IDLE_TIMEOUT,
            }},
        });
        Ok(self.policy("ClientTrafficPolicy", spec))
    }

    fn extension(&self, routes: &[Route<'_>]) -> Result<Value> {
        let Kubernetes { module_sha256: sha256, image_pull_secret, .. } = self.settings;
        let url = validation::module_url(self.settings)?;
        let code = match url.strip_prefix("oci://") {
            Some(image) => {
                let secret = image_pull_secret.as_ref().map(|name| json!({"name": name}));
                let image = json!({"url": image, "sha256": sha256, "pullSecretRef": secret});
                json!({"type": "Image", "image": image})
            }
            None => json!({"type": "HTTP", "http": {"url": url, "sha256": sha256}}),
        };
        let mut servers = BTreeMap::new();
        for route in routes {
            for rule in route.rules.iter().filter(|rule| rule.is_guarded()) {
                servers.insert(rule.cluster.clone(), route.server.id.clone());
            }
        }
        let authz = service::address(self);
        let cluster = authz.as_ref().map(|_| AUTHZ_CLUSTER);
        let plugin = self.plan.plugin(Binding::Many(servers), cluster, authz.as_ref())?;
        let config = kubernetes::plugin_config(plugin)?;
        let wasm = json!({"name": "toolgate", "code": code, "failOpen": false, "config": config});
        let spec = json!({"targetRefs": [self.listener()], "wasm": [wasm]});
        Ok(self.policy("EnvoyExtensionPolicy", spec))
    }
}
