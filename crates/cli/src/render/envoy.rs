//! A whole bootstrap for a plain Envoy.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde_json::{Value, json};
use toolgate_filter::config::IdentitySource;

use super::plugin::Binding;
use super::xds::{self, AUTHZ_CLUSTER};
use super::{Plan, Rendered, routes};
use crate::deployment::{Address, Deployment, Jwt, TlsFiles};

const JWKS_CLUSTER: &str = "toolgate_jwks";
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

pub fn render(plan: &Plan) -> Result<Rendered> {
    let deployment = &plan.deployment;
    let mut notes = plan.notes.clone();
    check_identity(plan)?;
    if !deployment.envoy.admin_listen.ip().is_loopback() {
        notes.push("whoever reaches `envoy.admin_listen` can stop the proxy".into());
    }
    let mut clusters = Vec::new();
    for server in &plan.servers {
        let tls = xds::server_tls(server, |ca| Ok(xds::file(ca)), &mut notes)?;
        clusters.push(xds::cluster(&server.cluster(), &server.address, tls, false));
    }
    if deployment.uses_service() {
        clusters.push(authz_cluster(deployment)?);
    }
    if let Some(jwt) = &deployment.jwt {
        clusters.extend(jwks_cluster(jwt)?);
    }
    let connections = xds::extension(
        "envoy.resource_monitors.global_downstream_max_connections",
        "resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
        json!({"max_active_downstream_connections": 50_000}),
    );
    let bootstrap = json!({
        "admin": {"address": xds::socket(&deployment.envoy.admin_listen.into())},
        "overload_manager": {"resource_monitors": [connections]},
        "stats_config": {"stats_tags": stats_tags()},
        "static_resources": {"listeners": [listener(plan, &mut notes)?], "clusters": clusters},
    });
    Ok(Rendered { documents: vec![bootstrap], notes })
}

fn check_identity(plan: &Plan) -> Result<()> {
    let Deployment { jwt, envoy, .. } = &plan.deployment;
    let verifies_peers = envoy.tls.as_ref().is_some_and(|tls| tls.ca_file.is_some());
    match plan.identity.as_ref().map(|identity| identity.source) {
        Some(IdentitySource::Jwt) if jwt.is_none() => {
            bail!("`identity.source: jwt` needs a `jwt` section, so that Envoy verifies tokens")
        }
        Some(IdentitySource::Spiffe) if !verifies_peers => {
            bail!("`identity.source: spiffe` needs `envoy.tls` with a `ca_file`")
        }
        Some(IdentitySource::Istio) => bail!("`identity.source: istio` needs `render istio`"),
        _ => Ok(()),
    }
}

fn listener(plan: &Plan, notes: &mut Vec<String>) -> Result<Value> {
    let deployment = &plan.deployment;
    let buffer_bytes = xds::buffer_bytes(&deployment.limits)?;
    let jwt = deployment.jwt.as_ref().map(|jwt| jwt_filter(plan, jwt));
    let router = xds::extension(xds::ROUTER, "filters.http.router.v3.Router", json!({}));
    let filters = [wasm_filter(plan)?, xds::buffer_filter(buffer_bytes), router];
    let virtual_hosts = routes::virtual_hosts(deployment, &plan.servers, notes)?;
    let manager = xds::connection_manager(json!({
        "stat_prefix": "mcp",
        // Also drops the x-envoy-* headers with which a client could ask for retries.
        "use_remote_address": true,
        "normalize_path": true,
        "merge_slashes": true,
        "path_with_escaped_slashes_action": "REJECT_REQUEST",
        "strip_any_host_port": true,
        "request_headers_timeout": "10s",
        "request_timeout": "60s",
        "stream_idle_timeout": xds::STREAM_IDLE_TIMEOUT,
        "http2_protocol_options": xds::http2_windows(buffer_bytes),
        "access_log": deployment.envoy.access_log.then(|| [access_log()]),
        "route_config": {"virtual_hosts": virtual_hosts},
        "http_filters": jwt.into_iter().chain(filters).collect::<Vec<_>>(),
    }));
    let tls = deployment.envoy.tls.as_ref().map(listener_tls).transpose()?;
    Ok(json!({
        "name": "mcp",
        "address": xds::socket(&deployment.envoy.listen.into()),
        // Otherwise a second Envoy on the same port would quietly take half of the connections.
        "enable_reuse_port": false,
        "per_connection_buffer_limit_bytes": buffer_bytes,
        "filter_chains": [{"transport_socket": tls, "filters": [manager]}],
    }))
}

