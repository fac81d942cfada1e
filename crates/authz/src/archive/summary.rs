//! Counts decisions by policy, tool and caller.

use std::collections::BTreeMap;

use anyhow::Result;
use toolgate_admin::{EntryQuery, Summary, Tally};

use super::Reader;
use super::decided::Decided;
use super::search::{MAX_PAGE, filter};
use crate::store::Direction;

/// Clients choose the names of unknown tools.
const MAX_NAMES: usize = 10_000;
const OTHERS: &str = "(others)";

impl Reader<'_> {
    /// Reads every matching entry.
    pub fn summarize(&mut self, query: &EntryQuery) -> Result<Summary> {
        let positions = 0..=self.store.settled_position()?;
        let mut search =
            self.store.search(&filter(query), positions, Direction::OldestFirst, MAX_PAGE)?;
        let mut summary = Summary::default();
        while let Some(entries) = search.step()? {
            self.awaited.check()?;
            for entry in entries.iter().filter_map(Decided::read) {
                add(&mut summary, &entry);
            }
        }
        Ok(summary)
    }
}

fn add(summary: &mut Summary, entry: &Decided<'_>) {
    let Some(tally) = entry.tally() else { return };
    summary.total += tally;
    *tally_of(&mut summary.callers, &entry.detail.caller) += tally;
    if let Some(tool) = &entry.tool_name {
        *tally_of(&mut summary.tools, tool) += tally;
    }
    for policy in entry.policies() {
        *tally_of(&mut summary.policies, policy) += tally;
    }
}

fn tally_of<'t>(tallies: &'t mut BTreeMap<String, Tally>, name: &str) -> &'t mut Tally {
    let has_place = tallies.len() < MAX_NAMES || tallies.contains_key(name);
    tallies.entry(if has_place { name } else { OTHERS }.to_owned()).or_default()
}
