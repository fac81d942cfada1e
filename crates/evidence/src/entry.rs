//! One audit entry. Fields are declared in the order of their JSON names, so that plain
//! serialization is already the canonical form that is hashed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_json::{canonical_value, sha256_hex};

pub const GENESIS: &str = "genesis";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryType {
    SessionStart,
    SessionEnd,
    #[default]
    ToolCall,
    ToolList,
    /// The filter changed or refused something that a server sent.
    Response,
    /// The filter refused a request that is no tool call.
    Request,
    ExceptionAdded,
    ExceptionRevoked,
    ExceptionExpired,
    DriftDetected,
    DriftCleared,
    EventsLost,
    SessionsDeleted,
    /// Stands for refusals that came too fast to be entered one by one.
    RefusalsCounted,
    CatalogLoaded,
    BundleLoaded,
    ApprovalGranted,
    ApprovalDenied,
    ApprovalExpired,
    CallerSuspended,
    CallerResumed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Decision {
    Allow,
    Deny,
    AdvisoryDeny,
    Redact,
    #[default]
    NotApplicable,
}

impl Decision {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::AdvisoryDeny => "advisory_deny",
            Self::Redact => "redact",
            Self::NotApplicable => "n/a",
        }
    }
}

/// What happened. It holds no value but a resource's URI and the arguments that an operator chose.
#[derive(Default)]
pub struct Entry<'a> {
    pub entry_type: EntryType,
    pub call_id: Option<&'a str>,
    pub tool_name: Option<&'a str>,
    pub server: Option<&'a str>,
    pub decision: Decision,
    pub rule: Option<&'a str>,
    pub payload_hash: Option<&'a str>,
    pub data_class: Option<&'a str>,
    pub detail: Detail<'a>,
}

macro_rules! sparse {
    ($(#[$meta:meta])* struct $name:ident<$a:lifetime> {
        $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        pub struct $name<$a> {
            $(
                $(#[$field_meta])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )*
        }
    };
}

sparse! {
    /// What cMCP's format has no field for. Absent members are left out.
    #[derive(Default, Serialize)]
    struct Detail<'a> {
        added_at: &'a str,
        /// The caller whom an operator's action is about.
        agent: &'a str,
        approval_digest: &'a str,
        approval_id: &'a str,
        approved_by: &'a str,
        approvers: &'a [ApproverNote],
        arguments: &'a BTreeMap<String, String>,
        authorized_by: &'a str,
        authorized_by_verified: bool,
        bundle_hash: &'a str,
        caller: &'a str,
        catalog_hash: &'a str,
        client_id: &'a str,
        compliance_domain: &'a str,
        count: u64,
        counts: &'a BTreeMap<String, u64>,
        detected: &'a [DetectionNote<'a>],
        enforcement: &'a str,
        error_code: &'a str,
        exceptions: &'a [ExceptionNote],
        groups: &'a [String],
        groups_count: usize,
        labels: &'a [String],
        later_round: bool,
        logged: &'a str,
        member: &'a str,
        observed_at: &'a str,
        on_behalf_of: &'a str,
        previous_session_id: &'a str,
        previous_tip: &'a str,
        prompt: &'a str,
        purpose: &'a str,
        reason: &'a str,
        redacted_count: usize,
        redacted_fields: &'a [String],
        repaired_count: usize,
        repaired_fields: &'a [String],
        #[serde(rename = "scope")]
        partition: &'a str,
        shadow: &'a [String],
        trace_id: &'a str,
        uri: &'a str,
    }
}

/// One rule's approval.
#[derive(Serialize)]
pub struct ApproverNote {
    pub approved_at: String,
    pub approved_by: String,
    pub policy: String,
}

#[derive(Serialize)]
pub struct DetectionNote<'a> {
    pub action: &'a str,
    pub detector: &'a str,
    pub field: &'a str,
}

/// An exception, as entries and trace claims show it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExceptionNote {
    pub added_at: String,
    pub authorized_by: String,
    /// Present only if true: a name that was merely stated is written as cMCP writes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub authorized_by_verified: bool,
    /// The only caller that it admits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    pub exception_id: String,
    pub expires_at: String,
    pub reason: String,
    pub server: String,
    pub tool_name: String,
}

/// Where an entry stands in its session.
pub struct Link<'a> {
    pub entry_id: &'a str,
    pub session_id: &'a str,
    pub sequence_number: u64,
    pub previous_hash: &'a str,
    pub timestamp: &'a str,
    pub sensitivity_before: &'a str,
    pub sensitivity_after: &'a str,
}

/// A field of cMCP's that Toolgate leaves null.
type Unused = ();

#[derive(Serialize)]
struct Body<'a> {
    call_id: Option<&'a str>,
    detail: &'a Detail<'a>,
    effective_data_class: Option<&'a str>,
    entry_id: &'a str,
    entry_type: EntryType,
    evidence_class: &'a str,
    execution_id: Unused,
    external_execution_evidence: Unused,
    latency_us: Unused,
    policy_decision: &'a str,
    policy_rule_matched: Option<&'a str>,
    prev_entry_hash: &'a str,
    request_payload_hash: Option<&'a str>,
    response_inspection_result: Unused,
    response_payload_hash: Unused,
    sequence_number: u64,
    server_identity: Option<&'a str>,
    session_id: &'a str,
    session_sensitivity_after: &'a str,
    session_sensitivity_before: &'a str,
    timestamp_utc: &'a str,
    tool_name: Option<&'a str>,
    workflow_id: Unused,
}

