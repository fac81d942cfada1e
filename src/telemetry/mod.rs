//! Counters, filter state, log lines and audit events for each decision.

mod counters;
mod detection;
mod outbox;
mod queue;
mod unfinished;

use std::cell::{Cell, RefCell};

use serde_json::json;
use toolgate_detect::Hit;
use toolgate_json::printable;
use toolgate_wire::{AttributedEvent, Caller, Cause, Credentials, Event, Finding, Repaired, Stage};

use self::counters::Counters;
pub(crate) use self::detection::Detection;
pub(crate) use self::outbox::Delivery;
use self::outbox::Outbox;
pub use self::unfinished::UNFINISHED_GAUGE;
use self::unfinished::Unfinished;
use crate::host::Host;
use crate::settings::Settings;

pub(crate) struct Telemetry {
    pub counters: Counters,
    /// `None` without an authorizer to report to.
    pub outbox: Option<RefCell<Outbox>>,
    pub unfinished: Unfinished,
    backlog_is_counted: Cell<bool>,
    advisory: bool,
    level: log::Level,
}

pub(crate) struct Decision<'a> {
    pub stage: Stage,
    pub call_id: &'a str,
    /// As the client wrote it.
    pub tool: Option<&'a str>,
    /// `None` for a message that passed as it was.
    pub finding: Option<&'a Finding>,
    /// Narrows the finding's code.
    pub cause: Option<Cause>,
    /// What was mended in the request before the decision.
    pub repaired: Option<&'a Repaired>,
    /// The service has entered this decision in the audit chain itself.
    pub entered: bool,
}

impl<'a> Decision<'a> {
    pub fn new(stage: Stage, call_id: &'a str, tool: Option<&'a str>) -> Self {
        Self { stage, call_id, tool, finding: None, cause: None, repaired: None, entered: false }
    }
}

/// Between whom a decision was made.
pub(crate) struct Parties<'a> {
    pub caller: Option<&'a Caller>,
    pub client_id: Option<&'a str>,
    pub server: &'a str,
    /// The catalog approves the decision's tool for this server, so its name is no client's text.
    pub tool_is_approved: bool,
}

impl Telemetry {
    pub fn new(settings: &Settings) -> Self {
        let outbox = || RefCell::new(Outbox::new(settings.catalog.hash(), settings.advisory));
        Self {
            counters: Counters::default(),
            outbox: settings.authorizer.is_some().then(outbox),
            unfinished: Unfinished::new(settings.is_live),
            backlog_is_counted: Cell::new(false),
            advisory: settings.advisory,
            level: if settings.log_decisions { log::Level::Info } else { log::Level::Debug },
        }
    }

    pub fn record(&self, host: &dyn Host, parties: &Parties<'_>, decision: &Decision<'_>) {
        let outcome = outcome(decision, self.advisory);
        let counted_tool = match decision.tool {
            Some(name) if parties.tool_is_approved => name,
            _ => "_none",
        };
        let family = match decision.stage {
            Stage::Request => "toolgate.requests.outcome.",
            Stage::Response => "toolgate.results.outcome.",
        };
        self.counters.add(host, [family, &outcome, ".tool.", counted_tool].concat(), 1);
        if decision.stage == Stage::Response && decision.finding.is_none() {
            return;
        }

        let escaped;
        let tool = match decision.tool {
            Some(name) if !parties.tool_is_approved => {
                escaped = printable(name, 128);
                Some(escaped.as_str())
            }
            approved => approved,
        };
        if decision.stage == Stage::Request {
            set_state(host, "toolgate.call_id", Some(decision.call_id));
            set_state(host, "toolgate.caller", parties.caller.map(|caller| caller.id.as_str()));
            set_state(host, "toolgate.tool", tool);
        }
        let decision = Decision { tool, ..*decision };
        self.publish(host, parties, &decision, &outcome);
        self.queue_event(host, parties, &decision, &[]);
    }

    /// To the access log and the proxy's own.
    fn publish(
        &self,
        host: &dyn Host,
        parties: &Parties<'_>,
        decision: &Decision<'_>,
        outcome: &str,
    ) {
        set_state(host, "toolgate.outcome", Some(outcome));
        log::log!(
            self.level,
            "toolgate: {}",
            json!({
                "call_id": decision.call_id,
                "caller": parties.caller.map(|caller| &caller.id),
                "server": parties.server,
                "tool": decision.tool,
                "stage": decision.stage,
                "outcome": outcome,
                "detail": detail(decision),
            })
        );
    }

    fn queue_event(
        &self,
        host: &dyn Host,
        parties: &Parties<'_>,
        decision: &Decision<'_>,
        hits: &[Hit],
    ) {
        let Some(outbox) = &self.outbox else { return };
        let Some(finding) = decision.finding else { return };
        if decision.entered {
            return;
        }
        let event = Event {
            call_id: decision.call_id.to_owned(),
            unix_micros: host.unix_micros(),
            caller: parties.caller.map(|caller| caller.id.clone()),
            session: parties.caller.and_then(|caller| caller.session.clone()),
            server: parties.server.to_owned(),
            tool: decision.tool.map(str::to_owned),
            stage: decision.stage,
            finding: finding.clone(),
        };
        let groups = parties.caller.map_or(&[][..], |caller| &caller.groups);
        let credentials = Credentials::new(parties.client_id, groups);
        let event =
            AttributedEvent { event, credentials, cause: decision.cause, detected: hits.to_vec() };
        if !outbox.borrow_mut().push(event) {
            self.count_lost_event(host);
        }
        self.note_backlog(host, &outbox.borrow());
    }

    /// An outbox with anything in it counts as one piece of unfinished work.
    pub fn note_backlog(&self, host: &dyn Host, outbox: &Outbox) {
        let has_backlog = outbox.has_backlog();
        if self.backlog_is_counted.replace(has_backlog) != has_backlog {
            self.unfinished.add(host, if has_backlog { 1 } else { -1 });
        }
    }

    pub fn count_lost_event(&self, host: &dyn Host) {
        self.counters.add(host, "toolgate.reports_dropped".into(), 1);
    }
}

fn set_state(host: &dyn Host, key: &str, value: Option<&str>) {
    if let Some(value) = value.filter(|value| !value.is_empty()) {
        host.set_state(key, value);
    }
}

fn outcome(decision: &Decision<'_>, advisory: bool) -> String {
    let would_be = if advisory { "would_be_" } else { "" };
    match decision.finding {
        None | Some(Finding::Redacted { .. }) if decision.repaired.is_some() => {
            [would_be, "repaired"].concat()
        }
        None => "allowed".into(),
        Some(Finding::Logged { .. }) => "logged".into(),
        Some(Finding::Redacted { .. }) => [would_be, "redacted"].concat(),
        Some(Finding::Refused { code, .. }) => {
            [would_be, code.narrowed(decision.cause)].concat().to_ascii_lowercase()
        }
    }
}

fn detail(decision: &Decision<'_>) -> Option<String> {
    let found = decision.finding.map(describe);
    let Some(Repaired { fields, count, .. }) = decision.repaired else { return found };
    let repaired = format!("repaired {count}: {}", fields.join(", "));
    Some(match found {
        Some(found) => format!("{repaired}; {found}"),
        None => repaired,
    })
}

fn describe(finding: &Finding) -> String {
    match finding {
        Finding::Refused { reason, .. } | Finding::Logged { reason, .. } => reason.clone(),
        Finding::Redacted { fields, count } => format!("removed {count}: {}", fields.join(", ")),
    }
}
