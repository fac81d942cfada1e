//! Envoy's TLS settings, towards agents and towards peers.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::upstream::Upstream;
use super::xds::{extension, file, merged};
use crate::deployment::{Address, TlsFiles};

const TLS_SOCKET: &str = "envoy.transport_sockets.tls";

// What `catalog import` offers, in its order, so that a server with several certificates shows
// Envoy the one that was pinned.
const CURVES: [&str; 3] = ["X25519", "P-256", "P-384"];
const SIGNATURES: [&str; 9] = [
    "ecdsa_secp384r1_sha384",
    "ecdsa_secp256r1_sha256",
    "ed25519",
    "rsa_pss_rsae_sha512",
    "rsa_pss_rsae_sha384",
    "rsa_pss_rsae_sha256",
    "rsa_pkcs1_sha512",
    "rsa_pkcs1_sha384",
    "rsa_pkcs1_sha256",
];

pub fn listener_tls(files: &TlsFiles) -> Result<Value> {
    ensure!(files.own()?.is_some(), "`envoy.tls` needs `cert_file` and `key_file`");
    let validation = files.ca_file.as_deref().map(|ca| json!({"trusted_ca": file(ca)}));
    let fields = json!({
        "require_client_certificate": validation.is_some(),
        "common_tls_context": tls_context(files, validation, &["h2", "http/1.1"])?,
    });
    Ok(extension(TLS_SOCKET, "transport_sockets.tls.v3.DownstreamTlsContext", fields))
}

fn client_context(files: &TlsFiles, validation: Value, alpn: &str) -> Result<Value> {
    let offers = json!({"ecdh_curves": CURVES, "signature_algorithms": SIGNATURES});
    Ok(merged(tls_context(files, Some(validation), &[alpn])?, json!({"tls_params": offers})))
}

fn tls_context(files: &TlsFiles, validation: Option<Value>, alpn: &[&str]) -> Result<Value> {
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
pub fn named_peer_tls(peer: &Address, ca: Value, files: &TlsFiles, alpn: &str) -> Result<Value> {
    let kind = if peer.is_ip() { "IP_ADDRESS" } else { "DNS" };
    let validation =
        json!({"trusted_ca": ca, "match_typed_subject_alt_names": san(kind, &peer.host)});
    Ok(client_tls(peer, client_context(files, validation, alpn)?))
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
    let context = client_context(&server.tls, validation.into(), "http/1.1")?;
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
