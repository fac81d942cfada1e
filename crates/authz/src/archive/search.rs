//! Answers a search, a follower, and a person who browses.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use toolgate_admin::{EntryList, EntryQuery, FoundEntry};

use super::{Reader, bounded};
use crate::store::{Direction, EntryFilter, Mention, StoredEntry};

const MIN_PAGE: usize = 100;
pub(super) const MAX_PAGE: usize = 1000;
/// Filters that each match much, and little together, would otherwise read whole indexes.
const MAX_BROWSING_EFFORT: usize = 10_000;

/// Newest first.
pub(crate) struct Browsed<T> {
    pub found: Vec<T>,
    /// Give it as `before` to read on. `None` at the end.
    pub next: Option<i64>,
}

impl Reader<'_> {
    /// Up to `limit` of what `read` makes of the matches before a position. Its work is bounded, so
    /// it may find fewer although there are more. A caller's entries include operators' actions on it.
    pub fn browse<T>(
        &mut self,
        query: &EntryQuery,
        before: Option<i64>,
        limit: usize,
        read: impl Fn(StoredEntry) -> Option<T>,
    ) -> Result<Browsed<T>> {
        let end = before.map_or_else(|| self.store.settled_position(), |it| Ok(it.max(1) - 1))?;
        let filter =
            EntryFilter { mention: query.caller.as_deref().map(Mention::Agent), ..filter(query) };
        let mut search = self.store.search(&filter, 1..=end, Direction::NewestFirst, MIN_PAGE)?;
        let mut found = Vec::new();
        while search.effort() < MAX_BROWSING_EFFORT {
            self.awaited.check()?;
            let Some(entries) = search.step()? else { break };
            for entry in entries {
                if found.len() == limit {
                    return Ok(Browsed { found, next: Some(entry.position + 1) });
                }
                found.extend(read(entry));
            }
            if found.len() == limit {
                break;
            }
        }
        Ok(Browsed { found, next: search.next_position().map(|position| position + 1) })
    }

    /// The first few matches from a position on, of a filter that has few or is one index.
    pub fn first_entries(
        &mut self,
        filter: &EntryFilter<'_>,
        from: i64,
        limit: usize,
    ) -> Result<Vec<StoredEntry>> {
        let mut search =
            self.store.search(filter, from..=i64::MAX, Direction::OldestFirst, limit)?;
        Ok(search.step()?.unwrap_or_default())
    }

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
        mention: None,
        since: query.since.map(Timestamp::as_microsecond),
        until: query.until.map(Timestamp::as_microsecond),
    }
}

/// A damaged entry must not stop a follower, nor be kept from it.
fn as_found(StoredEntry { position, text }: StoredEntry) -> Result<FoundEntry> {
    let entry = serde_json::from_str::<Box<RawValue>>(&text);
    Ok(FoundEntry { position, entry: entry.or_else(|_| to_raw_value(&json!({"damaged": text})))? })
}
