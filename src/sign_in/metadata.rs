//! Each route's RFC 9728 metadata, from which a client learns where to sign in.

use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_catalog::Server;

use super::SignIn;
use crate::config::SignInRoute;
use crate::message::{Headers, LocalReply, RequestUrl};

/// A route's metadata is at this path, followed by the route's own.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

impl SignIn {
    /// The answer, if the request is for metadata that no server publishes itself.
    pub fn metadata(
        &self,
        headers: &Headers,
        server: Option<&Arc<Server>>,
        is_exempt: bool,
    ) -> Option<LocalReply> {
        let path = headers.path().strip_prefix(METADATA_PATH)?;
        if !path.is_empty() && !path.starts_with('/') {
            return None;
        }
        let url = RequestUrl::of(headers);
        // In a mesh, only the operator's own route may say whose metadata this is.
        let by_destination = || self.routes.to(server).filter(|route| route.path.is_none());
        let route = self.routes.at(&url, path).or_else(by_destination);
        if is_exempt && route.is_none_or(|route| route.own_metadata) {
            return None;
        }
        if route.map_or(self.routes.have_known_paths(), |route| route.own_oauth) {
            let error = "Toolgate: no MCP server that it signs in to is at this host and path";
            return Some(reply(404, &json!({"error": error})));
        }
        let mut metadata = json!({
            "resource": self.base_url(route, &url) + own_path(route, path),
            "authorization_servers": [self.issuer],
            "bearer_methods_supported": ["header"],
        });
        if let Some(members) = metadata.as_object_mut()
            && !self.scopes.is_empty()
        {
            members.insert("scopes_supported".into(), json!(self.scopes));
        }
        Some(reply(200, &metadata))
    }

    pub(super) fn metadata_url(&self, route: Option<&SignInRoute>, url: &RequestUrl) -> String {
        let path = own_path(route, url.path());
        let path = if path == "/" { "" } else { path };
        [&self.base_url(route, url), METADATA_PATH, path].concat()
    }

    fn base_url(&self, route: Option<&SignInRoute>, url: &RequestUrl) -> String {
        let has_own_host = route.is_some_and(|route| route.host.is_some());
        let scheme = match &self.public_url {
            Some(public_url) if !has_own_host => return public_url.clone(),
            Some(public_url) if public_url.starts_with("https:") => "https",
            _ => &url.scheme,
        };
        format!("{scheme}://{}", url.authority)
    }
}

/// A route is one resource, whichever of its paths a request used.
fn own_path<'p>(route: Option<&'p SignInRoute>, requested: &'p str) -> &'p str {
    route.and_then(|route| route.path.as_deref()).unwrap_or(requested)
}

fn reply(status: u16, body: &Value) -> LocalReply {
    // It may repeat the request's host, so no cache may hand it to another client.
    let headers = vec![("content-type", "application/json"), ("cache-control", "no-store")];
    LocalReply { status, headers, body: body.to_string() }
}
