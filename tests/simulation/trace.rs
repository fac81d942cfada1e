//! What happened in a run: lines for a reader, and a count of each kind of event.
//!
//! Ids that a proxy made up stay out of the lines, since they differ from run to run.

use std::collections::BTreeMap;
use std::fmt::Display;

#[derive(Default)]
pub struct Trace {
    lines: Vec<String>,
    pub tally: Tally,
}

impl Trace {
    pub fn note(&mut self, kind: &'static str, what: impl Display) {
        self.lines.push(format!("{:>5}  {kind:<24} {what}", self.lines.len() + 1));
        *self.tally.0.entry(kind).or_default() += 1;
    }

    pub fn last_lines(&self, count: usize) -> String {
        self.lines[self.lines.len().saturating_sub(count)..].join("\n")
    }
}

#[derive(Debug, Default)]
pub struct Tally(BTreeMap<&'static str, usize>);

impl Tally {
    pub fn add(&mut self, other: &Self) {
        for (kind, count) in &other.0 {
            *self.0.entry(kind).or_default() += count;
        }
    }

    pub fn count(&self, kind: &str) -> usize {
        self.0.get(kind).copied().unwrap_or_default()
    }

    pub fn assert_saw(&self, kinds: &[&str]) {
        for kind in kinds {
            assert!(self.count(kind) > 0, "no run had `{kind}`; they had {self:#?}");
        }
    }
}
