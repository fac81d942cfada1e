//! Checks an export offline.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ed25519_dalek::{Signature, VerifyingKey};
use serde::Serialize;
use serde_json::Value;
use toolgate_json::{Document, MAX_DEPTH, Node, canonical, canonical_value};

use crate::chain::Chain;

/// What a sound export proves.
#[derive(Debug, Serialize)]
pub struct Verified {
    pub session_id: String,
    pub entries: usize,
    pub public_key: String,
    /// From the trace claim; an open session has none.
    pub catalog_hash: Option<String>,
    pub bundle_hash: Option<String>,
}

/// `trace_claim` stands in for the one inside the export. Without `trusted_key`, the export is
/// only checked against the key that it names itself.
pub fn verify_export(
    export: &str,
    trace_claim: Option<&str>,
    trusted_key: Option<&str>,
) -> Result<Verified, String> {
    let export = parse(export, "export")?;
    let export = export.root();
    let given = trace_claim.map(|text| parse(text, "claim")).transpose()?;
    let trace_claim = given.as_ref().map(Document::root).or(export.get("claim"));
    let trace_claim = trace_claim.map(Node::to_value).filter(|value| !value.is_null());
    let attested = |pointer| Some(trace_claim.as_ref()?.pointer(pointer)?.as_str()?.to_owned());
    let stated = |name| Some(export.get(name)?.as_str()?.into_owned());

    let entries = export.get("entries").ok_or("the export has no `entries`")?;
    let entries: Vec<_> = entries.elements().map(canonical).collect();
    let chain = Chain::verify(&entries)?;
    let session_id = chain.entries.last().map(|entry| entry.session_id).unwrap_or_default();
    if stated("session_id").as_deref() != Some(session_id) {
        return Err("the entries are not those of the export's `session_id`".into());
    }

    let named_key = attested("/trace/cnf/jwk/x").or_else(|| stated("public_key"));
    let public_key = trusted_key.map(str::to_owned).or_else(|| named_key.clone());
    let public_key = public_key.ok_or("no key to check with; give the claim or the public key")?;
    if named_key.is_some_and(|named| named != public_key) {
        return Err("the export was signed with another key than the trusted one".into());
    }
    if !is_signed(&chain.digest, stated("bundle_signature").as_deref(), &public_key) {
        return Err("`bundle_signature` does not match the entries".into());
    }
    if let Some(trace_claim) = &trace_claim {
        check_trace_claim(trace_claim.clone(), &chain, &public_key)?;
    }
    Ok(Verified {
        session_id: session_id.to_owned(),
        entries: entries.len(),
        catalog_hash: attested("/gateway/catalog/hash"),
        bundle_hash: attested("/trace/policy/bundle_hash"),
        public_key,
    })
}

fn parse<'t>(text: &'t str, what: &str) -> Result<Document<'t>, String> {
    Document::parse(text.trim_start_matches('\u{feff}'), MAX_DEPTH)
        .map_err(|error| format!("the {what} is not valid JSON: {error}"))
}

fn check_trace_claim(
    mut document: Value,
    chain: &Chain<'_>,
    public_key: &str,
) -> Result<(), String> {
    let signature = document.as_object_mut().and_then(|members| members.remove("signature"));
    let signature = signature.as_ref().and_then(Value::as_str);
    if !is_signed(canonical_value(&document).as_bytes(), signature, public_key) {
        return Err("the claim's `signature` does not match the claim".into());
    }
    let counts = chain.call_counts().map(|(name, n)| (format!("/gateway/call_summary/{name}"), n));
    for (pointer, actual) in [("/gateway/audit_chain".into(), chain.extent())].iter().chain(&counts)
    {
        if document.pointer(pointer) != Some(actual) {
            return Err(format!("the claim's `{pointer}` does not match the entries"));
        }
    }
    Ok(())
}

fn is_signed(message: &[u8], signature: Option<&str>, public_key: &str) -> bool {
    let check = || {
        let key = BASE64_URL_SAFE_NO_PAD.decode(public_key).ok()?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature?).ok()?;
        let key = VerifyingKey::try_from(key.as_slice()).ok()?;
        key.verify_strict(message, &Signature::from_slice(&signature).ok()?).ok()
    };
    check().is_some()
}
