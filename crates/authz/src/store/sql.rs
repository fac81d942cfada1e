//! What both databases share: the tables, and a way to run a statement.

use anyhow::{Context, Result};

use super::Transactions;

pub(super) const SCHEMA_VERSION: i64 = 1;

/// Each database has its own way to write the ascending keys `{serial}`, which is never reused,
/// and `{position}`, which is cheap.
pub(super) const SCHEMA: &str = "
    CREATE TABLE toolgate_meta (
        schema_version BIGINT NOT NULL,
        controls_version BIGINT NOT NULL,
        controls TEXT NOT NULL
    );
    INSERT INTO toolgate_meta VALUES (1, 0, '{}');
    CREATE TABLE toolgate_keys (name TEXT PRIMARY KEY, pem TEXT NOT NULL);
    CREATE TABLE toolgate_callers (
        key TEXT PRIMARY KEY,
        last_seen BIGINT NOT NULL,
        state TEXT NOT NULL
    );
    CREATE TABLE toolgate_sessions (
        number {serial},
        id TEXT NOT NULL UNIQUE,
        caller_key TEXT NOT NULL,
        caller TEXT NOT NULL,
        started_at BIGINT NOT NULL,
        closed_at BIGINT,
        seal TEXT
    );
    CREATE INDEX toolgate_sessions_unsealed ON toolgate_sessions (closed_at)
        WHERE closed_at IS NOT NULL AND seal IS NULL;
    CREATE TABLE toolgate_entries (position {position}, session_id TEXT NOT NULL, entry TEXT NOT NULL);
    CREATE INDEX toolgate_entries_session ON toolgate_entries (session_id);
    CREATE TABLE toolgate_receipts (id TEXT PRIMARY KEY, received_at BIGINT NOT NULL);
";

pub(super) const READ_CONTROLS: &str =
    "SELECT controls_version, controls FROM toolgate_meta WHERE controls_version <> $1";
pub(super) const WRITE_CONTROLS: &str =
    "UPDATE toolgate_meta SET controls_version = $1, controls = $2";

pub(super) trait Database: Transactions {
    /// Runs one statement, written so that both databases take it, outside any transaction.
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>>;

    fn tidy(&mut self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Param<'a> {
    Text(&'a str),
    Int(i64),
}

pub(super) struct Row(pub Vec<Cell>);

pub(super) enum Cell {
    Null,
    Text(String),
    Int(i64),
}

impl Row {
    pub fn text(&mut self, column: usize) -> Result<String> {
        self.optional_text(column).context("the store returned no text where one is required")
    }

    pub fn optional_text(&mut self, column: usize) -> Option<String> {
        if let Cell::Text(text) = self.0.get_mut(column)? {
            Some(std::mem::take(text))
        } else {
            None
        }
    }

    pub fn int(&self, column: usize) -> Result<i64> {
        self.optional_int(column).context("the store returned no number where one is required")
    }

    pub fn optional_int(&self, column: usize) -> Option<i64> {
        if let Cell::Int(number) = self.0.get(column)? { Some(*number) } else { None }
    }
}
