//! Pieces of Envoy configuration that several targets share.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use toolgate_filter::config::Limits;

use super::upstream::Upstream;
use crate::deployment::{Address, TlsFiles};

pub const AUTHZ_CLUSTER: &str = "toolgate_authz";
pub const CONNECTION_MANAGER: &str = "envoy.filters.network.http_connection_manager";
pub const ROUTER: &str = "envoy.filters.http.router";
pub const TLS_SOCKET: &str = "envoy.transport_sockets.tls";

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

pub fn connection_manager(fields: Value) -> Value {
    let kind = "filters.network.http_connection_manager.v3.HttpConnectionManager";
    extension(CONNECTION_MANAGER, kind, fields)
}

/// Envoy's limit on a held body. It lies above the filter's, whose refusal says more than Envoy's.
pub fn buffer_bytes(limits: &Limits) -> Result<usize> {
    ensure!(limits.request_bytes < 1 << 29, "`limits.request_bytes` must be below 512 MiB");
    Ok((limits.request_bytes * 2).max(1 << 20))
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

pub fn cluster(name: &str, address: &Address, tls: Option<Value>, grpc: bool) -> Value {
    let http2 = typed(
        "upstreams.http.v3.HttpProtocolOptions",
        json!({"explicit_http_config": {"http2_protocol_options": {
            "connection_keepalive": {"interval": "30s", "timeout": "10s"},
        }}}),
    );
    let (discovery, family) = match (address.is_ip(), grpc) {
        (true, _) => ("STATIC", None),
        // Spreads calls over every replica.
        (false, true) => ("STRICT_DNS", Some("V4_PREFERRED")),
        // Tries each address in turn as a client would, so `localhost` may be ::1.
        (false, false) => ("LOGICAL_DNS", Some("ALL")),
    };
    // Each open stream holds a connection, and the default allows only 1,024.
    let most = 50_000;
    json!({
        "name": name,
        "type": discovery,
        "dns_lookup_family": family,
        "connect_timeout": "5s",
        "circuit_breakers": {"thresholds": [
            {"max_connections": most, "max_pending_requests": most, "max_requests": most},
        ]},
        "load_assignment": {
            "cluster_name": name,
            "endpoints": [{"lb_endpoints": [{"endpoint": {"address": socket(address)}}]}],
        },
        "transport_socket": tls,
        "typed_extension_protocol_options":
            grpc.then(|| json!({"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": http2})),
    })
}

pub fn tls_context(files: &TlsFiles, validation: Option<Value>, alpn: &[&str]) -> Result<Value> {
    let own = files.own()?.map(|(certificate, key)| {
        json!([{"certificate_chain": file(certificate), "private_key": file(key)}])
    });
    Ok(json!({
        "tls_params": {
            "tls_minimum_protocol_version": "TLSv1_2",
            "tls_maximum_protocol_version": "TLSv1_3",
        },
        "alpn_protocols": alpn,
        "tls_certificates": own,
        "validation_context": validation,
    }))
}

pub fn client_tls(host: &Address, context: Value) -> Value {
    let sni = (!host.is_ip()).then_some(&host.host);
    let fields = json!({"sni": sni, "common_tls_context": context});
    extension(TLS_SOCKET, "transport_sockets.tls.v3.UpstreamTlsContext", fields)
}

/// TLS to a peer that an authority vouches for by its host name.
pub fn named_peer_tls(peer: &Address, ca: &Path, files: &TlsFiles, alpn: &str) -> Result<Value> {
    let kind = if peer.is_ip() { "IP_ADDRESS" } else { "DNS" };
    let validation =
        json!({"trusted_ca": file(ca), "match_typed_subject_alt_names": san(kind, &peer.host)});
    Ok(client_tls(peer, tls_context(files, Some(validation), &[alpn])?))
}

/// TLS to a catalog server, verified before a byte is sent. Names each pin that it cannot hold.
pub fn server_tls(
    server: &Upstream,
    authorities: impl Fn(&Path) -> Result<Value>,
    notes: &mut Vec<String>,
) -> Result<Option<Value>> {
    if !server.is_https() {
        notes.extend(server.unenforced_pins("the URL is not https"));
        return Ok(None);
    }
    let mut validation = digests(server);
    if let Some(ca) = &server.tls.ca_file {
        validation.insert("trusted_ca".into(), authorities(ca)?);
        if let Some(id) = &server.spiffe_id {
            validation.insert("match_typed_subject_alt_names".into(), san("URI", id));
        }
    } else if server.spiffe_id.is_some() {
        let remedy = "set `tls.ca_file` to its trust bundle under `routes` in toolgate.yaml";
        ensure!(!validation.is_empty(), "{server} has only a SPIFFE id to verify it by: {remedy}");
        notes.push(server.unenforced("spiffe_id", remedy));
    }
    let context = tls_context(&server.tls, Some(validation.into()), &["http/1.1"])?;
    Ok(Some(client_tls(&server.origin, context)))
}

/// Envoy accepts a certificate that matches either list.
pub fn digests(server: &Upstream) -> serde_json::Map<String, Value> {
    let mut validation = serde_json::Map::new();
    if let Some(pin) = server.fingerprint {
        validation.insert("verify_certificate_hash".into(), json!([pin.hex()]));
        if !server.cert_pinned {
            validation.insert("verify_certificate_spki".into(), json!([pin.base64()]));
        }
    }
    validation
}

fn san(kind: &str, name: &str) -> Value {
    json!([{"san_type": kind, "matcher": {"exact": name}}])
}
