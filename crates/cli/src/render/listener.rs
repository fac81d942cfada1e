//! The listener of a plain Envoy.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Plan, browsers, credential, tls, xds};

pub const NAME: &str = "mcp";

/// `routes` holds `route_config` or `rds`, and `checks` are the JWT filter and ours.
pub fn listener(plan: &Plan, routes: Value, checks: Vec<Value>) -> Result<Value> {
    let deployment = &plan.deployment;
    let buffer_bytes = xds::buffer_bytes(deployment)?;
    let has_keys = plan.servers.iter().any(|server| server.route.credential.is_some());
    // Replacing a listener would cut its streams, so a live one has all that a change may need.
    let mut filters = Vec::new();
    filters.extend(
        (plan.is_live || deployment.cors.is_some()).then(|| browsers::filter(browsers::FILTER)),
    );
    filters.extend(checks);
    filters.push(xds::buffer_filter(buffer_bytes));
    filters.extend((plan.is_live || has_keys).then(|| credential::filter(credential::FILTER)));
    filters.push(xds::extension(xds::ROUTER, "filters.http.router.v3.Router", json!({})));
    let settings = json!({
        "stat_prefix": NAME,
        // Also drops the x-envoy-* headers with which a client could ask for retries.
        "use_remote_address": true,
        "normalize_path": true,
        "merge_slashes": true,
        "path_with_escaped_slashes_action": "REJECT_REQUEST",
        "request_headers_timeout": "10s",
        "request_timeout": "60s",
        "stream_idle_timeout": xds::STREAM_IDLE_TIMEOUT,
        "http2_protocol_options": xds::http2_windows(buffer_bytes),
        "access_log": deployment.envoy.access_log.then(|| [access_log()]),
        "local_reply_config": {"mappers": failure_messages()},
        "http_filters": filters,
    });
    let manager = xds::connection_manager(xds::merged(settings, routes));
    let tls = deployment.envoy.tls.as_ref().map(tls::listener_tls).transpose()?;
    Ok(json!({
        "name": NAME,
        "address": xds::socket(&deployment.envoy.listen.into()),
        // Otherwise a second Envoy on the same port would quietly take half of the connections.
        "enable_reuse_port": false,
        "per_connection_buffer_limit_bytes": buffer_bytes,
        "filter_chains": [{"transport_socket": tls, "filters": [manager]}],
    }))
}

/// Envoy's own 503 does not say whether the call may have run.
fn failure_messages() -> Vec<Value> {
    let messages = [
        (json!(["UC"]), "the MCP server closed the connection, and the request may have run"),
        (json!(["UF", "UH"]), "the MCP server cannot be reached, so the request did not run"),
    ];
    let mapper = |(flags, message)| {
        let text = format!("Toolgate: {message} (%LOCAL_REPLY_BODY%)\n");
        json!({
            "filter": {"response_flag_filter": {"flags": flags}},
            "body_format_override": {"text_format_source": {"inline_string": text}},
        })
    };
    messages.into_iter().map(mapper).collect()
}

fn access_log() -> Value {
    let format = json!({
        "time": "%START_TIME%",
        "method": "%REQ(:METHOD)%",
        // Without the query, which may hold credentials.
        "path": "%PATH(NQ:ORIG_OR_PATH)%",
        "status": "%RESPONSE_CODE%",
        "flags": "%RESPONSE_FLAGS%",
        "duration_ms": "%DURATION%",
        "cluster": "%UPSTREAM_CLUSTER%",
        "upstream_failure": "%UPSTREAM_TRANSPORT_FAILURE_REASON%",
        "caller": "%FILTER_STATE(wasm.toolgate.caller:PLAIN)%",
        "tool": "%FILTER_STATE(wasm.toolgate.tool:PLAIN)%",
        "outcome": "%FILTER_STATE(wasm.toolgate.outcome:PLAIN)%",
        "call_id": "%FILTER_STATE(wasm.toolgate.call_id:PLAIN)%",
    });
    let fields = json!({"log_format": {"json_format": format}});
    let kind = "access_loggers.stream.v3.StdoutAccessLog";
    xds::extension("envoy.access_loggers.stdout", kind, fields)
}
