//! What is counted of an entry.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use toolgate_admin::Tally;

use crate::store::{Mention, StoredEntry};

#[derive(Deserialize)]
pub(super) struct Decided<'a> {
    entry_type: &'a str,
    session_id: &'a str,
    policy_decision: &'a str,
    policy_rule_matched: Option<Cow<'a, str>>,
    pub timestamp_utc: Timestamp,
    pub tool_name: Option<String>,
    pub detail: Detail,
}

#[derive(Deserialize)]
pub(super) struct Detail {
    pub caller: String,
    agent: Option<String>,
    approval_id: Option<String>,
    count: Option<u64>,
    #[serde(default)]
    pub shadow: Vec<String>,
}

impl<'a> Decided<'a> {
    /// `None` for a damaged entry.
    pub fn read(entry: &'a StoredEntry) -> Option<Self> {
        serde_json::from_str(&entry.text).ok()
    }

    /// `None` for an entry that is no decision.
    pub fn tally(&self) -> Option<Tally> {
        let count = match self.entry_type {
            "refusals_counted" => self.detail.count.unwrap_or(1),
            _ => 1,
        };
        let none = Tally::default();
        match self.policy_decision {
            "allow" => Some(Tally { allow: count, ..none }),
            "deny" => Some(Tally { deny: count, ..none }),
            "advisory_deny" => Some(Tally { advisory_deny: count, ..none }),
            "redact" => Some(Tally { redact: count, ..none }),
            _ => None,
        }
    }

    /// A waiting call may be repeated without end, so its refusals mention nothing.
    pub fn mentions(&self) -> impl Iterator<Item = Mention<'_>> {
        let approval =
            self.detail.approval_id.as_deref().filter(|_| self.policy_decision != "deny");
        let agent = self.detail.agent.as_deref().map(Mention::Agent);
        let start = (self.entry_type == "session_start").then_some(Mention::Start(self.session_id));
        agent.into_iter().chain(approval.map(Mention::Approval)).chain(start)
    }

    pub fn policies(&self) -> impl Iterator<Item = &str> {
        self.policy_rule_matched.iter().flat_map(|list| list.split(", "))
    }
}
