//! Counts of decisions over time, so that a chart or a total reads no entries.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::Result;
use toolgate_admin::Tally;

use super::sql::{Param, insert, query, row, typed};
use super::text::hash;
use super::{Store, mentions, seen_callers};

/// No caller has this key.
const LOCK: &str = "tallies";
const ADD: &str = "ON CONFLICT (subject, starts_at) DO UPDATE SET
    allowed = toolgate_tallies.allowed + excluded.allowed,
    denied = toolgate_tallies.denied + excluded.denied,
    advisory_denied = toolgate_tallies.advisory_denied + excluded.advisory_denied,
    redacted = toolgate_tallies.redacted + excluded.redacted";

/// Whose decisions are counted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    All,
    Caller(String),
    Tool(String),
    Policy(String),
    /// The calls that this shadow rule would have stopped.
    Shadow(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Interval {
    Minute,
    /// Every time zone's day begins with one.
    QuarterHour,
    Day,
}

/// What a run of entries adds.
#[derive(Default)]
pub(crate) struct NewTallies {
    /// By the start of the subject's shortest interval.
    tallies: HashMap<(Subject, i64), Tally>,
    /// The time of each one's latest entry.
    pub callers: HashMap<String, i64>,
    /// Their keys, and their entries' positions.
    pub mentions: Vec<(i64, i64)>,
}

row! {
    struct Tallied { position: i64 }
}

row! {
    struct Counts { key: i64, allowed: i64, denied: i64, advisory_denied: i64, redacted: i64 }
}

impl Subject {
    pub fn shortest_interval(&self) -> Interval {
        self.intervals().first().copied().unwrap_or(Interval::Day)
    }

    /// A row for each caller's every minute could take as much space as the entries.
    fn intervals(&self) -> &'static [Interval] {
        match self {
            Self::All => &[Interval::Minute, Interval::QuarterHour, Interval::Day],
            _ => &[Interval::QuarterHour, Interval::Day],
        }
    }

    fn id(&self, interval: Interval) -> i64 {
        let (kind, name) = match self {
            Self::All => ("all", ""),
            Self::Caller(name) => ("caller", name.as_str()),
            Self::Tool(name) => ("tool", name.as_str()),
            Self::Policy(name) => ("policy", name.as_str()),
            Self::Shadow(name) => ("shadow", name.as_str()),
        };
        hash(&format!("{kind} {} {name}", interval.minutes()))
    }
}

impl Interval {
    pub fn minutes(self) -> i64 {
        match self {
            Self::Minute => 1,
            Self::QuarterHour => 15,
            Self::Day => 24 * 60,
        }
    }

    pub fn start_of(self, time: i64) -> i64 {
        time - time.rem_euclid(self.micros())
    }

    /// The first start that is not before `time`.
    pub fn next_start(self, time: i64) -> i64 {
        self.start_of(time + self.micros() - 1)
    }

    fn micros(self) -> i64 {
        self.minutes() * 60_000_000
    }
}

impl NewTallies {
    pub fn add(&mut self, subject: Subject, time: i64, tally: Tally) {
        let start = subject.shortest_interval().start_of(time);
        *self.tallies.entry((subject, start)).or_default() += tally;
    }

    pub fn rows(&self) -> usize {
        self.tallies.len()
    }
}

impl Counts {
    fn keyed(self) -> (i64, Tally) {
        let tally = Tally {
            allow: self.allowed.unsigned_abs(),
            deny: self.denied.unsigned_abs(),
            advisory_deny: self.advisory_denied.unsigned_abs(),
            redact: self.redacted.unsigned_abs(),
        };
        (self.key, tally)
    }
}

impl Store {
    pub fn tallied_position(&mut self) -> Result<i64> {
        self.database.value("position", query!("SELECT position FROM toolgate_tallied"))
    }

