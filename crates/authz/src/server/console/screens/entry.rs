//! An audit entry, read back, and its line in a table.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use toolgate_evidence::ExceptionNote;
use toolgate_wire::{Cause, Offer};

use super::outcome::{self, Badge, bad, caution, good, plain};
use crate::server::console::links;
use crate::state::Owner;
use crate::store::StoredEntry;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    #[serde(skip)]
    pub position: i64,
    /// As it is stored and hashed.
    #[serde(skip)]
    pub text: String,
    pub entry_type: String,
    pub timestamp_utc: Timestamp,
    pub session_id: String,
    pub call_id: Option<String>,
    pub tool_name: Option<String>,
    pub server_identity: Option<String>,
    pub policy_decision: String,
    pub policy_rule_matched: Option<String>,
    pub request_payload_hash: Option<String>,
    pub effective_data_class: Option<String>,
    pub session_sensitivity_before: String,
    pub session_sensitivity_after: String,
    pub detail: Detail,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Detail {
    pub added_at: Option<String>,
    pub agent: Option<String>,
    pub approval_id: Option<String>,
    pub approved_by: Option<String>,
    pub approvers: Vec<Approver>,
    pub arguments: BTreeMap<String, String>,
    pub authorized_by: Option<String>,
    pub authorized_by_verified: Option<bool>,
    pub bundle_hash: Option<String>,
    pub caller: String,
    pub catalog_hash: Option<String>,
    pub client_id: Option<String>,
    pub compliance_domain: Option<String>,
    pub count: Option<u64>,
    pub detected: Vec<Detection>,
    pub error_code: Option<String>,
    pub exceptions: Vec<ExceptionNote>,
    pub groups: Vec<String>,
    pub labels: Vec<String>,
    pub logged: Option<String>,
    pub member: Option<String>,
    pub on_behalf_of: Option<String>,
    pub prompt: Option<String>,
    pub reason: Option<String>,
    pub redacted_fields: Vec<String>,
    pub repaired_fields: Vec<String>,
    pub shadow: Vec<String>,
    pub trace_id: Option<String>,
    pub uri: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Approver {
    pub approved_at: Timestamp,
    pub approved_by: String,
    pub policy: String,
}

#[derive(Deserialize)]
pub(super) struct Detection {
    pub action: String,
    pub detector: String,
    pub field: String,
}

impl Entry {
    /// A damaged entry is shown too.
    pub fn read(StoredEntry { position, text }: StoredEntry) -> Self {
        let entry = serde_json::from_str(&text).unwrap_or_default();
        Self { position, text, ..entry }
    }

    /// Sessions also start and end by themselves, which would only crowd a table.
    pub fn if_notable(stored: StoredEntry) -> Option<Self> {
        let entry = Self::read(stored);
        let is_routine = match entry.entry_type.as_str() {
            "session_start" => true,
            "session_end" => entry.detail.authorized_by_verified.is_none(),
            _ => false,
        };
        (!is_routine).then_some(entry)
    }

    pub fn story(&self) -> String {
        match &self.call_id {
            Some(id) => links::call(id),
            None => links::to(links::STORY, &[("entry", &self.position.to_string())]),
        }
    }

    pub fn badge(&self) -> Badge {
        let needs_approval =
            self.detail.error_code.as_deref() == Some(Cause::ApprovalRequired.as_str());
        match (self.entry_type.as_str(), self.policy_decision.as_str()) {
            (_, "deny") if needs_approval => caution("Needs approval"),
            ("response", "deny") => bad("Withheld"),
            ("response", "allow") => plain("Noted"),
            ("approval_granted", _) => good("Approved"),
            ("approval_denied", _) => bad("Denied"),
            ("approval_expired", _) => plain("Request expired"),
            ("exception_added", _) => caution("Break-glass granted"),
            ("exception_revoked", _) => plain("Break-glass revoked"),
            ("exception_expired", _) => plain("Break-glass expired"),
            ("drift_detected", _) => bad("Drifted"),
            ("drift_cleared", _) => plain("Drift ended"),
            ("caller_suspended", _) => bad("Suspended"),
            ("caller_resumed", _) => plain("Resumed"),
            ("catalog_loaded", _) => plain("Catalog loaded"),
            ("bundle_loaded", _) => plain("Policies loaded"),
            ("events_lost", _) => bad("Events lost"),
            ("sessions_deleted", _) => plain("Sessions deleted"),
            ("session_start", _) => plain("Session started"),
            ("session_end", _) if self.detail.reason.as_deref() == Some("reset") => {
                plain("Labels cleared")
            }
            ("session_end", _) => plain("Session closed"),
            ("", _) => bad("Damaged entry"),
            (_, decision) => outcome::of_decision(decision).unwrap_or(plain("Recorded")),
        }
    }

    /// The caller who called, or whom an operator's action is about.
    pub fn caller(&self) -> Option<&str> {
        let id = self.detail.agent.as_ref().unwrap_or(&self.detail.caller);
        Some(id.as_str()).filter(|id| !id.is_empty() && *id != Owner::toolgate().caller)
    }

    pub fn tool(&self) -> Option<&str> {
        self.tool_name.as_deref().filter(|name| Offer::of_action(name).is_none())
    }

    /// What the entry is about, where that is no tool.
    pub fn subject(&self) -> Option<String> {
        let offer = self.tool_name.as_deref().and_then(Offer::of_action);
        Some(match (self.entry_type.as_str(), offer) {
            ("tool_list", None) => "List of tools".into(),
            ("tool_list", Some(Offer::Resource)) => "List of resources".into(),
            ("tool_list", Some(Offer::Prompt)) => "List of prompts".into(),
            (_, Some(Offer::Resource)) => {
                format!("Resource {}", self.detail.uri.as_deref().unwrap_or(""))
            }
            (_, Some(Offer::Prompt)) => {
                format!("Prompt {}", self.detail.prompt.as_deref().unwrap_or(""))
            }
            _ if self.tool_name.is_some() => return None,
            ("request", _) => "Another request".into(),
            ("response", _) => "A response".into(),
            _ => return None,
        })
    }

    pub fn begins_a_call(&self) -> bool {
        ["tool_call", "tool_list", "request"].contains(&self.entry_type.as_str())
    }

    pub fn rules(&self) -> Vec<&str> {
        self.policy_rule_matched.iter().flat_map(|ids| ids.split(", ")).collect()
    }

    /// The label of what went to the caller, unless that is public.
    pub fn sensitive_label(&self) -> Option<&str> {
        let is_use = ["tool_call", "response"].contains(&self.entry_type.as_str());
        let label = self.effective_data_class.as_deref().filter(|label| *label != "public");
        label.filter(|_| is_use && self.policy_decision != "deny")
    }

    /// The operator who acted.
    pub fn operator(&self) -> Option<&str> {
        self.detail.authorized_by_verified?;
        Some(self.detail.authorized_by.as_deref().unwrap_or("the shared token"))
    }

    /// The most telling thing in it, in a line.
    pub fn gist(&self) -> String {
        let detail = &self.detail;
        if let Some(count) = detail.count.filter(|_| self.entry_type != "tool_list") {
            return format!("{count} in all");
        }
        // Their reasons are written for the agent.
        let rules = self.rules().join(", ");
        match detail.error_code.as_deref() {
            Some("APPROVAL_REQUIRED") => return format!("Held by the rule {rules}"),
            Some("LIMIT_REACHED") if !rules.is_empty() => {
                return format!("Over the limit of the rule {rules}");
            }
            Some(code @ "TOOL_NOT_IN_CATALOG") => return outcome::meaning(code).into(),
            _ => {}
        }
        let exception = detail.exceptions.first().filter(|_| self.tool_name.is_some());
        if let Some(reason) = detail.reason.as_ref().or(detail.logged.as_ref()) {
            if self.entry_type == "session_end" { String::new() } else { reason.clone() }
        } else if let Some(exception) = exception {
            format!("Break-glass: {}", exception.reason)
        } else if let Some(member) = &detail.member {
            format!("Its {member} differs from the approved one")
        } else if !detail.detected.is_empty() {
            let names = Vec::from_iter(detail.detected.iter().map(|it| it.detector.as_str()));
            format!("Detected {}", names.join(", "))
        } else if !detail.redacted_fields.is_empty() {
            format!("Removed {}", detail.redacted_fields.join(", "))
        } else if self.entry_type == "tool_call" && !detail.approvers.is_empty() {
            "With an approval".into()
        } else if self.policy_decision == "allow" && self.policy_rule_matched.is_some() {
            format!("By the rule {rules}")
        } else {
            detail.error_code.as_deref().map(outcome::meaning).unwrap_or_default().into()
        }
    }
}
