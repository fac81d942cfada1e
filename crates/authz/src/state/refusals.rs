//! A caller's refusals in the current minute. Past the rate they are only counted, so that a flood
//! cannot fill the store. The counts are committed like any entry, and so survive a crash.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const MINUTE_MICROS: i64 = 60_000_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Refusals {
    pub since: i64,
    entered: u32,
    /// By error code.
    pub counted: BTreeMap<String, u64>,
}

impl Refusals {
    pub fn starting(since: i64) -> Self {
        Self { since, entered: 0, counted: BTreeMap::new() }
    }

    /// Returns whether this one gets an entry of its own.
    pub fn add(&mut self, code: &str, per_minute: u32) -> bool {
        let has_room = self.entered < per_minute;
        if has_room {
            self.entered += 1;
        } else {
            *self.counted.entry(code.to_owned()).or_default() += 1;
        }
        has_room
    }

    /// A clock that was set back must not prolong the minute.
    pub fn is_over(&self, now: i64) -> bool {
        now.abs_diff(self.since) >= MINUTE_MICROS.unsigned_abs()
    }

    pub fn counts_due_at(&self) -> Option<i64> {
        (!self.counted.is_empty()).then(|| self.since.saturating_add(MINUTE_MICROS))
    }
}
