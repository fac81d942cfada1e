//! Refuses what the API server would reject. kubectl goes on after a rejected object, and so would
//! leave half of a rendering in force.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use reqwest::Url;

use super::names::Form;
use super::{hosts, required};
use crate::deployment::{Deployment, Kubernetes};
use crate::render::upstream::Upstream;
use crate::render::{Plan, browsers, credential, sign_in};
use crate::text::shown;

/// Other names begin with `kubernetes.name`, and must fit too.
const LONGEST_NAME: usize = 24;
const LONGEST_URL: usize = 2048;

/// Returns what the operator should know about these servers on either target.
pub fn check(plan: &Plan, servers: &[Upstream]) -> Result<Vec<String>> {
    let deployment = &plan.deployment;
    let mut notes = plan.notes.clone();
    check_names(&deployment.kubernetes)?;
    check_values(&deployment.kubernetes)?;
    note_unused_files(deployment, &mut notes);
    notes.extend(deployment.jwt.as_ref().and_then(sign_in::issuer_doubt));
    notes.extend(browsers::doubt(deployment));
    for server in servers {
        server.check_reachable()?;
        credential::check(deployment, server, &mut notes)?;
        if let Some(credential) = &server.route.credential {
            let Some(secret) = &credential.secret else {
                bail!("on Kubernetes the `credential` of {server} needs a `secret`");
            };
            Form::Subdomain.check(&format!("`credential.secret` of {server}"), secret)?;
        }
    }
    Ok(notes)
}

pub fn module_url(settings: &Kubernetes) -> Result<&str> {
    let url = required(&settings.module_url, "module_url")?;
    ensure!(
        url.starts_with("oci://")
            || url.starts_with("https://")
            || url.starts_with("http://") && settings.module_sha256.is_some(),
        "`kubernetes.module_url` must be oci:// or https://, or http:// with `module_sha256`"
    );
    ensure!(
        is_plain_url(url),
        "`kubernetes.module_url` is \"{}\", which is not a URL with a host and a path",
        shown(url)
    );
    Ok(url)
}

/// A URL that Kubernetes reads as we do, since no part of it needs an escape.
pub fn is_plain_url(text: &str) -> bool {
    let names_host = |url: Url| url.host_str().is_some_and(|host| !host.contains('%'));
    text.len() <= LONGEST_URL
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !br#""<>\^`{|}"#.contains(&byte))
        && has_whole_escapes(text)
        && Url::parse(text).is_ok_and(names_host)
}

pub fn has_whole_escapes(text: &str) -> bool {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_escape)
}

/// For a proxy that finds the server by name.
pub fn check_host(server: &Upstream, settings: &Kubernetes) -> Result<Option<String>> {
    if !server.address.is_ip() {
        let what = format!("the host of {server}, or its `address` under `routes`,");
        Form::Subdomain.check(&what, &hosts::full_host(server, settings))?;
    }
    ensure!(server.address.port != 0, "{server}, or its `address` under `routes`, has the port 0");
    Ok(hosts::doubt(server, settings))
}

fn check_names(settings: &Kubernetes) -> Result<()> {
    let names = [
        ("namespace", Some(&settings.namespace), Form::Label),
        ("name", Some(&settings.name), Form::Label),
        ("image_pull_secret", settings.image_pull_secret.as_ref(), Form::Subdomain),
        ("state_secret", settings.state_secret.as_ref(), Form::Subdomain),
        // Both products put a Gateway's name into a label's value.
        ("gateway", settings.gateway.as_ref(), Form::Subdomain),
        ("gateway", settings.gateway.as_ref(), Form::LabelValue),
        ("listener", Some(&settings.listener), Form::Subdomain),
        ("proxy_namespace", Some(&settings.proxy_namespace), Form::Label),
        ("service_account", settings.service_account.as_ref(), Form::Subdomain),
        ("revision", settings.revision.as_ref(), Form::Label),
        ("cluster_domain", Some(&settings.cluster_domain), Form::Subdomain),
    ];
    for (key, name, form) in names {
        name.map(|name| form.check(&format!("`kubernetes.{key}`"), name)).transpose()?;
    }
    let name = &settings.name;
    ensure!(
        name.len() <= LONGEST_NAME && name.starts_with(|c: char| c.is_ascii_lowercase()),
        "`kubernetes.name` is \"{name}\"; begin with a letter, and use up to {LONGEST_NAME} characters"
    );
    check_labels("`kubernetes.selector`", &settings.selector)?;
    if let Some(monitor) = &settings.pod_monitor {
        check_labels("`kubernetes.pod_monitor.labels`", &monitor.labels)?;
    }
    Ok(())
}

fn check_labels(what: &str, labels: &BTreeMap<String, String>) -> Result<()> {
    for (key, value) in labels {
        Form::LabelKey.check(what, key)?;
        Form::LabelValue.check(what, value)?;
    }
    Ok(())
}

fn check_values(settings: &Kubernetes) -> Result<()> {
    let is_digest = |digest: &str| {
        digest.len() == 64 && digest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    ensure!(
        settings.module_sha256.as_deref().is_none_or(is_digest),
        "`kubernetes.module_sha256` must be 64 lower-case hex digits, without `sha256:`"
    );
    ensure!(settings.port != Some(0), "`kubernetes.port` is 0; leave it out to guard every port");
    ensure!(
        settings.replicas.is_none_or(|replicas| i32::try_from(replicas).is_ok()),
        "`kubernetes.replicas` is too large"
    );
    let is_one_word = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic());
    ensure!(
        settings.service_image.as_deref().is_none_or(is_one_word),
        "`kubernetes.service_image` must be an image's name, with no spaces"
    );
    // Istio takes a `*` in a principal for a wildcard.
    ensure!(
        is_one_word(&settings.trust_domain) && !settings.trust_domain.contains(['*', '/']),
        "`kubernetes.trust_domain` must be one domain, such as cluster.local"
    );
    Ok(())
}

/// A mesh or gateway has its own ways to do what these do for a plain Envoy.
fn note_unused_files(Deployment { authz, envoy, .. }: &Deployment, notes: &mut Vec<String>) {
    if envoy.tls.is_some() {
        notes.push("`envoy.tls` is not rendered; the Gateway or the mesh ends TLS".into());
    }
    if authz.as_ref().is_some_and(|authz| authz.tls.is_some()) {
        notes.push("`authz.tls` is not rendered for this target".into());
    }
}
