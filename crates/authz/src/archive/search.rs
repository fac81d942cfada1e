//! Answers a search, and a follower.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use toolgate_admin::{EntryList, EntryQuery, FoundEntry};

use super::{Reader, bounded};
use crate::store::{Direction, EntryFilter, StoredEntry};

const MIN_PAGE: usize = 100;
pub(super) const MAX_PAGE: usize = 1000;

impl Reader<'_> {
    pub fn search(&mut self, query: &EntryQuery) -> Result<EntryList> {
        let limit = usize::try_from(bounded(query.limit))?;
        let end = self.store.settled_position()?;
        let direction =
            if query.after.is_some() { Direction::OldestFirst } else { Direction::NewestFirst };
        let after = query.after.unwrap_or(0);
        let positions = after.saturating_add(1)..=end;
        let page = limit.clamp(MIN_PAGE, MAX_PAGE);
        let mut search = self.store.search(&filter(query), positions, direction, page)?;
        let mut found = Vec::new();
        while found.len() < limit
            && let Some(more) = search.step()?
        {
            self.awaited.check()?;
            found.extend(more);
        }
        found.truncate(limit);
        found.sort_by_key(|entry| entry.position);
        let is_cut_short = direction == Direction::OldestFirst && found.len() == limit;
        let next = found.last().filter(|_| is_cut_short).map_or(end, |last| last.position);
        let entries = found.into_iter().map(as_found).collect::<Result<_>>()?;
        Ok(EntryList { entries, next: next.max(after), end: Some(end) })
    }
}

pub(super) fn filter(query: &EntryQuery) -> EntryFilter<'_> {
    EntryFilter {
        session_id: query.session_id.as_deref(),
        call_id: query.call_id.as_deref(),
        caller: query.caller.as_deref(),
        tool: query.tool.as_deref(),
        decision: query.decision.as_deref(),
        policy: query.policy.as_deref(),
        shadow: query.shadow.as_deref(),
        since: query.since.map(Timestamp::as_microsecond),
        until: query.until.map(Timestamp::as_microsecond),
    }
}

/// A damaged entry must not stop a follower, nor be kept from it.
fn as_found(StoredEntry { position, text }: StoredEntry) -> Result<FoundEntry> {
    let entry = serde_json::from_str::<Box<RawValue>>(&text);
    Ok(FoundEntry { position, entry: entry.or_else(|_| to_raw_value(&json!({"damaged": text})))? })
}
