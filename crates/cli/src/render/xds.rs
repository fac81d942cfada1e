//! Pieces of Envoy configuration that several targets share.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::deployment::Deployment;

use crate::deployment::Address;
use crate::files;

pub const AUTHZ_CLUSTER: &str = "toolgate_authz";
pub const CONNECTION_MANAGER: &str = "envoy.filters.network.http_connection_manager";
pub const ROUTER: &str = "envoy.filters.http.router";

/// How long a stream may stay silent. Envoy's default of five minutes would cut a slow tool.
pub const STREAM_IDLE_TIMEOUT: &str = "3600s";

/// An extension's `typed_config`; `kind` is its message's name below `envoy.extensions`.
pub fn typed(kind: &str, mut fields: Value) -> Value {
    if let Value::Object(fields) = &mut fields {
        fields
            .insert("@type".into(), format!("type.googleapis.com/envoy.extensions.{kind}").into());
    }
    fields
}

pub fn extension(name: &str, kind: &str, fields: Value) -> Value {
    json!({"name": name, "typed_config": typed(kind, fields)})
}

/// Only a route's `typed_per_filter_config` turns such a filter on.
pub fn off_by_default(filter: Value) -> Value {
    merged(filter, json!({"disabled": true}))
}

pub fn connection_manager(fields: Value) -> Value {
    let kind = "filters.network.http_connection_manager.v3.HttpConnectionManager";
    extension(CONNECTION_MANAGER, kind, fields)
}

/// Envoy's limit on a held body. It lies above the filter's, whose refusal says more than Envoy's.
pub fn buffer_bytes(deployment: &Deployment) -> Result<usize> {
    let limits = deployment.limits;
    ensure!(limits.request_bytes < 1 << 29, "`limits.request_bytes` must be below 512 MiB");
    let for_responses = if deployment.holds_responses() { limits.backlog_bytes() } else { 0 };
    Ok((limits.request_bytes * 2).max(for_responses + (1 << 20)))
}

/// Placed after our filter, it keeps a request's headers from the server until the decision.
pub fn buffer_filter(bytes: usize) -> Value {
    let fields = json!({"max_request_bytes": bytes});
    extension("envoy.filters.http.buffer", "filters.http.buffer.v3.Buffer", fields)
}

/// On HTTP/2 the stream's window, not the connection's limit, bounds a held body.
pub fn http2_windows(bytes: usize) -> Value {
    json!({"initial_stream_window_size": bytes, "initial_connection_window_size": bytes * 2})
}

pub fn socket(address: &Address) -> Value {
    json!({"socket_address": {"address": address.host, "port_value": address.port}})
}

pub fn file(path: &Path) -> Value {
    json!({"filename": path.to_string_lossy()})
}

/// The file's text, for a proxy that does not have the file.
pub fn inline(path: &Path) -> Result<Value> {
    Ok(json!({"inline_string": files::read_text(path)?}))
}

/// `base` with the members of `more`, at every depth.
pub fn merged(base: Value, more: Value) -> Value {
    match (base, more) {
        (Value::Object(mut base), Value::Object(more)) => {
            for (key, value) in more {
                let old = base.remove(&key).unwrap_or_default();
                base.insert(key, merged(old, value));
            }
            base.into()
        }
        (_, more) => more,
    }
}
