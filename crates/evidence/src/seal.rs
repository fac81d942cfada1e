//! A closed session's signed trace claim, and the export that carries it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use toolgate_json::canonical_value;

use crate::chain::Chain;
use crate::key::Signer;

const VALIDITY_SECONDS: u32 = 86_400;

/// What a session amounted to, signed, in the TRACE format.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct TraceClaim(Value);

/// Made once, soon after a session closes, so that later changes to its entries show.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seal {
    Signed {
        #[serde(rename = "claim")]
        trace_claim: TraceClaim,
        bundle_signature: String,
        public_key: String,
    },
    /// The stored chain did not verify, so nothing was signed.
    Broken(String),
}

impl Seal {
    pub fn new(entries: &[String], sequence_number: i64, signer: &Signer) -> Self {
        let sealed = Chain::verify(entries).and_then(|chain| {
            let trace_claim = trace_claim(&chain, sequence_number, signer);
            Ok(Self::Signed {
                trace_claim: trace_claim.ok_or("the session lacks its first or its last entry")?,
                bundle_signature: signer.sign(&chain.digest),
                public_key: signer.public_key(),
            })
        });
        sealed.unwrap_or_else(Self::Broken)
    }
}

fn trace_claim(chain: &Chain<'_>, sequence_number: i64, signer: &Signer) -> Option<TraceClaim> {
    let start =
        chain.entries.first().filter(|e| e.entry_type == "session_start")?.detail.as_ref()?;
    let end = chain.entries.last().filter(|entry| entry.entry_type == "session_end")?;
    let details = || chain.entries.iter().filter_map(|entry| entry.detail.as_ref());
    let exceptions: BTreeSet<_> = details().flat_map(|detail| &detail.exceptions).collect();
    let mut summary = Map::from_iter(chain.call_counts().map(|(name, value)| (name.into(), value)));
    summary.insert("session_max_sensitivity".into(), json!(end.session_sensitivity_before));
    summary.insert("call_graph_summary".into(), chain.call_graph());
    let mode = if start.enforcement == Some("advisory") { "advisory" } else { "enforce" };
    let mut document = json!({
        "cmcp_version": "1.0",
        "trace": {
            "eat_profile": "tag:agentrust-io.com,2026:trace-v0.2",
            "iat": end.timestamp_utc?.parse::<Timestamp>().ok()?.as_second(),
            "subject": format!("spiffe://toolgate/key/{}", signer.public_key()),
            "runtime": {"platform": "software-only", "measurement": format!("sha256:{:064}", 0)},
            "policy": {"bundle_hash": start.bundle_hash, "enforcement_mode": mode},
            "data_class": end.session_sensitivity_before,
            "tool_transcript": {
                "hash": format!("sha256:{}", end.entry_hash),
                "call_count": chain.calls().count(),
            },
            "cnf": {"jwk": {"kty": "OKP", "crv": "Ed25519", "x": signer.public_key()}},
        },
        "gateway": {
            "session_id": end.session_id,
            "gateway_version": concat!("toolgate/", env!("CARGO_PKG_VERSION")),
            "sequence_number": sequence_number,
            "audit_chain": chain.extent(),
            "call_summary": summary,
            "catalog": {
                "hash": start.catalog_hash,
                "drift_detected": details().any(|d| d.error_code == Some("CATALOG_DRIFT")),
            },
            "catalog_exceptions": exceptions,
            "attestation_generated_at": end.timestamp_utc,
            "attestation_validity_seconds": VALIDITY_SECONDS,
            "attestation_stale": false,
        },
    });
    let signature = signer.sign(canonical_value(&document).as_bytes());
    document.as_object_mut()?.insert("signature".into(), signature.into());
    Some(TraceClaim(document))
}

/// cMCP's audit bundle, with the key and the trace claim that are needed to check it.
#[derive(Serialize)]
struct Export<'a> {
    session_id: &'a str,
    entries: Vec<&'a RawValue>,
    bundle_signature: Option<String>,
    public_key: String,
    #[serde(rename = "claim")]
    trace_claim: Option<TraceClaim>,
}

/// An open session is signed as it stands. A broken chain is exported unsigned.
pub fn export(
    session_id: &str,
    entries: &[String],
    seal: Option<Seal>,
    signer: &Signer,
) -> serde_json::Result<String> {
    let mut export = Export {
        session_id,
        entries: entries.iter().map(|text| serde_json::from_str(text)).collect::<Result<_, _>>()?,
        bundle_signature: None,
        public_key: signer.public_key(),
        trace_claim: None,
    };
    match seal {
        Some(Seal::Signed { trace_claim, bundle_signature, public_key }) => {
            export.trace_claim = Some(trace_claim);
            export.bundle_signature = Some(bundle_signature);
            export.public_key = public_key;
        }
        Some(Seal::Broken(_)) => {}
        None => {
            let chain = Chain::verify(entries).ok();
            export.bundle_signature = chain.map(|chain| signer.sign(&chain.digest));
        }
    }
    serde_json::to_string(&export)
}
