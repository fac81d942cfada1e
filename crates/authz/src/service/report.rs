//! Enters what a filter decided or saw by itself.

use std::sync::Arc;

use jiff::Timestamp;
use toolgate_detect::Action;
use toolgate_evidence::{Decision, Detail, Entry, EntryType, timestamp};
use toolgate_json::printable;
use toolgate_wire::{
    AttributedEvent, AttributedReport, Cause, DriftChange, ErrorCode, Event, Finding, Stage,
};

use super::Service;
use super::detail::{Detections, describe_call, with_credentials};
use super::received::Received;
use crate::state::{DriftEffect, Gain, Owner, Regime, observed_at};
use crate::writer::{Needs, Reach, Transaction, Unavailable};

/// All reports together take room as one caller, whom no caller can be.
const REPORTS: &str = "";

impl Service {
    /// A proxy that has given up on a report may stop before it sends it again, so it is entered
    /// even then.
    pub(crate) async fn report(
        self: Arc<Self>,
        received: Received,
        bytes: usize,
    ) -> Result<(), Unavailable> {
        let share = self.take_room(REPORTS, bytes)?;
        let entered = tokio::spawn(async move {
            let _share = share;
            self.enter_report(received).await
        });
        entered.await.unwrap_or(Err(Unavailable::Store))
    }

    async fn enter_report(&self, received: Received) -> Result<(), Unavailable> {
        let AttributedReport { batch_id, catalog_hash, advisory, dropped, events, drift } =
            received.report;
        let events: Vec<_> = events.into_iter().map(|it| (owner_of(&it.event), it)).collect();
        let mut callers: Vec<_> = events.iter().map(|(owner, _)| owner.key.clone()).collect();
        let unreadable = received.unreadable.count;
        let has_own = callers.is_empty() || dropped > 0 || unreadable > 0 || !drift.is_empty();
        if has_own {
            callers.push(Owner::TOOLGATE.to_owned());
        }
        let receipt = printable(&batch_id, 128);
        let catalog_hash = printable(&catalog_hash, 128);
        let needs = Needs {
            callers,
            receipt: Some(receipt.clone()),
            reach: Reach::Readable,
            ..Needs::default()
        };
        let rules = self.rules();
        let enter = move |transaction: &mut Transaction| {
            if has_own && !transaction.has(Owner::TOOLGATE) {
                return Err(Unavailable::Unreadable);
            }
            if !transaction.accept_receipt(&receipt) {
                return Ok(None);
            }
            let regime = Regime { rules: &rules, catalog_hash: &catalog_hash, advisory };
            let mut homeless = 0;
            for (owner, event) in &events {
                if transaction.has(&owner.key) {
                    record_event(transaction, regime, owner, event);
                } else {
                    homeless += 1;
                }
            }
            for change in &drift {
                record_drift(transaction, regime, change);
            }
            record_loss(transaction, regime, dropped, None);
            record_loss(transaction, regime, unreadable, Some("unreadable"));
            Ok(Some(homeless))
        };
        let Some(homeless) = self.writer.run(needs, enter).await?? else { return Ok(()) };
        if homeless > 0 {
            self.enter_homeless(homeless).await;
        }
        self.metrics.events_lost.inc_by(dropped.saturating_add(unreadable));
        if dropped > 0 {
            tracing::warn!(
                dropped,
                "a filter dropped audit events, as its queue was full or they were rejected"
            );
        }
        received.unreadable.log();
        Ok(())
    }

    /// For events whose caller's row is unreadable, and which so have no chain to go in.
    async fn enter_homeless(&self, count: u64) {
        self.metrics.events_lost.inc_by(count);
        tracing::warn!(count, "audit events are lost, as their caller's session is unreadable");
        let rules = self.rules();
        let enter = move |transaction: &mut Transaction| {
            record_loss(transaction, Regime::of(&rules), count, Some("unreadable_session"));
        };
        // The rest of the report is stored, so it must not be sent again.
        let _ = self.writer.run(Needs::caller(Owner::TOOLGATE), enter).await;
    }
}

fn owner_of(event: &Event) -> Owner {
    match &event.caller {
        Some(caller) => Owner::new(caller, event.session.as_deref()),
        None => Owner::toolgate(),
    }
}