    /// Adds the tallies of the entries past `after` and up to `up_to`, unless another replica was
    /// first. So each entry counts once.
    pub fn add_tallies(&mut self, after: i64, up_to: i64, new: &NewTallies) -> Result<()> {
        let mut sums: BTreeMap<(i64, i64), Tally> = BTreeMap::new();
        for ((subject, start), tally) in &new.tallies {
            for interval in subject.intervals() {
                let key = (subject.id(*interval), interval.start_of(*start));
                *sums.entry(key).or_default() += *tally;
            }
        }
        let rows = sums.into_iter().map(|((subject, starts_at), tally)| {
            [
                ("subject", subject.into()),
                ("starts_at", starts_at.into()),
                ("allowed", tally.allow.cast_signed().into()),
                ("denied", tally.deny.cast_signed().into()),
                ("advisory_denied", tally.advisory_deny.cast_signed().into()),
                ("redacted", tally.redact.cast_signed().into()),
            ]
        });
        let mut writes = vec![query!("UPDATE toolgate_tallied SET position = $1", up_to)];
        writes.extend(insert("toolgate_tallies", rows, ADD));
        writes.extend(seen_callers::note(&new.callers));
        writes.extend(mentions::note(&new.mentions));

        let read = query!("SELECT position FROM toolgate_tallied");
        let mut begun = self.database.begin(&[LOCK], &[read])?;
        let tallied = typed::<Tallied>(begun.answers.pop()).ok().and_then(|mut rows| rows.pop());
        if begun.missed.is_empty() && tallied.is_some_and(|it| it.position == after) {
            self.database.commit(&writes)?;
        } else {
            self.database.roll_back();
        }
        Ok(())
    }

    /// By the intervals' starts, which are within `times`. An empty interval is left out.
    pub fn tallies_over_time(
        &mut self,
        subject: &Subject,
        interval: Interval,
        times: Range<i64>,
    ) -> Result<BTreeMap<i64, Tally>> {
        let sql = "SELECT starts_at AS key, allowed, denied, advisory_denied, redacted
            FROM toolgate_tallies WHERE subject = $1 AND starts_at >= $2 AND starts_at < $3";
        let rows = self.database.rows(query!(sql, subject.id(interval), times.start, times.end))?;
        Ok(rows.into_iter().map(Counts::keyed).collect())
    }

    /// Each subject's decisions from `since` on, which must be the start of a quarter of an hour.
    pub fn totals(&mut self, subjects: &[Subject], since: i64) -> Result<Vec<Tally>> {
        let sql = "SELECT subject AS key,
                CAST(sum(allowed) AS BIGINT) AS allowed, CAST(sum(denied) AS BIGINT) AS denied,
                CAST(sum(advisory_denied) AS BIGINT) AS advisory_denied,
                CAST(sum(redacted) AS BIGINT) AS redacted
            FROM toolgate_tallies WHERE subject = ANY($1) AND starts_at >= $2 AND starts_at < $3
            GROUP BY subject";
        let midnight = Interval::Day.next_start(since);
        let mut totals = vec![Tally::default(); subjects.len()];
        for (interval, start, end) in
            [(Interval::QuarterHour, since, midnight), (Interval::Day, midnight, i64::MAX)]
        {
            let ids = Vec::from_iter(subjects.iter().map(|subject| subject.id(interval)));
            let rows = self.database.rows(query!(sql, Param::Ints(ids.clone()), start, end))?;
            let sums: HashMap<_, _> = rows.into_iter().map(Counts::keyed).collect();
            for (total, id) in totals.iter_mut().zip(ids) {
                *total += sums.get(&id).copied().unwrap_or_default();
            }
        }
        Ok(totals)
    }

    /// Deletes the oldest tallies, if their day ended before `cutoff`. Returns false if it did not.
    pub fn prune_tallies(&mut self, cutoff: i64) -> Result<bool> {
        let sql = "SELECT min(starts_at) AS oldest FROM toolgate_tallies";
        let oldest: Option<i64> = self.database.value("oldest", query!(sql))?;
        let Some(oldest) = oldest.filter(|it| *it < Interval::Day.start_of(cutoff)) else {
            return Ok(false);
        };
        self.database
            .run(&[query!("DELETE FROM toolgate_tallies WHERE starts_at = $1", oldest)])?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::store::Location;

    const HOUR: i64 = 3_600_000_000;

    #[test]
    fn entries_count_once_from_any_quarter_hour_until_their_day_is_pruned() {
        let directory = TempDir::new().unwrap();
        let location = Location::Sqlite { path: directory.path().join("state.db"), fsync: false };
        let mut store = location.set_up().unwrap();
        let subjects = [Subject::Tool("a".into()), Subject::Caller("a".into())];
        let mut new = NewTallies::default();
        for hour in 0..72 {
            new.add(subjects[0].clone(), hour * HOUR + 1, Tally { deny: 1, ..Tally::default() });
        }
        for _replica in 0..2 {
            store.add_tallies(0, 72, &new).unwrap();
        }
        let denied = |store: &mut Store, since| {
            Vec::from_iter(store.totals(&subjects, since).unwrap().iter().map(|it| it.deny))
        };
        for hour in 0..72 {
            assert_eq!(denied(&mut store, hour * HOUR), [72 - hour.unsigned_abs(), 0]);
        }
        while store.prune_tallies(47 * HOUR).unwrap() {}
        assert_eq!(denied(&mut store, 0), [48, 0]);
    }
}
