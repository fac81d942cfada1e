//! What the service has yet to hear, and the batches in which it is told.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use prost::Message;
use toolgate_json::printable;
use toolgate_wire::proto::ReportResponse;
use toolgate_wire::{AttributedEvent, AttributedReport, DriftChange};

use super::queue::Queue;
use crate::host::Host;

const BATCH_EVENTS: usize = 256;

/// The gRPC statuses that blame the report itself: INVALID_ARGUMENT, FAILED_PRECONDITION and
/// OUT_OF_RANGE. Sending it again would not help.
const REJECTIONS: [u32; 3] = [3, 9, 11];
const UNIMPLEMENTED: u32 = 12;
const RETRY_MICROS: i64 = 500_000;
/// Another authorizer takes no reports, but ours may replace it.
const UNIMPLEMENTED_RETRY_MICROS: i64 = 60_000_000;

#[derive(Default)]
pub(crate) struct Outbox {
    catalog_hash: String,
    advisory: bool,
    events: Queue,
    dropped: u64,
    /// The latest change of each tool; never dropped for room, as the catalog bounds them.
    drift: BTreeMap<String, DriftChange>,
    /// The first is sent again, unchanged, until the service has stored or rejected it.
    batches: VecDeque<AttributedReport>,
    pub in_flight: bool,
    /// A clock that steps back leaves this, and so cannot prolong it.
    pause: Range<i64>,
    /// The gRPC status of the latest batch, if that is to be sent again.
    failure: Option<u32>,
}

/// What became of a batch.
pub(crate) enum Delivery {
    /// The service now holds these changes.
    Stored(Vec<DriftChange>),
    /// It was one event, which the service will not take.
    EventLost,
    Other,
}

impl Outbox {
    pub fn new(catalog_hash: &str, advisory: bool) -> Self {
        Self { catalog_hash: catalog_hash.to_owned(), advisory, ..Self::default() }
    }

    /// Tells whether nothing was lost that the service wants. The next batch tells it of any loss.
    pub fn push(&mut self, event: AttributedEvent) -> bool {
        let had_room = self.events.push(event);
        if !had_room {
            self.dropped += 1;
        }
        had_room || self.failure == Some(UNIMPLEMENTED)
    }

    pub fn push_drift(&mut self, change: DriftChange) {
        self.drift.insert(change.tool.clone(), change);
    }

    /// Whether the next batch should not wait for the next tick.
    pub fn is_behind(&self) -> bool {
        self.failure.is_none() && (!self.batches.is_empty() || self.events.len() >= BATCH_EVENTS)
    }

    /// Whether a service that takes reports has yet to store something.
    pub fn has_backlog(&self) -> bool {
        !self.is_idle() && self.failure != Some(UNIMPLEMENTED)
    }

    fn is_idle(&self) -> bool {
        let has_news = self.events.len() > 0 || !self.drift.is_empty() || self.dropped > 0;
        self.batches.is_empty() && !has_news
    }

    pub fn next_batch(
        &mut self,
        host: &dyn Host,
        new_id: impl FnOnce() -> String,
    ) -> Option<&AttributedReport> {
        if self.is_idle() || self.in_flight || self.pause.contains(&host.unix_micros()) {
            return None;
        }
        if self.batches.is_empty() {
            self.batches.push_back(AttributedReport {
                batch_id: new_id(),
                catalog_hash: self.catalog_hash.clone(),
                advisory: self.advisory,
                dropped: std::mem::take(&mut self.dropped),
                events: self.events.take(BATCH_EVENTS),
                drift: std::mem::take(&mut self.drift).into_values().collect(),
            });
        }
        self.in_flight = true;
        self.batches.front()
    }

    /// Takes the reply's bytes, or the gRPC status.
    pub fn batch_done(&mut self, outcome: Result<&[u8], u32>, host: &dyn Host) -> Delivery {
        self.in_flight = false;
        let is_stored = outcome
            .is_ok_and(|reply| ReportResponse::decode(reply).is_ok_and(|reply| reply.stored));
        let status = outcome.err().unwrap_or_default();
        if !is_stored && !REJECTIONS.contains(&status) {
            self.retry_later(status, host.unix_micros());
            return Delivery::Other;
        }
        if self.failure.take().is_some() {
            log::info!("toolgate: the service answers reports again");
        }
        match self.batches.pop_front() {
            Some(batch) if is_stored => Delivery::Stored(batch.drift),
            Some(batch) => self.salvage(batch, status),
            None => Delivery::Other,
        }
    }

    fn retry_later(&mut self, status: u32, now: i64) {
        let wait = if status == UNIMPLEMENTED { UNIMPLEMENTED_RETRY_MICROS } else { RETRY_MICROS };
        self.pause = now..now.saturating_add(wait);
        if self.failure.replace(status) == Some(status) {
            return;
        }
        if status == UNIMPLEMENTED {
            log::warn!(
                "toolgate: the authorizer takes no reports, so the filter's own decisions are not audited"
            );
        } else {
            log::warn!(
                "toolgate: the service did not store a report (gRPC status {status}); it will be sent again"
            );
        }
    }

    /// Halves a rejected batch until what the service objects to stands alone, and gives up on that.
    fn salvage(&mut self, mut batch: AttributedReport, status: u32) -> Delivery {
        let items = batch.events.len() + batch.drift.len();
        if items > 0 {
            self.dropped += std::mem::take(&mut batch.dropped);
        }
        if items > 1 {
            let events = batch.events.split_off(batch.events.len() / 2);
            let drift = batch.drift.split_off(batch.drift.len().div_ceil(2));
            let batch_id = format!("{}.2", batch.batch_id);
            self.batches.push_front(AttributedReport { batch_id, events, drift, ..batch.clone() });
            batch.batch_id.push_str(".1");
            self.batches.push_front(batch);
            return Delivery::Other;
        }
        // The log is now the only record of it. A drift block stays in force in this proxy.
        let report = printable(&serde_json::to_string(&batch).unwrap_or_default(), 4000);
        log::warn!(
            "toolgate: the service rejected this report (gRPC status {status}); upgrade the service if it is older than the filter: {report}"
        );
        if batch.events.is_empty() {
            return Delivery::Other;
        }
        self.dropped += 1;
        Delivery::EventLost
    }
}

#[cfg(test)]
mod tests;
