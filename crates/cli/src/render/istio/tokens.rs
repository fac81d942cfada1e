//! Has Istio verify tokens. It passes a request without one, and the filter then refuses that.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Mesh, Proxy};
use crate::deployment::Jwt;
use crate::files;
use crate::render::kubernetes::validation::is_plain_url;
use crate::render::upstream::Upstream;
use crate::render::xds::merged;
use crate::render::{jwt, sign_in};

pub(super) fn authentication(
    mesh: &Mesh<'_>,
    patches: &mut Vec<Value>,
    notes: &mut Vec<String>,
) -> Result<Option<Value>> {
    let plan = mesh.plan;
    ensure!(plan.payload_key() == "payload", "Istio keeps claims under `payload_key: payload`");
    let Some(jwt) = &plan.deployment.jwt else { return Ok(None) };
    ensure!(
        jwt.jwks_uri.as_deref().is_none_or(is_plain_url),
        "Istio would reject `jwt.jwks_uri`; write it in up to 2048 characters, with escapes"
    );
    let audiences = sign_in::all_audiences(plan)?;
    ensure!(!audiences.contains(&String::new()), "one of the `audiences` is empty");
    if jwt.ca_file.is_some() {
        notes.push(
            "`jwt.ca_file` is not rendered: istiod fetches the keys, and refuses every token until \
             its `pilot.jwksResolverExtraRootCA` has that authority"
                .into(),
        );
    }
    for server in mesh.servers {
        if server.route.own_oauth {
            patches.extend(stand_aside(mesh, server, notes));
        } else {
            notes.extend(guessed_audience(mesh, jwt, server));
        }
    }
    let header = |scheme| json!({"name": "Authorization", "prefix": scheme});
    let rule = json!({
        "issuer": jwt.issuer,
        "audiences": audiences,
        "jwksUri": jwt.jwks_uri,
        "jwks": jwt.jwks_file.as_deref().map(key_set).transpose()?,
        "fromHeaders": jwt::SCHEMES.map(header),
        "forwardOriginalToken": jwt.forward,
    });
    let spec = merged(mesh.attachment.clone(), json!({"jwtRules": [rule]}));
    Ok(Some(mesh.resource("security.istio.io/v1/RequestAuthentication", &mesh.name, spec)))
}

fn key_set(file: &Path) -> Result<String> {
    let text = files::read_text(file)?;
    let set: Value = serde_json::from_str(&text).unwrap_or_default();
    let is_key = |key: &Value| key["kty"].is_string();
    ensure!(
        set.get("keys")
            .and_then(Value::as_array)
            .is_some_and(|keys| !keys.is_empty() && keys.iter().all(is_key)),
        "`jwt.jwks_file` must hold a JSON Web Key Set, and {} does not",
        file.display()
    );
    Ok(text)
}

/// Istio would refuse the server's own tokens, as from an issuer that it does not know.
fn stand_aside(mesh: &Mesh<'_>, server: &Upstream, notes: &mut Vec<String>) -> Option<Value> {
    let routes = match (mesh.proxy, &server.route.host) {
        (Proxy::Sidecar, _) => json!({"portNumber": mesh.port}),
        (Proxy::Waypoint, _) => json!({"name": mesh.cluster(server)}),
        (Proxy::Gateway, Some(host)) => {
            json!({"portNumber": mesh.port, "vhost": {"domainName": host}})
        }
        (Proxy::Gateway, None) => {
            notes.push(format!(
                "Istio refuses the tokens of the `own_oauth` of {server}; give it a `host` of its \
                 own under `routes`"
            ));
            return None;
        }
    };
    let value = json!({"typed_per_filter_config": {jwt::FILTER: jwt::stand_aside()}});
    Some(json!({
        "applyTo": "VIRTUAL_HOST",
        "match": {"context": mesh.context(), "routeConfiguration": routes},
        "patch": {"operation": "MERGE", "value": value},
    }))
}

/// With several servers, the default audience has a path that only a plain Envoy is sure to use.
fn guessed_audience(mesh: &Mesh<'_>, jwt: &Jwt, server: &Upstream) -> Option<String> {
    let route = &server.route;
    let is_named = !jwt.audiences.is_empty() || !route.audiences.is_empty() || route.path.is_some();
    let url = sign_in::public_url(mesh.plan, server)?;
    (!is_named && mesh.plan.servers.len() > 1).then(|| {
        format!(
            "a token for {server} must be meant for {url}; if agents use another URL, set its \
             `host` and `path` under `routes`"
        )
    })
}
