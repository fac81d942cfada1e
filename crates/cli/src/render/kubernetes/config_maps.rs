//! The service's files, as ConfigMaps.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{ADMIN_PORT, APPLY_BYTES, Component, SERVICE_PORT};
use crate::deployment::Period;
use crate::deployment::{CatalogFile, FILE_NAME, Kubernetes, catalog_file};
use crate::files;
use crate::render::xds::merged;
use crate::render::{Plan, yaml};
use crate::text::escape_non_ascii;

pub const STATE_DIR: &str = "/var/lib/toolgate";
const PROVIDER_ROOTS: &str = "oidc-ca.crt";

pub fn all(plan: &Plan, policies: &Path) -> Result<Vec<Mount>> {
    let settings = &plan.deployment.kubernetes;
    let extra_catalogs = plan.deployment.service.extra_catalogs.iter();
    let load = |path: &PathBuf| CatalogFile::load(path, &plan.deployment.catalog_options());
    let extra_catalogs = extra_catalogs.map(load).collect::<Result<Vec<_>>>()?;
    let mut mounts = Vec::new();
    let mut catalog_paths = Vec::new();
    for file in [&plan.catalog].into_iter().chain(&extra_catalogs) {
        let (path, content) = catalog_content(file)?;
        if !catalog_paths.contains(&path) {
            catalog_paths.push(path.clone());
            mounts.push(Mount::new(settings, "catalog", vec![(path, content)]));
        }
    }
    let mut contents = vec![(FILE_NAME.to_owned(), service_settings(plan, &catalog_paths)?)];
    if let Some(path) = plan.deployment.service.oidc.as_ref().and_then(|it| it.ca_file.as_ref()) {
        let roots = files::read_text(path)?;
        ensure!(!roots.contains("PRIVATE KEY"), "`service.oidc.ca_file` holds a private key");
        contents.push((PROVIDER_ROOTS.to_owned(), Content::Text(roots)));
    }
    bundle_contents(policies, "policies", &mut contents)?;
    mounts.push(Mount::new(settings, "settings", contents));
    Ok(mounts)
}

enum Content {
    Text(String),
    Bytes(Vec<u8>),
}

/// A ConfigMap named by its content, so that a change rolls the pods and an old pod keeps its files.
pub struct Mount {
    pub config_map: Value,
    pub source: Value,
}

impl Mount {
    fn new(settings: &Kubernetes, role: &str, contents: Vec<(String, Content)>) -> Self {
        let mut data = Map::new();
        let mut binary = Map::new();
        let mut items = Vec::new();
        for (index, (path, content)) in contents.into_iter().enumerate() {
            // A key cannot hold a slash, but the bundle's hash covers its files' paths.
            let key = format!("{index}-{}", crate::text::slug(&path));
            items.push(json!({"key": key, "path": path}));
            match content {
                Content::Text(text) => data.insert(key, text.into()),
                Content::Bytes(bytes) => binary.insert(key, BASE64_STANDARD.encode(bytes).into()),
            };
        }
        let filled = |map: Map<_, _>| (!map.is_empty()).then_some(map);
        let body = json!({"immutable": true, "data": filled(data), "binaryData": filled(binary)});
        let digest = toolgate_json::sha256_hex(body.to_string());
        let name = format!("{}-{role}-{digest:.10}", settings.name);
        Self {
            config_map: super::resource(settings, Component::Service, "v1/ConfigMap", &name, body),
            source: json!({"configMap": {"name": name, "items": items}}),
        }
    }
}

fn catalog_content(file: &CatalogFile) -> Result<(String, Content)> {
    let path = format!("catalogs/{:.12}.json", file.catalog.hash().trim_start_matches("sha256:"));
    let text = escape_non_ascii(&file.json()?.pretty()?);
    if json!(text).to_string().len() < APPLY_BYTES - 1024 {
        return Ok((path, Content::Text(text)));
    }
    Ok((path + ".gz", Content::Bytes(catalog_file::gzip(&file.json()?.compact()?)?)))
}

/// Proxies go on calling a pod for a moment after Kubernetes has told it to stop.
pub fn shutdown_delay(plan: &Plan) -> Period {
    plan.deployment.service.shutdown_delay.unwrap_or(Period(Duration::from_secs(5)))
}

fn service_settings(plan: &Plan, catalog_paths: &[String]) -> Result<Content> {
    let deployment = &plan.deployment;
    let mut service = deployment.service.clone();
    if let Some(path) = service.oidc.as_mut().and_then(|oidc| oidc.ca_file.as_mut()) {
        *path = PROVIDER_ROOTS.into();
    }
    ensure!(
        service.key_file.is_none() && service.tls.is_none() && service.admin_tls.is_none(),
        "`service.key_file`, `tls` and `admin_tls` name private keys, which are never rendered; \
         remove them, and mount a Secret into the Deployment yourself"
    );
    ensure!(
        service.approvals.as_ref().is_none_or(|approvals| approvals.webhook.is_none()),
        "`service.approvals.webhook` is a secret, which is never rendered; remove it, and put the \
         URL in the Secret {}-operator, under the key `webhook`",
        deployment.kubernetes.name
    );
    let in_pod = json!({
        "listen": format!("0.0.0.0:{SERVICE_PORT}"),
        "admin_listen": format!("0.0.0.0:{ADMIN_PORT}"),
        // Whatever `state` says here may hold a password.
        "state": deployment.kubernetes.state_secret.is_none().then(|| format!("{STATE_DIR}/toolgate.db")),
        "extra_catalogs": catalog_paths.get(1..),
        "shutdown_delay": String::from(shutdown_delay(plan)),
    });
    Ok(Content::Text(yaml::document(&json!({
        "catalog": catalog_paths.first(),
        "policies": "policies",
        "tool_names": deployment.tool_names,
        "sensitivity": deployment.sensitivity,
        "detectors": Some(&deployment.detectors).filter(|detectors| !detectors.is_empty()),
        "resources": deployment.resources,
        "prompts": deployment.prompts,
        "service": merged(serde_json::to_value(service)?, in_pod),
    }))?))
}

fn bundle_contents(dir: &Path, prefix: &str, contents: &mut Vec<(String, Content)>) -> Result<()> {
    let entries = std::fs::read_dir(dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<_, _>>());
    let mut paths: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read {}", dir.display()))?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let inside = format!("{prefix}/{name}");
        if name.starts_with('.') {
            continue;
        } else if path.is_dir() {
            bundle_contents(&path, &inside, contents)?;
        } else if name.ends_with(".cedar")
            || name == "manifest.json"
            || name == "schema.cedarschema"
        {
            // Byte for byte, because the bundle's hash covers the files.
            let content = match String::from_utf8(files::read(&path)?) {
                Ok(text) => Content::Text(text),
                Err(error) => Content::Bytes(error.into_bytes()),
            };
            contents.push((inside, content));
        }
    }
    Ok(())
}
