//! What holds for every caller on every replica: break-glass exceptions and drift blocks.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_evidence::{ExceptionNote, timestamp};
use toolgate_policy::{HeldCatalog, Resource, Rules};
use toolgate_wire::DriftChange;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Controls {
    pub exceptions: Vec<Exception>,
    /// By tool name.
    drift: BTreeMap<String, Vec<DriftRecord>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Exception {
    pub id: String,
    pub tool_name: String,
    pub server: String,
    pub reason: String,
    pub authorized_by: String,
    pub added_at: Timestamp,
    pub expires_at: Timestamp,
    /// JSON text. This and the rest apply only where the tool is not in the catalog.
    pub approved_definition: Option<String>,
    pub compliance_domain: String,
    pub sensitivity_level: String,
    pub requires_baa: bool,
}

/// The latest word on one approved definition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DriftRecord {
    pub server: String,
    pub tool_name: String,
    pub definition_hash: String,
    /// `None` once cleared; the record stays, so that a late report cannot undo a newer one.
    pub member: Option<String>,
    pub observed_at: Timestamp,
}

impl Controls {
    pub fn live_exceptions(&self, now: Timestamp) -> impl Iterator<Item = &Exception> {
        self.exceptions.iter().filter(move |exception| now < exception.expires_at)
    }

    pub fn exception(&self, server: &str, tool: &str, now: Timestamp) -> Option<&Exception> {
        self.live_exceptions(now).find(|e| e.tool_name == tool && e.server == server)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &DriftRecord> {
        self.drift.values().flatten().filter(|record| record.member.is_some())
    }

    pub fn is_blocked(&self, server: &str, tool: &str, definition_hash: &str) -> bool {
        let mut records = self.drift.get(tool).into_iter().flatten();
        records.any(|record| record.member.is_some() && record.is_for(server, definition_hash))
    }

    /// Returns whether the change began or ended a block.
    pub fn note_drift(&mut self, change: &DriftChange, observed_at: Timestamp) -> bool {
        let record = DriftRecord {
            server: change.server.clone(),
            tool_name: change.tool.clone(),
            definition_hash: change.definition_hash.clone(),
            member: change.member.clone(),
            observed_at,
        };
        let records = self.drift.entry(change.tool.clone()).or_default();
        let known = records.iter_mut().find(|r| r.is_for(&change.server, &change.definition_hash));
        let was_blocked = match known {
            Some(known) if known.observed_at > observed_at => return false,
            Some(known) => std::mem::replace(known, record).member.is_some(),
            None => {
                records.push(record);
                false
            }
        };
        was_blocked != change.member.is_some()
    }
}

impl DriftRecord {
    /// `None` for a record of an all-clear.
    pub fn listed(&self) -> Option<toolgate_admin::DriftBlock> {
        Some(toolgate_admin::DriftBlock {
            server: self.server.clone(),
            tool_name: self.tool_name.clone(),
            definition_hash: self.definition_hash.clone(),
            member: self.member.clone()?,
            observed_at: self.observed_at,
        })
    }

    /// A block lapses when no catalog approves that definition any more.
    pub fn applies_under(&self, rules: &Rules) -> bool {
        rules.catalogs().iter().any(|held| self.applies_to(held))
    }

    pub fn applies_to(&self, held: &HeldCatalog) -> bool {
        let tool = held.catalog.tool(&self.tool_name);
        tool.is_some_and(|tool| self.is_for(&tool.server.url, &tool.definition_hash))
    }

    fn is_for(&self, server: &str, definition_hash: &str) -> bool {
        self.server == server && self.definition_hash == definition_hash
    }
}

impl Exception {
    pub fn listed(&self) -> toolgate_admin::Exception {
        toolgate_admin::Exception {
            id: self.id.clone(),
            tool_name: self.tool_name.clone(),
            server: self.server.clone(),
            reason: self.reason.clone(),
            authorized_by: self.authorized_by.clone(),
            added_at: self.added_at,
            expires_at: self.expires_at,
            approved_definition: self.approved_definition.clone(),
            compliance_domain: self.compliance_domain.clone(),
            sensitivity_level: self.sensitivity_level.clone(),
            requires_baa: self.requires_baa,
        }
    }

    pub fn note(&self) -> ExceptionNote {
        ExceptionNote {
            added_at: timestamp(self.added_at),
            authorized_by: self.authorized_by.clone(),
            exception_id: self.id.clone(),
            expires_at: timestamp(self.expires_at),
            reason: self.reason.clone(),
            server: self.server.clone(),
            tool_name: self.tool_name.clone(),
        }
    }

    pub fn resource(&self) -> Resource {
        Resource {
            name: self.tool_name.clone(),
            server: self.server.clone(),
            compliance_domain: self.compliance_domain.clone(),
            sensitivity_level: self.sensitivity_level.clone(),
            requires_baa: self.requires_baa,
            approved_by: self.authorized_by.clone(),
            added_at: timestamp(self.added_at),
        }
    }

    /// A catalogued tool keeps its own definition.
    pub fn granted(&self, catalogued: bool) -> toolgate_wire::Exception {
        toolgate_wire::Exception {
            id: self.id.clone(),
            tool: self.tool_name.clone(),
            definition: if catalogued { None } else { self.approved_definition.clone() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_report_does_not_undo_a_newer_one() {
        let mut controls = Controls::default();
        let mut note = |member: Option<&str>, second| {
            let change = DriftChange {
                server: "s".into(),
                tool: "t".into(),
                definition_hash: "h".into(),
                member: member.map(Into::into),
                unix_micros: 0,
            };
            let changed = controls.note_drift(&change, Timestamp::from_second(second).unwrap());
            assert!(!controls.is_blocked("s", "t", "a newly approved definition"));
            (changed, controls.is_blocked("s", "t", "h"))
        };
        assert_eq!(note(Some("description"), 10), (true, true));
        assert_eq!(note(None, 9), (false, true));
        assert_eq!(note(Some("title"), 11), (false, true));
        assert_eq!(note(None, 13), (true, false));
        assert_eq!(note(Some("title"), 12), (false, false));
    }
}
