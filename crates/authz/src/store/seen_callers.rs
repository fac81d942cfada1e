//! Every caller that has entries, so that a person can find one by a part of its id.

use std::collections::HashMap;

use anyhow::Result;

use super::sql::{Statement, insert, query, row};
use super::text::{escaped, hash, unescaped};
use super::{Interval, Store};

row! {
    pub(crate) struct SeenCaller {
        caller: String,
        /// The start of the minute of its latest entry.
        seen_at: i64,
    }
}

pub(super) fn note(callers: &HashMap<String, i64>) -> Option<Statement<'static>> {
    let rows = callers.iter().map(|(caller, time)| {
        [
            ("caller_hash", hash(caller).into()),
            ("caller", escaped(caller).into()),
            ("lowercase", escaped(&caller.to_lowercase()).into()),
            ("seen_at", Interval::Minute.start_of(*time).into()),
        ]
    });
    let if_later = "ON CONFLICT (caller_hash) DO UPDATE SET seen_at = excluded.seen_at
        WHERE excluded.seen_at > toolgate_seen_callers.seen_at";
    insert("toolgate_seen_callers", rows, if_later)
}

impl Store {
    /// Those whose id contains `part`, the latest first.
    pub fn seen_callers(&mut self, part: &str, skip: i64, limit: i64) -> Result<Vec<SeenCaller>> {
        let part = escaped(&part.to_lowercase());
        let literal = part.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        let pattern = format!("%{literal}%");
        let sql = "SELECT caller, seen_at FROM toolgate_seen_callers
            WHERE lowercase LIKE $1 ESCAPE '!'
            ORDER BY seen_at DESC, caller_hash DESC LIMIT $2 OFFSET $3";
        let rows: Vec<SeenCaller> = self.database.rows(query!(sql, pattern, limit, skip))?;
        Ok(rows.into_iter().map(|it| SeenCaller { caller: unescaped(it.caller), ..it }).collect())
    }

    pub fn forget_callers_seen_before(&mut self, cutoff: i64) -> Result<()> {
        let sql = "DELETE FROM toolgate_seen_callers WHERE seen_at < $1";
        self.database.run(&[query!(sql, Interval::Minute.start_of(cutoff))])?;
        Ok(())
    }
}