impl Entry<'_> {
    /// The entry's canonical text, `entry_hash` included, and that hash.
    pub fn write(&self, link: &Link<'_>) -> serde_json::Result<(String, String)> {
        let body = Body {
            call_id: self.call_id,
            detail: &self.detail,
            effective_data_class: self.data_class,
            entry_id: link.entry_id,
            entry_type: self.entry_type,
            evidence_class: "hash-only",
            execution_id: (),
            external_execution_evidence: (),
            latency_us: (),
            policy_decision: self.decision.as_str(),
            policy_rule_matched: self.rule,
            prev_entry_hash: link.previous_hash,
            request_payload_hash: self.payload_hash,
            response_inspection_result: (),
            response_payload_hash: (),
            sequence_number: link.sequence_number,
            server_identity: self.server,
            session_id: link.session_id,
            session_sensitivity_after: link.sensitivity_after,
            session_sensitivity_before: link.sensitivity_before,
            timestamp_utc: link.timestamp,
            tool_name: self.tool_name,
            workflow_id: (),
        };
        let mut text = serde_json::to_string(&body)?;
        // Python escapes these characters, and serde does not.
        if !text.is_ascii() || text.contains('\x7f') {
            text = canonical_value(&serde_json::to_value(&body)?);
        }
        let hash = sha256_hex(&text);
        let place = text.find("\"entry_id\":").unwrap_or(1);
        text.insert_str(place, &hash_member(&hash));
        Ok((text, hash))
    }
}

/// The one part of an entry's canonical text that its hash does not cover.
pub(crate) fn hash_member(hash: &str) -> String {
    format!("\"entry_hash\":\"{hash}\",")
}

/// As Python's `isoformat` writes it.
pub fn timestamp(time: Timestamp) -> String {
    format!("{:.6}", time.display_with_offset(jiff::tz::Offset::UTC))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn an_entry_is_canonical_whatever_its_text() {
        for text in ["plain", "\"entry_id\":\n\u{0}\u{8}/\\", "\u{7f}", "Zoë 😀"] {
            let list = [text.to_owned()];
            let exceptions = [ExceptionNote {
                added_at: text.into(),
                authorized_by: text.into(),
                authorized_by_verified: true,
                caller: Some(text.into()),
                exception_id: text.into(),
                expires_at: text.into(),
                reason: text.into(),
                server: text.into(),
                tool_name: text.into(),
            }];
            let counts = BTreeMap::from([(text.to_owned(), 1)]);
            let some = Some(text);
            let (approved_at, approved_by, policy) = (text.into(), text.into(), text.into());
            let approvers = [ApproverNote { approved_at, approved_by, policy }];
            let detected = [DetectionNote { action: text, detector: text, field: text }];
            let arguments = BTreeMap::from([(text.to_owned(), text.to_owned())]);
            let detail = Detail {
                added_at: some,
                approved_by: some,
                authorized_by: some,
                bundle_hash: some,
                caller: some,
                catalog_hash: some,
                compliance_domain: some,
                count: Some(1),
                enforcement: some,
                error_code: some,
                exceptions: Some(&exceptions),
                labels: Some(&list),
                logged: some,
                member: some,
                observed_at: some,
                previous_session_id: some,
                previous_tip: some,
                reason: some,
                redacted_count: Some(1),
                redacted_fields: Some(&list),
                partition: some,
                trace_id: some,
                authorized_by_verified: Some(true),
                client_id: some,
                counts: Some(&counts),
                groups: Some(&list),
                groups_count: Some(2),
                later_round: Some(true),
                on_behalf_of: some,
                repaired_count: Some(1),
                repaired_fields: Some(&list),
                agent: some,
                approval_digest: some,
                approval_id: some,
                approvers: Some(&approvers),
                arguments: Some(&arguments),
                detected: Some(&detected),
                prompt: some,
                purpose: some,
                shadow: Some(&list),
                uri: some,
            };
            let link = Link {
                entry_id: "e",
                session_id: "s",
                sequence_number: 0,
                previous_hash: GENESIS,
                timestamp: &timestamp(Timestamp::UNIX_EPOCH),
                sensitivity_before: "public",
                sensitivity_after: "pii",
            };
            let entry = Entry { call_id: some, tool_name: some, detail, ..Entry::default() };
            let (written, hash) = entry.write(&link).unwrap();
            let mut value: Value = serde_json::from_str(&written).unwrap();
            assert_eq!(written, canonical_value(&value));
            assert_eq!(value["timestamp_utc"], "1970-01-01T00:00:00.000000+00:00");
            assert_eq!(value.as_object_mut().unwrap().remove("entry_hash").unwrap(), hash);
            assert_eq!(sha256_hex(canonical_value(&value)), hash);
        }
    }
}
