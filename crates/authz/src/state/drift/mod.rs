//! Drift blocks: tools whose server lists them otherwise than the catalog approved.
//!
//! A proxy drops its own block once the service has acknowledged the report. So a block always
//! takes effect, whatever its time. Only an all-clear is tested for being late, in `order`.

mod order;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_catalog::OnDrift;
use toolgate_policy::{HeldCatalog, Rules};
use toolgate_wire::DriftChange;

use order::{Order, Sighting};

/// By tool name.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Drift(BTreeMap<String, Vec<DriftRecord>>);

/// The block on one approved definition.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DriftRecord {
    pub server: String,
    pub tool_name: String,
    definition_hash: String,
    /// `None` is no block. Release 0.1.0 leaves such a record after an all-clear.
    member: Option<String>,
    /// The latest of the block's reports. Release 0.1.0 orders changes by this alone.
    observed_at: Timestamp,
    /// Release 0.1.0 neither reads nor writes it.
    order: Option<Order>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DriftEffect {
    Blocked,
    Lifted,
    /// An all-clear that may be older than the block, which therefore stays.
    Doubted,
    Unchanged,
}

impl Drift {
    pub fn blocks(&self) -> impl Iterator<Item = &DriftRecord> {
        self.0.values().flatten().filter(|record| record.member.is_some())
    }

    pub fn is_blocked(&self, server: &str, tool: &str, definition_hash: &str) -> bool {
        let mut records = self.0.get(tool).into_iter().flatten();
        records.any(|record| record.member.is_some() && record.is_for(server, definition_hash))
    }

    /// Takes in a change that arrives `now`.
    pub fn note(&mut self, change: &DriftChange, now: Timestamp) -> DriftEffect {
        let sighting = Sighting { observed: change.unix_micros, arrived: now.as_microsecond() };
        let block = self.take_block(change);
        if change.member.is_some() {
            let mut observed_at = observed_at(change, now);
            if let Some(block) = &block {
                observed_at = observed_at.max(block.observed_at);
            }
            let earlier = block.map(|block| block.order());
            let effect =
                if earlier.is_some() { DriftEffect::Unchanged } else { DriftEffect::Blocked };
            self.put(DriftRecord {
                server: change.server.clone(),
                tool_name: change.tool.clone(),
                definition_hash: change.definition_hash.clone(),
                member: change.member.clone(),
                observed_at,
                order: Some(Order::after_block(sighting, earlier)),
            });
            return effect;
        }
        let Some(block) = block else { return DriftEffect::Unchanged };
        let mut order = block.order();
        if order.is_later(sighting) {
            return DriftEffect::Lifted;
        }
        order.doubt(sighting);
        self.put(DriftRecord { order: Some(order), ..block });
        DriftEffect::Doubted
    }

    fn take_block(&mut self, change: &DriftChange) -> Option<DriftRecord> {
        let records = self.0.get_mut(&change.tool)?;
        let place =
            records.iter().position(|r| r.is_for(&change.server, &change.definition_hash))?;
        let record = records.remove(place);
        if records.is_empty() {
            self.0.remove(&change.tool);
        }
        record.member.is_some().then_some(record)
    }

    fn put(&mut self, record: DriftRecord) {
        self.0.entry(record.tool_name.clone()).or_default().push(record);
    }
}

/// The time to show for a change: the proxy's, unless that is in the future.
pub(crate) fn observed_at(change: &DriftChange, now: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(change.unix_micros).map_or(now, |observed| observed.min(now))
}

impl DriftRecord {
    /// `None` for a record that is no block.
    pub fn listed(&self) -> Option<toolgate_admin::DriftBlock> {
        Some(toolgate_admin::DriftBlock {
            server: self.server.clone(),
            tool_name: self.tool_name.clone(),
            definition_hash: self.definition_hash.clone(),
            member: self.member.clone()?,
            observed_at: self.observed_at,
        })
    }

    /// A block lapses when no catalog approves that definition any more, or only with
    /// `on_drift: log`.
    pub fn applies_under(&self, rules: &Rules) -> bool {
        rules.catalogs().iter().any(|held| self.applies_to(held))
    }

    pub fn applies_to(&self, held: &HeldCatalog) -> bool {
        let tool = held.catalog.tool(&self.tool_name);
        tool.is_some_and(|tool| {
            self.is_for(&tool.server.url, &tool.definition_hash)
                && held.catalog.on_drift(tool) != Some(OnDrift::Log)
        })
    }

    fn is_for(&self, server: &str, definition_hash: &str) -> bool {
        self.server == server && self.definition_hash == definition_hash
    }

    fn order(&self) -> Order {
        let time = self.observed_at.as_microsecond();
        self.order.clone().unwrap_or_else(|| Order::after_block(Sighting::at(time), None))
    }
}
