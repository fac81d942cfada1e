//! Sessions' rows: listing them, sealing them, and removing them once they count as deleted.

use anyhow::Result;

use super::Store;
use super::sql::{Param, query, row};
use super::text::{ascii_json, hash, unescaped};

const SELECT: &str = "SELECT number, id, caller, caller_key, started_at, closed_at,
        (SELECT state FROM toolgate_callers WHERE key = caller_key) AS caller_state
    FROM toolgate_audit_sessions WHERE deleted_at IS NULL";
const PURGED_SESSIONS: i64 = 100;
const PURGED_ENTRIES: i64 = 500;

pub(crate) struct SessionFilter<'a> {
    pub caller: Option<&'a str>,
    pub closed_too: bool,
    pub open_since: i64,
    pub started_before: i64,
    pub before_number: i64,
    pub limit: i64,
}

row! {
    pub(crate) struct StoredSession {
        number: i64,
        id: String,
        caller: String,
        caller_key: String,
        started_at: i64,
        closed_at: Option<i64>,
        /// `None` once the caller has been forgotten.
        caller_state: Option<String>,
    }
}

row! {
    pub(crate) struct ClosedSession { number: i64, id: String, seal: Option<String> }
}

impl StoredSession {
    fn unescaped(self) -> Self {
        Self { caller: unescaped(self.caller), ..self }
    }
}

impl Store {
    pub fn session(&mut self, id: &str) -> Result<Option<StoredSession>> {
        let session =
            self.database.first(query!(format!("{SELECT} AND id_hash = $1"), hash(id)))?;
        Ok(session.map(StoredSession::unescaped))
    }

    /// Newest first.
    pub fn sessions(&mut self, filter: &SessionFilter<'_>) -> Result<Vec<StoredSession>> {
        let mut sql = format!(
            "{SELECT} AND number < $1 AND started_at < $2 AND coalesce(closed_at, $3) >= $3"
        );
        if let Some(caller) = filter.caller {
            sql += &format!(" AND caller_hash = {}", hash(caller));
        }
        if !filter.closed_too {
            sql += " AND closed_at IS NULL";
        }
        sql += " ORDER BY number DESC LIMIT $4";
        let SessionFilter { before_number, started_before, open_since, limit, .. } = *filter;
        let sessions =
            self.database.rows(query!(sql, before_number, started_before, open_since, limit))?;
        Ok(sessions.into_iter().map(StoredSession::unescaped).collect())
    }

    pub fn open_sessions_of(
        &mut self,
        callers: &[String],
        limit: i64,
    ) -> Result<Vec<StoredSession>> {
        let sql = format!("{SELECT} AND caller_hash = ANY($1) AND closed_at IS NULL LIMIT $2");
        let callers = Param::Ints(callers.iter().map(|caller| hash(caller)).collect());
        let sessions = self.database.rows(query!(sql, callers, limit))?;
        Ok(sessions.into_iter().map(StoredSession::unescaped).collect())
    }

    pub fn has_sessions(&mut self) -> Result<bool> {
        let sql = "SELECT max(number) AS newest FROM toolgate_audit_sessions";
        Ok(self.database.value::<Option<i64>>("newest", query!(sql))?.is_some())
    }

    pub fn closed_session(&mut self, id: &str) -> Result<Option<ClosedSession>> {
        let sql = "SELECT number, id, seal FROM toolgate_audit_sessions
            WHERE id_hash = $1 AND closed_at IS NOT NULL AND deleted_at IS NULL";
        self.database.first(query!(sql, hash(id)))
    }

    /// Oldest first.
    pub fn unsealed_sessions(&mut self, limit: i64) -> Result<Vec<ClosedSession>> {
        let sql = "SELECT number, id, seal FROM toolgate_audit_sessions
            WHERE closed_at IS NOT NULL AND seal IS NULL ORDER BY closed_at LIMIT $1";
        self.database.rows(query!(sql, limit))
    }

    /// Takes sessions' numbers and seals. A session that has a seal keeps it.
    pub fn store_seals(&mut self, mut seals: Vec<(i64, String)>) -> Result<()> {
        // In one order on every replica, so that none can deadlock.
        seals.sort_unstable();
        let sql = "UPDATE toolgate_audit_sessions SET seal = $2 WHERE number = $1 AND seal IS NULL";
        let writes = seals.iter().map(|(number, seal)| query!(sql, *number, ascii_json(seal)));
        self.database.begin(&[], &[])?;
        Ok(self.database.commit(&writes.collect::<Vec<_>>())?)
    }

    /// The numbers of sessions that do not count as deleted yet.
    pub fn sealed_sessions_closed_before(&mut self, cutoff: i64, limit: i64) -> Result<Vec<i64>> {
        let sql = "SELECT number FROM toolgate_audit_sessions
            WHERE seal IS NOT NULL AND deleted_at IS NULL AND closed_at < $1
            ORDER BY closed_at LIMIT $2";
        self.database.column("number", query!(sql, cutoff, limit))
    }

    /// Removes a few rows of the sessions that count as deleted. Returns false if there were none.
    pub fn purge(&mut self) -> Result<bool> {
        let sql = "SELECT id_hash FROM toolgate_audit_sessions WHERE deleted_at IS NOT NULL
            ORDER BY deleted_at LIMIT $1";
        let sessions: Vec<i64> = self.database.column("id_hash", query!(sql, PURGED_SESSIONS))?;
        if sessions.is_empty() {
            return Ok(false);
        }
        let sql = "SELECT position FROM toolgate_audit_entries WHERE session_hash = ANY($1)
            ORDER BY session_hash LIMIT $2";
        let entries = query!(sql, Param::Ints(sessions.clone()), PURGED_ENTRIES);
        let positions: Vec<i64> = self.database.column("position", entries)?;
        if positions.is_empty() {
            let sql = "DELETE FROM toolgate_audit_sessions WHERE id_hash = ANY($1)";
            self.database.run(&[query!(sql, Param::Ints(sessions))])?;
            self.forget_empty_spans()?;
        } else {
            self.forget_mentions_at(&positions)?;
            let sql = "DELETE FROM toolgate_audit_entries WHERE position = ANY($1)";
            self.database.run(&[query!(sql, Param::Ints(positions))])?;
        }
        Ok(true)
    }
}
