//! Prints entries, one on each line.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use serde_json::Value;
use toolgate_admin::FoundEntry;

use crate::table::cell;
use crate::text::escape_invisible;

/// The entries to ask for at once.
pub const PAGE: u16 = 2000;

/// A heading, a usual width, and a place in the entry, which has no type because it is hashed.
const COLUMNS: [(&str, usize, &str); 8] = [
    ("TIME", 32, "/timestamp_utc"),
    ("TYPE", 17, "/entry_type"),
    ("DECISION", 8, "/policy_decision"),
    ("CALLER", 32, "/detail/caller"),
    ("TOOL", 20, "/tool_name"),
    ("ERROR", 19, "/detail/error_code"),
    ("CALL", 36, "/call_id"),
    ("POLICY", 0, "/policy_rule_matched"),
];

pub struct Lines {
    json: bool,
    is_empty: bool,
}

impl Lines {
    pub fn new(json: bool) -> Self {
        Self { json, is_empty: true }
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Returns false if the reader has gone, as `head` does.
    pub fn print(&mut self, entries: &[FoundEntry]) -> Result<bool> {
        let mut text = String::new();
        for FoundEntry { entry, .. } in entries {
            if std::mem::take(&mut self.is_empty) && !self.json {
                text += &row(|heading, _| heading.to_owned());
            }
            let entry: Value = serde_json::from_str(entry.get())?;
            if self.json {
                text.extend([&escape_invisible(&entry.to_string()), "\n"]);
            } else {
                text += &row(|_, pointer| field(&entry, pointer));
            }
        }
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            written => written.map(|()| true).context("cannot write to standard output"),
        }
    }
}

fn row(cell: impl Fn(&str, &str) -> String) -> String {
    let cells =
        COLUMNS.map(|(heading, width, pointer)| format!("{:width$}", cell(heading, pointer)));
    cells.join("  ") + "\n"
}

fn field(entry: &Value, pointer: &str) -> String {
    match entry.pointer(pointer) {
        None | Some(Value::Null) => cell(""),
        Some(Value::String(text)) => cell(text),
        Some(other) => cell(other),
    }
}
