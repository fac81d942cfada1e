//! Adds new entries to the store's tallies, after the calls that made them have been answered.

use anyhow::Result;

use super::Reader;
use super::decided::Decided;
use super::search::MAX_PAGE;
use crate::state::Owner;
use crate::store::{Direction, EntryFilter, NewTallies, Subject};

const PAGES_AT_ONCE: usize = 20;
/// On SQLite, calls wait while the rows are written.
const ROWS_AT_ONCE: usize = 1000;
/// More than a busy service enters between two turns of upkeep.
const USUAL_LAG: i64 = 50_000;

impl Reader<'_> {
    /// Returns whether there may be more to count.
    pub fn tally_new_entries(&mut self) -> Result<bool> {
        let after = self.store.tallied_position()?;
        if self.store.newest_position()? <= after {
            return Ok(false);
        }
        let end = self.store.settled_position()?;
        let everything = EntryFilter::default();
        let mut search =
            self.store.search(&everything, after + 1..=end, Direction::OldestFirst, MAX_PAGE)?;
        let mut tallies = NewTallies::default();
        for _ in 0..PAGES_AT_ONCE {
            let Some(entries) = search.step()? else { break };
            for stored in &entries {
                if let Some(entry) = Decided::read(stored) {
                    add(&mut tallies, &entry, stored.position);
                }
            }
            if tallies.rows() >= ROWS_AT_ONCE {
                break;
            }
        }
        let up_to = search.next_position().map_or(end, |next| next - 1);
        tallies.callers.remove(&Owner::toolgate().caller);
        self.store.add_tallies(after, up_to, &tallies)?;
        Ok(up_to < end)
    }

    /// As after the upgrade of a large store.
    pub fn tallies_are_behind(&mut self) -> Result<bool> {
        Ok(self.store.newest_position()? - self.store.tallied_position()? > USUAL_LAG)
    }
}

fn add(tallies: &mut NewTallies, entry: &Decided<'_>, position: i64) {
    tallies.mentions.extend(entry.mentions().map(|mention| (mention.key(), position)));
    let Some(tally) = entry.tally() else { return };
    let time = entry.timestamp_utc.as_microsecond();
    let latest = tallies.callers.entry(entry.detail.caller.clone()).or_default();
    *latest = time.max(*latest);
    let subjects = [Subject::All, Subject::Caller(entry.detail.caller.clone())]
        .into_iter()
        .chain(entry.tool_name.clone().map(Subject::Tool))
        .chain(entry.policies().map(|id| Subject::Policy(id.to_owned())))
        .chain(entry.detail.shadow.iter().cloned().map(Subject::Shadow));
    for subject in subjects {
        tallies.add(subject, time, tally);
    }
}
