use toolgate_wire::{Credentials, ErrorCode, Event, Finding, Stage};

use super::*;
use crate::host::MemoryHost;

const INVALID_ARGUMENT: u32 = 3;
const UNAVAILABLE: u32 = 14;

fn event(call_id: usize, caller: Option<&str>) -> AttributedEvent {
    let event = Event {
        call_id: call_id.to_string(),
        unix_micros: 0,
        caller: caller.map(Into::into),
        session: None,
        server: "crm".into(),
        tool: None,
        stage: Stage::Request,
        finding: Finding::Refused { code: ErrorCode::McpInvalidRequest, reason: String::new() },
    };
    AttributedEvent::new(event, Credentials::default())
}

fn drift(tool: &str) -> DriftChange {
    DriftChange {
        server: "crm".into(),
        tool: tool.into(),
        definition_hash: String::new(),
        member: Some("description".into()),
        unix_micros: 0,
    }
}

/// The reports that a service stores, which rejects those that `rejects` says.
fn deliver(
    outbox: &mut Outbox,
    rejects: impl Fn(&AttributedReport) -> bool,
) -> Vec<AttributedReport> {
    let host = MemoryHost::default();
    let receipt = ReportResponse { stored: true }.encode_to_vec();
    let mut stored = Vec::new();
    for number in 0..1000 {
        let Some(batch) = outbox.next_batch(&host, || number.to_string()).cloned() else {
            return stored;
        };
        if rejects(&batch) {
            outbox.batch_done(Err(INVALID_ARGUMENT), &host);
        } else {
            outbox.batch_done(Ok(&receipt), &host);
            stored.push(batch);
        }
    }
    panic!("the outbox never emptied");
}

fn events_of(reports: &[AttributedReport], caller: Option<&str>) -> Vec<usize> {
    let events = reports.iter().flat_map(|report| &report.events).map(|it| &it.event);
    let own = events.filter(|event| event.caller.as_deref() == caller);
    own.map(|event| event.call_id.parse().unwrap()).collect()
}

fn dropped(reports: &[AttributedReport]) -> u64 {
    reports.iter().map(|report| report.dropped).sum()
}

#[test]
fn only_the_rejected_event_is_lost_and_its_loss_is_reported() {
    let mut outbox = Outbox::default();
    (0..300).for_each(|number| assert!(outbox.push(event(number, Some("ada")))));
    outbox.push_drift(drift("lookup"));
    let stored = deliver(&mut outbox, |batch| batch.events.iter().any(|e| e.event.call_id == "7"));

    let expected: Vec<_> = (0..300).filter(|number| *number != 7).collect();
    assert_eq!(events_of(&stored, Some("ada")), expected);
    assert_eq!(dropped(&stored), 1);
    assert_eq!(stored.iter().flat_map(|r| r.drift.clone()).collect::<Vec<_>>(), [drift("lookup")]);
    let ids: std::collections::BTreeSet<_> = stored.iter().map(|r| &r.batch_id).collect();
    assert_eq!(ids.len(), stored.len());
}

#[test]
fn a_service_that_rejects_everything_is_not_asked_for_ever() {
    let mut outbox = Outbox::default();
    (0..20).for_each(|number| assert!(outbox.push(event(number, None))));
    ["a", "b", "c"].into_iter().for_each(|tool| outbox.push_drift(drift(tool)));
    assert_eq!(deliver(&mut outbox, |_| true), []);
}

#[test]
fn a_failed_batch_is_sent_again_unchanged_even_if_the_clock_steps_back() {
    let host = MemoryHost::default();
    let mut outbox = Outbox::default();
    outbox.push(event(0, None));
    host.set_clock(600_000_000);
    let first = outbox.next_batch(&host, || "a".into()).cloned().unwrap();
    outbox.batch_done(Err(UNAVAILABLE), &host);
    outbox.push(event(1, None));
    assert_eq!(outbox.next_batch(&host, || "b".into()), None);
    host.set_clock(0);
    assert_eq!(outbox.next_batch(&host, || "b".into()), Some(&first));
}

#[test]
fn a_flood_crowds_out_only_its_own_events() {
    for flooder in [None, Some("mallory")] {
        let mut outbox = Outbox::default();
        for number in 0..5000 {
            outbox.push(event(number, flooder));
        }
        for number in 0..100 {
            outbox.push(event(number, Some("ada")));
            outbox.push(event(5000 + number, flooder));
        }
        let stored = deliver(&mut outbox, |_| false);
        assert_eq!(events_of(&stored, Some("ada")), Vec::from_iter(0..100));
        assert_eq!(events_of(&stored, flooder), Vec::from_iter(0..3996));
        assert_eq!(dropped(&stored), 5200 - 4096);
    }
}