fn record_loss(
    transaction: &mut Transaction,
    regime: Regime<'_>,
    count: u64,
    reason: Option<&str>,
) {
    if count == 0 {
        return;
    }
    let detail = Detail { count: Some(count), reason, ..Detail::default() };
    let entry = Entry { entry_type: EntryType::EventsLost, detail, ..Entry::default() };
    transaction.record(&Owner::toolgate(), regime, entry, &[]);
}

fn record_event(
    transaction: &mut Transaction,
    regime: Regime<'_>,
    owner: &Owner,
    AttributedEvent { event, credentials, cause, detected }: &AttributedEvent,
) {
    let held = regime.rules.catalog(regime.catalog_hash);
    let tool =
        held.zip(event.tool.as_ref()).and_then(|(held, name)| held.resource(name, &event.server));
    let entry_type = match (event.stage, &event.tool) {
        (Stage::Request, Some(_)) => EntryType::ToolCall,
        (Stage::Request, None) => EntryType::Request,
        (Stage::Response, _) => EntryType::Response,
    };
    let decision = match (&event.finding, event.stage) {
        (Finding::Refused { .. }, _) if regime.advisory => Decision::AdvisoryDeny,
        (Finding::Refused { .. }, _) => Decision::Deny,
        (Finding::Redacted { .. }, Stage::Response) => Decision::Redact,
        (_, Stage::Response) if detected.iter().any(|it| it.action == Action::Mask) => {
            Decision::Redact
        }
        _ => Decision::Allow,
    };
    let detections = Detections::of(detected);
    let mut detail = detections.describe(describe_call(tool, Some(&event.finding)));
    detail.error_code = cause.map(Cause::as_str).or(detail.error_code);
    if !detected.is_empty() {
        // The finding only repeats the hits, for a service that does not know them.
        (detail.error_code, detail.logged) = (None, None);
    }
    let observed_at = Timestamp::from_microsecond(event.unix_micros).ok().map(timestamp);
    let label = tool.map(|tool| tool.sensitivity_level.as_str());
    let entry = Entry {
        entry_type,
        call_id: Some(&event.call_id),
        tool_name: event.tool.as_deref(),
        server: Some(&event.server),
        decision,
        data_class: label,
        detail: Detail {
            observed_at: observed_at.as_deref(),
            ..with_credentials(detail, credentials)
        },
        ..Entry::default()
    };
    // Such a call went ahead without a check, so this is the first that is heard of its label.
    let went_ahead = entry_type == EntryType::ToolCall && decision != Decision::Deny;
    let detected_labels = detected.iter().filter_map(|hit| hit.label.as_deref());
    let gains = label.filter(|_| went_ahead).into_iter().chain(detected_labels).map(Gain::of);
    transaction.record(owner, regime, entry, &Vec::from_iter(gains));
}

fn record_drift(transaction: &mut Transaction, regime: Regime<'_>, change: &DriftChange) {
    let DriftChange { server, tool, .. } = change;
    let now = transaction.now();
    // An advisory proxy changes nothing, for other proxies either.
    if !regime.advisory {
        match transaction.controls_mut().drift.note(change, now) {
            DriftEffect::Blocked | DriftEffect::Lifted => {}
            DriftEffect::Unchanged => return,
            DriftEffect::Doubted => {
                return tracing::warn!(
                    server,
                    tool,
                    "a tool stays blocked, as its all-clear may be older than the block; list the \
                     tools again in 10 seconds, and check the clocks"
                );
            }
        }
    }
    let member = change.member.as_deref();
    match member {
        Some(_) => {
            tracing::warn!(server, tool, member, "a tool differs from its approved definition")
        }
        None => tracing::info!(server, tool, "a tool has its approved definition again"),
    }
    let observed_at = timestamp(observed_at(change, now));
    let entry = Entry {
        entry_type: member.map_or(EntryType::DriftCleared, |_| EntryType::DriftDetected),
        tool_name: Some(tool),
        server: Some(server),
        detail: Detail {
            error_code: member.map(|_| ErrorCode::CatalogDrift.as_str()),
            member,
            observed_at: Some(&observed_at),
            ..Detail::default()
        },
        ..Entry::default()
    };
    transaction.record(&Owner::toolgate(), regime, entry, &[]);
}
