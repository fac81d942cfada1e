//! Checks a session's entries, and sums them up.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolgate_json::sha256_hex;

use crate::entry::{ExceptionNote, GENESIS, hash_member};

/// The fields that a trace claim draws on. cMCP's own entries have them too, but for the detail.
#[derive(Deserialize)]
pub(crate) struct Entry<'a> {
    pub entry_hash: &'a str,
    prev_entry_hash: &'a str,
    pub entry_type: &'a str,
    pub session_id: &'a str,
    pub timestamp_utc: Option<&'a str>,
    pub session_sensitivity_before: Option<Cow<'a, str>>,
    pub detail: Option<Detail<'a>>,
    call_id: Option<Cow<'a, str>>,
    tool_name: Option<Cow<'a, str>>,
    policy_decision: Option<&'a str>,
}

#[derive(Deserialize)]
pub(crate) struct Detail<'a> {
    pub catalog_hash: Option<Cow<'a, str>>,
    pub bundle_hash: Option<&'a str>,
    pub enforcement: Option<&'a str>,
    pub error_code: Option<&'a str>,
    #[serde(default)]
    pub exceptions: Vec<ExceptionNote>,
    compliance_domain: Option<Cow<'a, str>>,
}

/// Entries whose hashes and links hold.
pub(crate) struct Chain<'a> {
    pub entries: Vec<Entry<'a>>,
    /// What a bundle's signature signs.
    pub digest: [u8; 32],
}

impl<'a> Chain<'a> {
    /// `texts` are the entries in canonical form.
    pub fn verify(texts: &'a [String]) -> Result<Self, String> {
        if texts.is_empty() {
            return Err("there are no entries".into());
        }
        let mut entries = Vec::with_capacity(texts.len());
        let mut previous = GENESIS;
        let mut digest = Sha256::new();
        for (index, text) in texts.iter().enumerate() {
            let entry: Entry<'_> =
                serde_json::from_str(text).map_err(|_| format!("entry {index} is malformed"))?;
            if sha256_hex(text.replacen(&hash_member(entry.entry_hash), "", 1)) != entry.entry_hash
            {
                return Err(format!("entry {index} was changed: its hash does not match"));
            }
            if entry.prev_entry_hash != previous {
                return Err(format!(
                    "entry {index} does not follow the one before: entries were removed, added \
                     or reordered"
                ));
            }
            digest.update(if index == 0 { "[" } else { "," });
            digest.update(text);
            previous = entry.entry_hash;
            entries.push(entry);
        }
        Ok(Self { entries, digest: digest.chain_update("]").finalize().into() })
    }

    /// A trace claim's `audit_chain`.
    pub fn extent(&self) -> Value {
        let hash = |entry: Option<&Entry<'a>>| entry.map(|entry| entry.entry_hash);
        let entries = &self.entries;
        json!({"root": hash(entries.first()), "tip": hash(entries.last()), "length": entries.len()})
    }

    pub fn calls(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| entry.entry_type == "tool_call")
    }

    /// The members of a trace claim's `call_summary` that a verifier recomputes.
    pub fn call_counts(&self) -> [(&'static str, Value); 5] {
        let count = |decisions: &[&str]| {
            let is_counted = |decision| decisions.contains(&decision);
            self.calls().filter(|call| call.policy_decision.is_some_and(is_counted)).count().into()
        };
        let tools: BTreeSet<_> = self.calls().filter_map(|call| call.tool_name.as_ref()).collect();
        [
            ("tool_calls_total", self.calls().count().into()),
            ("tool_calls_allowed", count(&["allow"])),
            ("tool_calls_denied", count(&["deny", "advisory_deny"])),
            ("tool_calls_faulted", count(&["fault"])),
            ("tools_invoked", json!(tools)),
        ]
    }

    /// The domains of the calls that went ahead, and each change of domain after sensitive data.
    pub fn call_graph(&self) -> Value {
        let mut domains = BTreeSet::new();
        let mut crossings = Vec::new();
        let mut previous = None;
        for call in self.calls().filter(|call| call.policy_decision != Some("deny")) {
            let domain = call.detail.as_ref().and_then(|d| d.compliance_domain.as_deref());
            let Some(domain) = domain else { continue };
            let is_sensitive = call.session_sensitivity_before.as_deref() != Some("public");
            if let Some(from) = previous.filter(|from| *from != domain && is_sensitive) {
                crossings.push(json!({
                    "from_domain": from,
                    "to_domain": domain,
                    "call_id": call.call_id,
                    "tool_name": call.tool_name,
                }));
            }
            domains.insert(domain);
            previous = Some(domain);
        }
        json!({"compliance_domains_touched": domains, "cross_boundary_events": crossings})
    }
}
