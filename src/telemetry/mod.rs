//! Counters, filter state, log lines and audit events for each decision.

mod outbox;

pub(crate) use self::outbox::Outbox;
use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::json;
use toolgate_json::printable;
use toolgate_wire::{Event, Finding, Stage};

use crate::Host;
use crate::gate::Context;

/// Counters are defined at first use, so that a large catalog does not swell every scrape.
#[derive(Default)]
pub(crate) struct Counters(RefCell<HashMap<String, Option<u32>>>);

impl Counters {
    pub fn add(&self, host: &dyn Host, name: String, by: u64) {
        let mut counters = self.0.borrow_mut();
        let counter = counters.entry(name).or_insert_with_key(|name| {
            let tame =
                |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
            host.define_counter(&name.chars().map(tame).collect::<String>())
        });
        if let Some(counter) = counter {
            host.increment(*counter, by);
        }
    }
}

pub(crate) struct Decision<'a> {
    pub stage: Stage,
    pub call_id: &'a str,
    /// As the client wrote it.
    pub tool: Option<&'a str>,
    /// `None` for a message that passed as it was.
    pub finding: Option<&'a Finding>,
    /// The service has entered this decision in the audit chain itself.
    pub audited: bool,
}

impl Context {
    pub fn record(&self, decision: &Decision<'_>) {
        let (settings, host) = (self.settings(), self.host());
        let approved = decision.tool.filter(|name| self.tool(name).is_some());
        let escaped = decision.tool.filter(|_| approved.is_none()).map(|name| printable(name, 128));
        let tool = approved.or(escaped.as_deref());
        let outcome = outcome(decision.finding, settings.advisory);

        let family = match decision.stage {
            Stage::Request => "toolgate.requests.outcome.",
            Stage::Response => "toolgate.results.outcome.",
        };
        self.gate.counters.add(
            host,
            [family, &outcome, ".tool.", approved.unwrap_or("_none")].concat(),
            1,
        );

        if decision.stage == Stage::Request {
            let state =
                [("toolgate.call_id", decision.call_id), ("toolgate.caller", self.caller_id())];
            let state = state.into_iter().chain(tool.map(|tool| ("toolgate.tool", tool)));
            state
                .filter(|(_, value)| !value.is_empty())
                .for_each(|(key, value)| host.set_state(key, value));
        } else if decision.finding.is_none() {
            return;
        }
        host.set_state("toolgate.outcome", &outcome);

        let level = if settings.log_decisions { log::Level::Info } else { log::Level::Debug };
        log::log!(
            level,
            "toolgate: {}",
            json!({
                "call_id": decision.call_id,
                "caller": self.caller.as_ref().map(|caller| &caller.id),
                "server": self.server_url(),
                "tool": tool,
                "stage": decision.stage,
                "outcome": outcome,
                "detail": decision.finding.map(detail),
            })
        );

        if let Some(finding) = decision.finding.filter(|_| !decision.audited && self.gate.reports())
        {
            let event = Event {
                call_id: decision.call_id.to_owned(),
                unix_micros: host.unix_micros(),
                caller: self.caller.as_ref().map(|caller| caller.id.clone()),
                session: self.caller.as_ref().and_then(|caller| caller.session.clone()),
                server: self.server_url().to_owned(),
                tool: tool.map(str::to_owned),
                stage: decision.stage,
                finding: finding.clone(),
            };
            if !self.gate.outbox.borrow_mut().push(event) {
                self.gate.counters.add(host, "toolgate.reports_dropped".into(), 1);
            }
        }
    }
}

fn outcome(finding: Option<&Finding>, advisory: bool) -> String {
    let would_be = if advisory { "would_be_" } else { "" };
    match finding {
        None => "allowed".into(),
        Some(Finding::Logged { .. }) => "logged".into(),
        Some(Finding::Redacted { .. }) => [would_be, "redacted"].concat(),
        Some(Finding::Refused { code, .. }) => {
            [would_be, code.as_str()].concat().to_ascii_lowercase()
        }
    }
}

fn detail(finding: &Finding) -> String {
    match finding {
        Finding::Refused { reason, .. } | Finding::Logged { reason, .. } => reason.clone(),
        Finding::Redacted { fields, count } => format!("removed {count}: {}", fields.join(", ")),
    }
}