fn listener_tls(files: &TlsFiles) -> Result<Value> {
    ensure!(files.own()?.is_some(), "`envoy.tls` needs `cert_file` and `key_file`");
    let validation = files.ca_file.as_deref().map(|ca| json!({"trusted_ca": xds::file(ca)}));
    let fields = json!({
        "require_client_certificate": validation.is_some(),
        "common_tls_context": xds::tls_context(files, validation, &["h2", "http/1.1"])?,
    });
    Ok(xds::extension(xds::TLS_SOCKET, "transport_sockets.tls.v3.DownstreamTlsContext", fields))
}

fn wasm_filter(plan: &Plan) -> Result<Value> {
    let binding = Binding::by_cluster(&plan.servers, |server| server.cluster());
    let cluster = plan.deployment.uses_service().then_some(AUTHZ_CLUSTER);
    let module = plan.deployment.envoy.module.as_deref().unwrap_or(Path::new("toolgate.wasm"));
    let config = json!({
        "name": "toolgate",
        "failure_policy": "FAIL_RELOAD",
        "vm_config": {
            // Shared data belongs to a VM id, so no other module may have ours.
            "vm_id": "toolgate",
            "runtime": "envoy.wasm.runtime.v8",
            "code": {"local": xds::file(module)},
        },
        "configuration": {
            "@type": "type.googleapis.com/google.protobuf.StringValue",
            "value": plan.plugin(binding, cluster, None)?.text()?,
        },
    });
    Ok(xds::extension("toolgate", "filters.http.wasm.v3.Wasm", json!({"config": config})))
}

fn jwt_filter(plan: &Plan, jwt: &Jwt) -> Value {
    let remote = jwt.jwks_uri.as_ref().map(|uri| {
        json!({
            "http_uri": {"uri": uri, "cluster": JWKS_CLUSTER, "timeout": "5s"},
            "async_fetch": {},
            "retry_policy": {"num_retries": 3},
        })
    });
    let provider = json!({
        "issuer": jwt.issuer,
        "audiences": jwt.audiences,
        "remote_jwks": remote,
        "local_jwks": jwt.jwks_file.as_deref().map(xds::file),
        // MCP forbids a token in the query, where Envoy would look too.
        "from_headers": [{"name": "Authorization", "value_prefix": "Bearer "}],
        "require_expiration": true,
        "forward": jwt.forward,
        "payload_in_metadata": plan.payload_key(),
        "jwt_cache_config": {},
    });
    let exempt = plan.deployment.exempt_paths.iter();
    let rules: Vec<_> = exempt
        .map(|path| json!({"match": routes::exempt_match(path)}))
        .chain([json!({"match": {"prefix": "/"}, "requires": {"provider_name": "agents"}})])
        .collect();
    let fields = json!({"providers": {"agents": provider}, "rules": rules});
    let kind = "filters.http.jwt_authn.v3.JwtAuthentication";
    xds::extension("envoy.filters.http.jwt_authn", kind, fields)
}

fn jwks_cluster(jwt: &Jwt) -> Result<Option<Value>> {
    let Some(uri) = &jwt.jwks_uri else { return Ok(None) };
    let url = Url::parse(uri).context("`jwt.jwks_uri` is not a URL")?;
    let address = Address::of(&url).context("`jwt.jwks_uri` has no host")?;
    let ca = jwt.ca_file.as_deref().unwrap_or(Path::new(SYSTEM_AUTHORITIES));
    let tls = (url.scheme() == "https")
        .then(|| xds::named_peer_tls(&address, ca, &TlsFiles::default(), "http/1.1"));
    Ok(Some(xds::cluster(JWKS_CLUSTER, &address, tls.transpose()?, false)))
}

fn authz_cluster(deployment: &Deployment) -> Result<Value> {
    let authz = deployment.authz.clone().unwrap_or_default();
    let address = authz.address.unwrap_or_else(|| deployment.service_address().into());
    ensure!(
        authz.tls.is_some() || deployment.service.tls.is_none(),
        "the service listens with TLS, so set `authz.tls.ca_file`"
    );
    let tls = authz.tls.map(|files| {
        let ca = files.ca_file.as_deref().context("`authz.tls` needs a `ca_file`")?;
        xds::named_peer_tls(&address, ca, &files, "h2")
    });
    Ok(xds::cluster(AUTHZ_CLUSTER, &address, tls.transpose()?, true))
}

/// Turns the outcome and tool in a counter's name into labels. A tool's name may hold dots.
fn stats_tags() -> Value {
    json!([
        {"tag_name": "outcome", "regex": r"^wasmcustom\.toolgate\.[a-z]+(\.outcome\.([^.]+))"},
        {
            "tag_name": "tool",
            "regex": r"^wasmcustom\.toolgate\.[a-z]+(?:\.outcome\.[^.]+)?(\.tool\.(.+))$",
        },
    ])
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
