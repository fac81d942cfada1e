//! Reads, seals and deletes what the writer wrote, on a connection of its own.

mod key;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use toolgate_admin::{EntryList, EntryQuery, FoundEntry, SessionQuery, SessionSummary};
use toolgate_evidence::{Seal, Signer};
use toolgate_json::printable;

use crate::metrics::Metrics;
use crate::state::CallerState;
use crate::store::{Page, SessionFilter, Store, StoredSession};
pub(crate) use key::{signer_from_file, signer_from_store};

const PAGE: i64 = 500;
const IDLE_CALLERS: i64 = 200;
const MAX_LIMIT: i64 = 10_000;

/// Every method blocks.
pub(crate) struct Archive {
    store: Mutex<Store>,
    pub signer: Signer,
    metrics: Arc<Metrics>,
}

impl Archive {
    pub fn new(store: Store, signer: Signer, metrics: Arc<Metrics>) -> Self {
        Self { store: Mutex::new(store), signer, metrics }
    }

    /// Held for one statement at a time, so that a long search lets others in.
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn caller_key(&self, session_id: &str) -> Result<Option<String>> {
        self.store().caller_key(session_id)
    }

    /// Newest first.
    pub fn sessions(&self, query: &SessionQuery) -> Result<Vec<SessionSummary>> {
        let sessions = self.store().sessions(&SessionFilter {
            caller: &printable(query.caller.as_deref().unwrap_or_default(), 512),
            closed_too: query.all,
            before_number: query.before.unwrap_or(i64::MAX),
            limit: bounded(query.limit),
        })?;
        sessions.into_iter().map(summary).collect()
    }

    pub fn entries(&self, session_id: &str) -> Result<Vec<String>> {
        self.store().session_entries(session_id)
    }

    /// Oldest first. Filters cost a scan, as an index would cost every call.
    pub fn search(&self, query: &EntryQuery) -> Result<EntryList> {
        let limit = usize::try_from(bounded(query.limit))?;
        let session_id = query.session_id.as_deref().map(|id| printable(id, 64));
        let beyond = if query.after.is_some() { Page::After } else { Page::Before };
        let mut position = query.after.unwrap_or(i64::MAX);
        let mut next = query.after.unwrap_or(0);
        let mut found = Vec::new();
        while found.len() < limit {
            let page = self.store().entries(session_id.as_deref(), beyond(position), PAGE)?;
            if page.is_empty() {
                break;
            }
            for stored in page {
                position = stored.position;
                next = next.max(position);
                let entry = serde_json::from_str(&stored.text)?;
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
        let Some(session) = self.store().closed_session(session_id)? else { return Ok(None) };
        if let Some(seal) = session.seal {
            return Ok(Some(serde_json::from_str(&seal)?));
        }
        let seal = Seal::new(&self.entries(session_id)?, session.number, &self.signer);
        if let Seal::Broken(fault) = &seal {
            self.metrics.broken_chains.inc();
            tracing::error!(session_id, fault, "a stored audit chain does not verify");
        }
        let stored = self.store().seal_or(session_id, &serde_json::to_string(&seal)?)?;
        Ok(stored.map(|seal| serde_json::from_str(&seal)).transpose()?)
    }

    pub fn seal_closed(&self) -> Result<()> {
        let unsealed = self.store().unsealed_sessions(PAGE)?;
        unsealed.iter().try_for_each(|id| self.seal(id).map(drop))
    }

    /// Some of the callers who were last seen before `cutoff`.
    pub fn idle_callers(&self, cutoff: i64) -> Result<Vec<String>> {
        self.store().callers_last_seen_before(cutoff, IDLE_CALLERS)
    }

    /// Deletes some of the sessions that closed before `cutoff`, each as a whole, and counts them.
    pub fn delete_sessions(&self, cutoff: i64) -> Result<u64> {
        let old = self.store().sealed_sessions_closed_before(cutoff, PAGE)?;
        let mut deleted = 0;
        for id in old {
            let started = Instant::now();
            if self.store().delete_session(&id)? {
                deleted += 1;
            }
            // SQLite has one write lock and no queue for it, so calls need gaps to get their turn.
            std::thread::sleep(2 * started.elapsed());
        }
        Ok(deleted)
    }

    pub fn delete_receipts(&self, cutoff: i64) -> Result<()> {
        self.store().delete_receipts_before(cutoff)
    }
}

fn bounded(limit: Option<i64>) -> i64 {
    limit.unwrap_or(100).clamp(1, MAX_LIMIT)
}

fn summary(session: StoredSession) -> Result<SessionSummary> {
    let mut summary = SessionSummary {
        number: session.number,
        session_id: session.id,
        caller: session.caller,
        partition: None,
        started_at: Timestamp::from_microsecond(session.started_at)?,
        closed_at: session.closed_at.map(Timestamp::from_microsecond).transpose()?,
        labels: None,
    };
    if let Some(text) = session.caller_state {
        let state: CallerState = serde_json::from_str(&text)?;
        summary.partition = state.partition;
        if summary.closed_at.is_none() {
            summary.labels = Some(state.labels);
        }
    }
    Ok(summary)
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
