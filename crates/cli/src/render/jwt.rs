//! Envoy's `jwt_authn` filter, which verifies a token's signature for ours.

use std::path::Path;

use anyhow::{Context, Result};
use reqwest::Url;
use serde_json::{Value, json};
use toolgate_filter::FAILURE_KEY;

use super::{Plan, cluster, tls, xds};
use crate::deployment::{Address, Jwt, TlsFiles};

pub const FILTER: &str = "envoy.filters.http.jwt_authn";
pub const KIND: &str = "filters.http.jwt_authn.v3.JwtAuthentication";

/// HTTP lets a scheme be in any case, and Envoy compares exactly.
pub const SCHEMES: [&str; 3] = ["Bearer ", "bearer ", "BEARER "];
pub const KEYS_CLUSTER: &str = "toolgate_jwks";
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// It refuses nothing, since its 401 would not say where to sign in. Without `jwt`, it does nothing.
pub fn filter(plan: &Plan) -> Result<Value> {
    let Some(jwt) = &plan.deployment.jwt else {
        return Ok(xds::extension(FILTER, KIND, json!({})));
    };
    let local = match &jwt.jwks_file {
        // Envoy would not read a changed file again.
        Some(path) if plan.is_live => Some(xds::inline(path)?),
        path => path.as_deref().map(xds::file),
    };
    Ok(xds::extension(FILTER, KIND, settings(plan, jwt, local, KEYS_CLUSTER)))
}

/// `local` is the data source for `jwks_file`.
pub fn settings(plan: &Plan, jwt: &Jwt, local: Option<Value>, keys_cluster: &str) -> Value {
    let remote = jwt.jwks_uri.as_ref().map(|uri| {
        json!({
            "http_uri": {"uri": uri, "cluster": keys_cluster, "timeout": "5s"},
            // Envoy does not fetch on an unknown key, so a new one waits for this long.
            "cache_duration": "30s",
            "async_fetch": {},
            "retry_policy": {"num_retries": 3},
        })
    });
    let provider = json!({
        "issuer": jwt.issuer,
        "remote_jwks": remote,
        "local_jwks": local,
        // MCP forbids a token in the query, where Envoy would look too.
        "from_headers": SCHEMES.map(|scheme| json!({"name": "Authorization", "value_prefix": scheme})),
        "require_expiration": true,
        "forward": jwt.forward,
        "payload_in_metadata": plan.payload_key(),
        "failed_status_in_metadata": FAILURE_KEY,
        // Tokens in use then go on working while the provider is away.
        "jwt_cache_config": {"jwt_cache_size": 10_000},
    });
    let rule = json!({"match": {"prefix": "/"}, "requires": {"allow_missing_or_failed": {}}});
    json!({"providers": {"agents": provider}, "rules": [rule]})
}

/// For a route whose tokens are its server's business.
pub fn stand_aside() -> Value {
    xds::typed("filters.http.jwt_authn.v3.PerRouteConfig", json!({"disabled": true}))
}

/// `authorities` gives the data source for `jwt.ca_file`.
pub fn keys_cluster(
    jwt: &Jwt,
    name: &str,
    authorities: impl Fn(&Path) -> Result<Value>,
) -> Result<Option<Value>> {
    let Some(uri) = &jwt.jwks_uri else { return Ok(None) };
    let url = Url::parse(uri).context("`jwt.jwks_uri` is not a URL")?;
    let address = Address::of(&url).context("`jwt.jwks_uri` has no host")?;
    let ca = match &jwt.ca_file {
        Some(file) => authorities(file)?,
        None => xds::file(Path::new(SYSTEM_AUTHORITIES)),
    };
    let tls = (url.scheme() == "https")
        .then(|| tls::named_peer_tls(&address, ca, &TlsFiles::default(), "http/1.1"));
    Ok(Some(cluster::http(name, &address, tls.transpose()?)))
}
