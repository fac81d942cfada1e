//! The bounded queue of what the service has yet to hear.

use std::collections::{BTreeMap, VecDeque};

use prost::Message;
use toolgate_wire::proto::ReportResponse;
use toolgate_wire::{DriftChange, Event, Report};

use crate::host::Host;

const MAX_QUEUED_EVENTS: usize = 4096;
const BATCH_EVENTS: usize = 256;

const UNIMPLEMENTED: u32 = 12;
const RETRY_MICROS: i64 = 500_000;
/// Another authorizer takes no reports, but ours may replace it.
const UNIMPLEMENTED_RETRY_MICROS: i64 = 60_000_000;

#[derive(Default)]
pub(crate) struct Outbox {
    catalog_hash: String,
    advisory: bool,
    events: VecDeque<Event>,
    dropped: u64,
    /// The latest change of each tool; never dropped, as the catalog bounds them.
    drift: BTreeMap<String, DriftChange>,
    /// Sent again, unchanged, until the service has stored it.
    batch: Option<Report>,
    in_flight: bool,
    not_before: i64,
    /// The authorizer does not implement reports, so events have nowhere to go.
    unwanted: bool,
}

impl Outbox {
    pub fn new(catalog_hash: &str, advisory: bool) -> Self {
        Self { catalog_hash: catalog_hash.to_owned(), advisory, ..Self::default() }
    }

    /// Tells whether there was room. The next batch tells the service of any loss.
    pub fn push(&mut self, event: Event) -> bool {
        let has_room = self.events.len() < MAX_QUEUED_EVENTS;
        if has_room {
            self.events.push_back(event);
        } else {
            self.dropped += 1;
        }
        has_room || self.unwanted
    }

    pub fn push_drift(&mut self, change: DriftChange) {
        self.drift.insert(change.tool.clone(), change);
    }

    pub fn has_full_batch(&self) -> bool {
        self.batch.is_none() && self.events.len() >= BATCH_EVENTS
    }

    pub fn next_batch(
        &mut self,
        host: &dyn Host,
        new_id: impl FnOnce() -> String,
    ) -> Option<&Report> {
        let idle = self.batch.is_none() && self.events.is_empty() && self.drift.is_empty();
        if idle || self.in_flight || host.unix_micros() < self.not_before {
            return None;
        }
        self.in_flight = true;
        Some(self.batch.get_or_insert_with(|| Report {
            batch_id: new_id(),
            catalog_hash: self.catalog_hash.clone(),
            advisory: self.advisory,
            dropped: std::mem::take(&mut self.dropped),
            events: self.events.drain(..self.events.len().min(BATCH_EVENTS)).collect(),
            drift: std::mem::take(&mut self.drift).into_values().collect(),
        }))
    }

    /// Returns the drift changes that the service now holds.
    pub fn batch_done(&mut self, outcome: Result<&[u8], u32>, host: &dyn Host) -> Vec<DriftChange> {
        self.in_flight = false;
        let unwanted = outcome == Err(UNIMPLEMENTED);
        if unwanted && !self.unwanted {
            log::warn!(
                "toolgate: the authorizer takes no reports, so the filter's own decisions are not audited"
            );
        }
        self.unwanted = unwanted;
        if outcome.is_ok_and(|reply| ReportResponse::decode(reply).is_ok_and(|reply| reply.stored))
        {
            return self.batch.take().map(|batch| batch.drift).unwrap_or_default();
        }
        self.not_before =
            host.unix_micros() + if unwanted { UNIMPLEMENTED_RETRY_MICROS } else { RETRY_MICROS };
        Vec::new()
    }
}
