//! Which web pages may use the proxy, by Envoy's `cors` filter.

use serde_json::{Value, json};

use super::xds;
use crate::deployment::{Cors, Deployment};

pub const FILTER: &str = "envoy.filters.http.cors";

/// First in the chain, it answers preflights, and marks the other filters' refusals as readable.
pub fn filter(name: &str) -> Value {
    xds::extension(name, "filters.http.cors.v3.Cors", json!({}))
}

pub fn policy(cors: &Cors) -> Value {
    let origins = cors.origins.iter().map(|origin| json!({"exact": origin.as_str()}));
    let fields = json!({
        "allow_origin_string_match": origins.collect::<Vec<_>>(),
        "allow_methods": "GET, POST, DELETE",
        // Envoy repeats the names that were asked for. A tool's schema may add any `Mcp-Param-`.
        "allow_headers": "*",
        "expose_headers": "mcp-session-id, mcp-protocol-version, www-authenticate",
        "allow_private_network_access": true,
        "max_age": "600",
    });
    xds::typed("filters.http.cors.v3.CorsPolicy", fields)
}

/// Header matchers for a request from a page that may not use the server. Without `cors`, a server
/// judges `Origin` itself, unless the proxy would lend the page its key.
pub fn unlisted_origin(cors: Option<&Cors>, lends_key: bool) -> Option<Vec<Value>> {
    let listed = match cors {
        Some(cors) if cors.admits_any() => return None,
        Some(cors) => cors.origins.as_slice(),
        None if lends_key => &[],
        None => return None,
    };
    let is_not = listed.iter().map(|origin| {
        json!({"name": "origin", "string_match": {"exact": origin.as_str()}, "invert_match": true})
    });
    Some([json!({"name": "origin", "present_match": true})].into_iter().chain(is_not).collect())
}

/// Sets of header matchers, for each kind of OPTIONS request that the `cors` filter passes on.
pub fn stray_options(cors: Option<&Cors>) -> Vec<Vec<Value>> {
    let is_options = json!({"name": ":method", "string_match": {"exact": "OPTIONS"}});
    if cors.is_none() {
        return vec![vec![is_options]];
    }
    let lacks = |name| json!({"name": name, "string_match": {"exact": ""}, "treat_missing_header_as_empty": true});
    ["origin", "access-control-request-method"]
        .map(|name| vec![is_options.clone(), lacks(name)])
        .into()
}

pub fn doubt(deployment: &Deployment) -> Option<String> {
    let admits_any = deployment.cors.as_ref().is_some_and(Cors::admits_any);
    let doubt = "`cors.origins` has `*` and there is no `jwt`, so any page can call";
    (admits_any && deployment.jwt.is_none()).then(|| doubt.into())
}
