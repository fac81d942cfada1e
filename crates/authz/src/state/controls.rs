//! What holds on every replica: break-glass exceptions, drift blocks and suspensions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_admin::Suspension;
use toolgate_evidence::{ExceptionNote, timestamp};
use toolgate_policy::{Hints, Resource, Rules};

use super::Owner;
use super::drift::Drift;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Controls {
    pub exceptions: Vec<Exception>,
    pub drift: Drift,
    /// By callers' ids.
    pub suspensions: BTreeMap<String, Suspension>,
    /// How often retention has deleted sessions. It shows a replica that another was first.
    pub deletions: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Exception {
    pub id: String,
    pub tool_name: String,
    pub server: String,
    /// The only caller that it admits.
    #[serde(default)]
    pub caller: Option<String>,
    pub reason: String,
    pub authorized_by: String,
    #[serde(default)]
    pub authorized_by_verified: bool,
    pub added_at: Timestamp,
    pub expires_at: Timestamp,
    /// JSON text. This and the rest apply only where the tool is not in the catalog.
    pub approved_definition: Option<String>,
    pub compliance_domain: String,
    pub sensitivity_level: String,
    pub requires_baa: bool,
    #[serde(default)]
    pub hints: Hints,
}

impl Controls {
    /// Operators copy ids from the evidence, which escapes odd characters and cuts long ids.
    pub fn suspends(&self, caller: &str) -> bool {
        !self.suspensions.is_empty()
            && (self.suspensions.contains_key(caller)
                || self.suspensions.contains_key(&Owner::shown(caller)))
    }

    pub fn live_exceptions(&self, now: Timestamp) -> impl Iterator<Item = &Exception> {
        self.exceptions.iter().filter(move |exception| now < exception.expires_at)
    }

    /// Those that admit this caller on this server, one for each tool.
    pub fn exceptions_on(
        &self,
        server: &str,
        caller: &str,
        now: Timestamp,
    ) -> impl Iterator<Item = &Exception> {
        let admitting =
            move || self.live_exceptions(now).filter(move |it| it.admits(server, caller));
        let has_own =
            move |tool: &str| admitting().any(|it| it.tool_name == tool && it.caller.is_some());
        admitting()
            .filter(move |exception| exception.caller.is_some() || !has_own(&exception.tool_name))
    }

    /// The caller's own goes before one for everybody.
    pub fn exception(
        &self,
        server: &str,
        tool: &str,
        caller: &str,
        now: Timestamp,
    ) -> Option<&Exception> {
        let admitting = self
            .live_exceptions(now)
            .filter(|it| it.tool_name == tool && it.admits(server, caller));
        admitting.max_by_key(|exception| exception.caller.is_some())
    }
}

impl Exception {
    fn admits(&self, server: &str, caller: &str) -> bool {
        self.server == server && self.caller.as_ref().is_none_or(|only| only == caller)
    }

    pub fn listed(&self) -> toolgate_admin::Exception {
        toolgate_admin::Exception {
            id: self.id.clone(),
            tool_name: self.tool_name.clone(),
            server: self.server.clone(),
            caller: self.caller.clone(),
            reason: self.reason.clone(),
            authorized_by: self.authorized_by.clone(),
            authorized_by_verified: self.authorized_by_verified,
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
            authorized_by_verified: self.authorized_by_verified,
            caller: self.caller.clone(),
            exception_id: self.id.clone(),
            expires_at: timestamp(self.expires_at),
            reason: self.reason.clone(),
            server: self.server.clone(),
            tool_name: self.tool_name.clone(),
        }
    }

    pub fn resource(&self, rules: &Rules) -> Resource {
        Resource {
            server_name: rules.server_name(&self.server).to_owned(),
            hints: self.hints,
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
