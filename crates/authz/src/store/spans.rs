//! Finds the positions that a stretch of time can have.
//!
//! Time and position rise together, but for replicas' clocks and for a clock that was set wrong.
//! So the earliest and the latest time are noted for each span of positions, once it is complete.
//! That costs a call nothing, and an entry no space.

use std::ops::{Range, RangeInclusive};

use anyhow::Result;

use super::Store;
use super::sql::{insert, query, row};

const SPAN: i64 = 1024;
const SPANS_AT_ONCE: i64 = 64;

row! {
    struct Span { number: i64, earliest: i64, latest: i64 }
}

impl Store {
    /// Notes some of the spans that have become complete. Returns false if there were none.
    pub fn note_spans(&mut self) -> Result<bool> {
        let sql = "SELECT min(position) AS first FROM toolgate_audit_entries WHERE position >= $1";
        let unnoted = self.first_unnoted_position()?;
        let Some(first) = self.database.value::<Option<i64>>("first", query!(sql, unnoted))? else {
            return Ok(false);
        };
        if first / SPAN >= self.newest_position()? / SPAN {
            return Ok(false);
        }
        let end = (self.settled_position()? / SPAN).min(first / SPAN + SPANS_AT_ONCE) * SPAN;
        // Read first, since SQLite would keep calls from writing for all of one statement.
        let sql = "SELECT position / $3 AS number,
                min(entered_at) AS earliest, max(entered_at) AS latest
            FROM toolgate_audit_entries WHERE position >= $1 AND position < $2 GROUP BY 1 ORDER BY 1";
        let spans: Vec<Span> = self.database.rows(query!(sql, first, end, SPAN))?;
        let rows = spans.into_iter().map(|Span { number, earliest, latest }| {
            [("number", number.into()), ("earliest", earliest.into()), ("latest", latest.into())]
        });
        self.database.run(insert("toolgate_spans", rows, "ON CONFLICT DO NOTHING").as_slice())?;
        Ok(true)
    }

    /// In ascending order. No entry of these times is anywhere else.
    pub(super) fn positions_of(&mut self, times: &Range<i64>) -> Result<Vec<RangeInclusive<i64>>> {
        let unnoted = self.first_unnoted_position()?;
        let sql = "SELECT number FROM toolgate_spans WHERE latest >= $1 AND earliest < $2";
        let mut numbers: Vec<i64> =
            self.database.column("number", query!(sql, times.start, times.end))?;
        numbers.retain(|number| number * SPAN < unnoted);
        numbers.sort_unstable();
        let runs = numbers.chunk_by(|one, next| one + 1 == *next);
        let runs = runs.filter_map(|run| Some(run.first()? * SPAN..=(run.last()? + 1) * SPAN - 1));
        Ok(runs.chain([unnoted..=i64::MAX]).collect())
    }

    pub(super) fn forget_empty_spans(&mut self) -> Result<()> {
        let sql = "DELETE FROM toolgate_spans
            WHERE number < (SELECT min(position) FROM toolgate_audit_entries) / $1";
        self.database.run(&[query!(sql, SPAN)])?;
        Ok(())
    }

    fn first_unnoted_position(&mut self) -> Result<i64> {
        let sql = "SELECT coalesce(max(number) + 1, 0) AS next FROM toolgate_spans";
        Ok(self.database.value::<i64>("next", query!(sql))? * SPAN)
    }
}
