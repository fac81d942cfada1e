//! Brings servers' API keys to the proxy. istiod hands a proxy only certificates, so each Secret
//! is mounted as a file.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Map, Value, json};
use toolgate_filter::config::Enforcement;

use super::{Mesh, Proxy};
use crate::render::kubernetes::{self, CREDENTIAL_KEY, Component};
use crate::render::upstream::Upstream;
use crate::render::{credential, yaml};

const DIRECTORY: &str = "/etc/toolgate/credentials";
const VOLUME: &str = "toolgate-credentials";

pub(super) fn filter(mesh: &Mesh<'_>) -> Option<Value> {
    credential::filter_by_server(mesh.plan, mesh.servers, |secret| format!("{DIRECTORY}/{secret}"))
}

/// The proxy's pod is not ours to write, so a note says how to give it the volume.
pub(super) fn mounts(mesh: &Mesh<'_>, notes: &mut Vec<String>) -> Result<Option<Value>> {
    let credentials = mesh.servers.iter().filter_map(|server| server.route.credential.as_ref());
    let secrets: BTreeSet<_> = credentials.filter_map(|it| it.secret.as_deref()).collect();
    if secrets.is_empty() {
        return Ok(None);
    }
    if mesh.plan.deployment.enforcement == Enforcement::Advisory {
        notes.push(
            "with `enforcement: advisory`, callers need no token to use a `credential`".into(),
        );
    }
    notes.extend(guessed_paths(mesh));
    let projected = json!({"sources": secrets.into_iter().map(source).collect::<Vec<_>>()});
    if mesh.proxy == Proxy::Sidecar {
        let by_name = |value| Value::Object(Map::from_iter([(VOLUME.to_owned(), value)]));
        notes.push(format!(
            "for its `credential`, annotate the server's pods with sidecar.istio.io/userVolume: \
             '{}' and sidecar.istio.io/userVolumeMount: '{}'",
            by_name(json!({"projected": projected})),
            by_name(json!({"mountPath": DIRECTORY, "readOnly": true})),
        ));
        return Ok(None);
    }
    let name = format!("{}-credentials", mesh.name);
    notes.push(format!(
        "for each `credential`, have the Gateway's `infrastructure.parametersRef` name the \
         ConfigMap {name}"
    ));
    let mount = json!({"name": VOLUME, "mountPath": DIRECTORY, "readOnly": true});
    let pod = json!({
        "containers": [{"name": "istio-proxy", "volumeMounts": [mount]}],
        "volumes": [{"name": VOLUME, "projected": projected}],
    });
    let patch = yaml::document(&json!({"spec": {"template": {"spec": pod}}}))?;
    let body = json!({"data": {"deployment": patch}});
    Ok(Some(kubernetes::resource(mesh.settings, Component::Filter, "v1/ConfigMap", &name, body)))
}

fn source(secret: &str) -> Value {
    let item = json!({"key": CREDENTIAL_KEY, "path": secret});
    json!({"secret": {"name": secret, "items": [item]}})
}

/// A gateway with several servers most often gives each another path.
fn guessed_paths(mesh: &Mesh<'_>) -> Vec<String> {
    if mesh.proxy != Proxy::Gateway || mesh.servers.len() == 1 {
        return Vec::new();
    }
    let is_guessed = |it: &&Upstream| it.route.credential.is_some() && it.route.path.is_none();
    let note = |server: &Upstream| {
        format!(
            "the `credential` of {server} goes only with requests for {}; if agents use another \
             path, set it as `path` under `routes`",
            server.url.path()
        )
    };
    mesh.servers.iter().filter(is_guessed).map(note).collect()
}
