//! What is read and changed outside the writer's transactions. Times are microseconds since 1970.

use anyhow::{Context, Result};

use super::Store;
use super::sql::{Param, Row};

pub(crate) struct SessionFilter<'a> {
    /// Empty for every caller.
    pub caller: &'a str,
    pub closed_too: bool,
    pub before_number: i64,
    pub limit: i64,
}

pub(crate) struct StoredSession {
    pub number: i64,
    pub id: String,
    pub caller: String,
    pub started_at: i64,
    pub closed_at: Option<i64>,
    /// `None` once the caller has expired.
    pub caller_state: Option<String>,
}

pub(crate) struct ClosedSession {
    pub number: i64,
    pub seal: Option<String>,
}

/// The entries on one side of a position, nearest first.
#[derive(Clone, Copy)]
pub(crate) enum Page {
    After(i64),
    Before(i64),
}

pub(crate) struct StoredEntry {
    pub position: i64,
    pub text: String,
}

impl Store {
    pub(super) fn schema_version(&mut self) -> Result<i64> {
        let rows = self.0.query("SELECT schema_version FROM toolgate_meta", &[])?;
        rows.first().context("the store has no schema version")?.int(0)
    }

    /// Returns the stored key, which is `candidate` only if there was none.
    pub fn signing_key_or(&mut self, candidate: &str) -> Result<String> {
        let sql = "INSERT INTO toolgate_keys VALUES ('signing', $1) ON CONFLICT DO NOTHING";
        self.0.query(sql, &[Param::Text(candidate)])?;
        let sql = "SELECT pem FROM toolgate_keys WHERE name = 'signing'";
        self.texts(sql, &[])?.pop().context("the store lost the signing key")
    }

    pub fn caller_key(&mut self, session_id: &str) -> Result<Option<String>> {
        let sql = "SELECT caller_key FROM toolgate_sessions WHERE id = $1";
        Ok(self.texts(sql, &[Param::Text(session_id)])?.pop())
    }

    pub fn callers_last_seen_before(&mut self, cutoff: i64, limit: i64) -> Result<Vec<String>> {
        let sql = "SELECT key FROM toolgate_callers WHERE last_seen < $1 LIMIT $2";
        self.texts(sql, &[Param::Int(cutoff), Param::Int(limit)])
    }

    /// Newest first.
    pub fn sessions(&mut self, filter: &SessionFilter<'_>) -> Result<Vec<StoredSession>> {
        let sql = "SELECT number, id, caller, started_at, closed_at, state
            FROM toolgate_sessions LEFT JOIN toolgate_callers ON key = caller_key
            WHERE ($1 = '' OR caller = $1) AND ($2 = 1 OR closed_at IS NULL) AND number < $3
            ORDER BY number DESC LIMIT $4";
        let params = [
            Param::Text(filter.caller),
            Param::Int(filter.closed_too.into()),
            Param::Int(filter.before_number),
            Param::Int(filter.limit),
        ];
        let session = |mut row: Row| {
            Ok(StoredSession {
                number: row.int(0)?,
                id: row.text(1)?,
                caller: row.text(2)?,
                started_at: row.int(3)?,
                closed_at: row.optional_int(4),
                caller_state: row.optional_text(5),
            })
        };
        self.0.query(sql, &params)?.into_iter().map(session).collect()
    }

    pub fn closed_session(&mut self, id: &str) -> Result<Option<ClosedSession>> {
        let sql =
            "SELECT number, seal FROM toolgate_sessions WHERE id = $1 AND closed_at IS NOT NULL";
        let Some(mut row) = self.0.query(sql, &[Param::Text(id)])?.pop() else { return Ok(None) };
        Ok(Some(ClosedSession { number: row.int(0)?, seal: row.optional_text(1) }))
    }

    /// The ids of closed sessions that have no seal yet, oldest first.
    pub fn unsealed_sessions(&mut self, limit: i64) -> Result<Vec<String>> {
        let sql = "SELECT id FROM toolgate_sessions WHERE closed_at IS NOT NULL AND seal IS NULL
            ORDER BY closed_at LIMIT $1";
        self.texts(sql, &[Param::Int(limit)])
    }

    /// Returns the stored seal, which is `candidate` only if there was none; `None` if the session
    /// is gone.
    pub fn seal_or(&mut self, session_id: &str, candidate: &str) -> Result<Option<String>> {
        let sql =
            "UPDATE toolgate_sessions SET seal = coalesce(seal, $2) WHERE id = $1 RETURNING seal";
        Ok(self.texts(sql, &[Param::Text(session_id), Param::Text(candidate)])?.pop())
    }

    pub fn sealed_sessions_closed_before(
        &mut self,
        cutoff: i64,
        limit: i64,
    ) -> Result<Vec<String>> {
        let sql =
            "SELECT id FROM toolgate_sessions WHERE closed_at < $1 AND seal IS NOT NULL LIMIT $2";
        self.texts(sql, &[Param::Int(cutoff), Param::Int(limit)])
    }

    /// With its entries. Returns false if another replica was first.
    pub fn delete_session(&mut self, id: &str) -> Result<bool> {
        let id = [Param::Text(id)];
        self.0.query("DELETE FROM toolgate_entries WHERE session_id = $1", &id)?;
        let deleted =
            self.0.query("DELETE FROM toolgate_sessions WHERE id = $1 RETURNING id", &id)?;
        Ok(!deleted.is_empty())
    }

    /// Oldest first.
    pub fn session_entries(&mut self, session_id: &str) -> Result<Vec<String>> {
        let sql = "SELECT entry FROM toolgate_entries WHERE session_id = $1 ORDER BY position";
        self.texts(sql, &[Param::Text(session_id)])
    }

    /// Of one session, or of all.
    pub fn entries(
        &mut self,
        session_id: Option<&str>,
        page: Page,
        limit: i64,
    ) -> Result<Vec<StoredEntry>> {
        let in_session = if session_id.is_some() { "session_id = $3" } else { "$3 = ''" };
        let beyond = match page {
            Page::After(_) => "position > $1 ORDER BY position ASC",
            Page::Before(_) => "position < $1 ORDER BY position DESC",
        };
        let sql = format!(
            "SELECT position, entry FROM toolgate_entries WHERE {in_session} AND {beyond} LIMIT $2"
        );
        let (Page::After(position) | Page::Before(position)) = page;
        let params =
            [Param::Int(position), Param::Int(limit), Param::Text(session_id.unwrap_or_default())];
        let entry = |mut row: Row| Ok(StoredEntry { position: row.int(0)?, text: row.text(1)? });
        self.0.query(&sql, &params)?.into_iter().map(entry).collect()
    }

    pub fn delete_receipts_before(&mut self, cutoff: i64) -> Result<()> {
        let sql = "DELETE FROM toolgate_receipts WHERE received_at < $1";
        self.0.query(sql, &[Param::Int(cutoff)]).map(drop)
    }

    fn texts(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<String>> {
        self.0.query(sql, params)?.iter_mut().map(|row| row.text(0)).collect()
    }
}
