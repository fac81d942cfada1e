//! Reads, seals and deletes what the writer wrote, on connections of its own.

mod key;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use toolgate_admin::{EntryList, EntryQuery, FoundEntry, SessionQuery, SessionSummary};
use toolgate_evidence::{Seal, Signer};
use toolgate_json::printable;

use crate::metrics::Metrics;
use crate::state::CallerState;
use crate::store::{Param, Row, Store};
pub(crate) use key::{signer_from_file, signer_from_store};

const PAGE: i64 = 500;
const MAX_LIMIT: i64 = 10_000;

/// Every method blocks.
pub(crate) struct Archive {
    store: Mutex<Box<dyn Store>>,
    pub signer: Signer,
    metrics: Arc<Metrics>,
}

impl Archive {
    pub fn new(store: Box<dyn Store>, signer: Signer, metrics: Arc<Metrics>) -> Self {
        Self { store: Mutex::new(store), signer, metrics }
    }

    fn query(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner).query(sql, params)
    }

    fn texts(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<String>> {
        self.query(sql, params)?.iter_mut().map(|row| row.text(0)).collect()
    }

    pub fn caller_key(&self, session_id: &str) -> Result<Option<String>> {
        let sql = "SELECT caller_key FROM toolgate_sessions WHERE id = $1";
        Ok(self.texts(sql, &[Param::Text(session_id)])?.pop())
    }

    /// Newest first.
    pub fn sessions(&self, query: &SessionQuery) -> Result<Vec<SessionSummary>> {
        let sql = "SELECT number, id, caller, started_at, closed_at, state
            FROM toolgate_sessions LEFT JOIN toolgate_callers ON key = caller_key
            WHERE ($1 = '' OR caller = $1) AND ($2 = 1 OR closed_at IS NULL) AND number < $3
            ORDER BY number DESC LIMIT $4";
        let caller = printable(query.caller.as_deref().unwrap_or_default(), 512);
        let params = [
            Param::Text(&caller),
            Param::Int(query.all.into()),
            Param::Int(query.before.unwrap_or(i64::MAX)),
            Param::Int(query.limit.unwrap_or(100).clamp(1, MAX_LIMIT)),
        ];
        let summary = |mut row: Row| {
            let closed_at = row.optional_int(4).map(Timestamp::from_microsecond).transpose()?;
            let state = row.optional_text(5).map(|text| serde_json::from_str::<CallerState>(&text));
            let (partition, labels) =
                state.transpose()?.map(|state| (state.partition, state.labels)).unzip();
            Ok(SessionSummary {
                number: row.int(0)?,
                session_id: row.text(1)?,
                caller: row.text(2)?,
                partition: partition.flatten(),
                started_at: Timestamp::from_microsecond(row.int(3)?)?,
                closed_at,
                labels: labels.filter(|_| closed_at.is_none()),
            })
        };
        self.query(sql, &params)?.into_iter().map(summary).collect()
    }

    pub fn entries(&self, session_id: &str) -> Result<Vec<String>> {
        let sql = "SELECT entry FROM toolgate_entries WHERE session_id = $1 ORDER BY position";
        self.texts(sql, &[Param::Text(session_id)])
    }

    /// Oldest first. Filters cost a scan, as an index would cost every call.
    pub fn search(&self, query: &EntryQuery) -> Result<EntryList> {
        let limit = usize::try_from(query.limit.unwrap_or(100).clamp(1, MAX_LIMIT))?;
        let (beyond, order) = if query.after.is_some() { (">", "ASC") } else { ("<", "DESC") };
        let in_session = if query.session_id.is_some() { "session_id = $3" } else { "$3 = ''" };
        let sql = format!(
            "SELECT position, entry FROM toolgate_entries WHERE position {beyond} $1 \
             AND {in_session} ORDER BY position {order} LIMIT $2"
        );
        let session = printable(query.session_id.as_deref().unwrap_or_default(), 64);
        let (mut found, mut position) = (Vec::new(), query.after.unwrap_or(i64::MAX));
        let mut next = query.after.unwrap_or(0);
        while found.len() < limit {
            let rows =
                self.query(&sql, &[Param::Int(position), Param::Int(PAGE), Param::Text(&session)])?;
            if rows.is_empty() {
                break;
            }
            for mut row in rows {
                position = row.int(0)?;
                next = next.max(position);
                let entry = serde_json::from_str(&row.text(1)?)?;
                if matches(query, &entry) {
                    found.push(FoundEntry { position, entry });
                }
                if found.len() == limit {
                    break;
                }
            }
        }
        found.sort_by_key(|found| found.position);
        Ok(EntryList { entries: found, next })
    }

    /// `None` unless the session is closed. The first to ask for a seal makes it.
    pub fn seal(&self, session_id: &str) -> Result<Option<Seal>> {
        let id = Param::Text(session_id);
        let sql =
            "SELECT number, seal FROM toolgate_sessions WHERE id = $1 AND closed_at IS NOT NULL";
        let Some(mut row) = self.query(sql, &[id])?.pop() else { return Ok(None) };
        if let Some(seal) = row.optional_text(1) {
            return Ok(Some(serde_json::from_str(&seal)?));
        }
        let seal = Seal::new(&self.entries(session_id)?, row.int(0)?, &self.signer);
        if let Seal::Broken(fault) = &seal {
            self.metrics.broken_chains.inc();
            tracing::error!(session_id, fault, "a stored audit chain does not verify");
        }
        let sql =
            "UPDATE toolgate_sessions SET seal = coalesce(seal, $2) WHERE id = $1 RETURNING seal";
        let stored = self.texts(sql, &[id, Param::Text(&serde_json::to_string(&seal)?)])?.pop();
        Ok(stored.map(|seal| serde_json::from_str(&seal)).transpose()?)
    }

    pub fn seal_closed(&self) -> Result<()> {
        let sql = "SELECT id FROM toolgate_sessions WHERE closed_at IS NOT NULL AND seal IS NULL
            ORDER BY closed_at LIMIT $1";
        self.texts(sql, &[Param::Int(PAGE)])?.iter().try_for_each(|id| self.seal(id).map(drop))
    }

    /// Some of the callers who were last seen before `cutoff`.
    pub fn idle_callers(&self, cutoff: i64) -> Result<Vec<String>> {
        let sql = "SELECT key FROM toolgate_callers WHERE last_seen < $1 LIMIT 200";
        self.texts(sql, &[Param::Int(cutoff)])
    }

    /// Deletes some of the sessions that closed before `cutoff`, each as a whole, and counts them.
    pub fn delete_sessions(&self, cutoff: i64) -> Result<u64> {
        let sql =
            "SELECT id FROM toolgate_sessions WHERE closed_at < $1 AND seal IS NOT NULL LIMIT $2";
        let mut deleted = 0;
        for id in self.texts(sql, &[Param::Int(cutoff), Param::Int(PAGE)])? {
            let started = Instant::now();
            self.query("DELETE FROM toolgate_entries WHERE session_id = $1", &[Param::Text(&id)])?;
            let sql = "DELETE FROM toolgate_sessions WHERE id = $1 RETURNING id";
            deleted += self.query(sql, &[Param::Text(&id)])?.len() as u64;
            // SQLite has one write lock and no queue for it, so calls need gaps to get their turn.
            std::thread::sleep(2 * started.elapsed());
        }
        Ok(deleted)
    }

    pub fn delete_receipts(&self, cutoff: i64) -> Result<()> {
        let sql = "DELETE FROM toolgate_receipts WHERE received_at < $1";
        self.query(sql, &[Param::Int(cutoff)]).map(drop)
    }
}

fn matches(query: &EntryQuery, entry: &Value) -> bool {
    let text = |pointer| entry.pointer(pointer).and_then(Value::as_str);
    let wanted = [
        (&query.caller, "/detail/caller"),
        (&query.tool, "/tool_name"),
        (&query.decision, "/policy_decision"),
        (&query.call_id, "/call_id"),
    ];
    let time = text("/timestamp_utc").and_then(|time| time.parse::<Timestamp>().ok());
    wanted.iter().all(|(wanted, pointer)| wanted.is_none() || wanted.as_deref() == text(pointer))
        && query.since.is_none_or(|since| time >= Some(since))
        && query.until.is_none_or(|until| time < Some(until))
}
