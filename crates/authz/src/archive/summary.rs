//! Counts decisions by policy, tool and caller.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use toolgate_admin::{EntryQuery, Summary, Tally};

use super::Reader;
use super::search::{MAX_PAGE, filter};
use crate::store::Direction;

/// Clients choose the names of unknown tools.
const MAX_NAMES: usize = 10_000;
const OTHERS: &str = "(others)";

#[derive(Deserialize)]
struct Decided<'a> {
    entry_type: &'a str,
    policy_decision: &'a str,
    policy_rule_matched: Option<Cow<'a, str>>,
    tool_name: Option<Cow<'a, str>>,
    detail: Detail<'a>,
}

#[derive(Deserialize)]
struct Detail<'a> {
    caller: Cow<'a, str>,
    count: Option<u64>,
}

impl Reader<'_> {
    /// Reads every matching entry.
    pub fn summarize(&mut self, query: &EntryQuery) -> Result<Summary> {
        let positions = 0..=self.store.settled_position()?;
        let mut search =
            self.store.search(&filter(query), positions, Direction::OldestFirst, MAX_PAGE)?;
        let mut summary = Summary::default();
        while let Some(entries) = search.step()? {
            self.awaited.check()?;
            for entry in entries.iter().filter_map(|entry| serde_json::from_str(&entry.text).ok()) {
                add(&mut summary, &entry);
            }
        }
        Ok(summary)
    }
}

fn add(summary: &mut Summary, entry: &Decided<'_>) {
    let column: fn(&mut Tally) -> &mut u64 = match entry.policy_decision {
        "allow" => |tally| &mut tally.allow,
        "deny" => |tally| &mut tally.deny,
        "advisory_deny" => |tally| &mut tally.advisory_deny,
        "redact" => |tally| &mut tally.redact,
        _ => return,
    };
    let count = entry.detail.count.filter(|_| entry.entry_type == "refusals_counted").unwrap_or(1);
    *column(&mut summary.total) += count;
    *column(tally_of(&mut summary.callers, &entry.detail.caller)) += count;
    if let Some(tool) = &entry.tool_name {
        *column(tally_of(&mut summary.tools, tool)) += count;
    }
    for policy in entry.policy_rule_matched.iter().flat_map(|list| list.split(", ")) {
        *column(tally_of(&mut summary.policies, policy)) += count;
    }
}

fn tally_of<'t>(tallies: &'t mut BTreeMap<String, Tally>, name: &str) -> &'t mut Tally {
    let has_place = tallies.len() < MAX_NAMES || tallies.contains_key(name);
    tallies.entry(if has_place { name } else { OTHERS }.to_owned()).or_default()
}
