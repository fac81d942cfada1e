//! Lists, signs and exports sessions.

use anyhow::Result;
use jiff::Timestamp;
use toolgate_admin::{SessionQuery, SessionSummary};
use toolgate_evidence::{Seal, export};

use super::{MAX_LIMIT, Reader, bounded};
use crate::state::{CallerState, Owner};
use crate::store::{ClosedSession, SessionFilter, StoredSession};

const SEALS_AT_ONCE: i64 = 200;

impl Reader<'_> {
    /// Newest first.
    pub fn sessions(&mut self, query: &SessionQuery) -> Result<Vec<SessionSummary>> {
        let caller = query.caller.as_deref().filter(|caller| !caller.is_empty());
        let caller = caller.map(Owner::shown);
        let sessions = self.store.sessions(&SessionFilter {
            caller: caller.as_deref(),
            closed_too: query.all,
            open_since: query.since.map_or(i64::MIN, Timestamp::as_microsecond),
            started_before: query.until.map_or(i64::MAX, Timestamp::as_microsecond),
            before_number: query.before.unwrap_or(i64::MAX),
            limit: bounded(query.limit),
        })?;
        sessions.into_iter().map(summary).collect()
    }

    pub fn open_sessions_of(&mut self, callers: &[String]) -> Result<Vec<SessionSummary>> {
        self.store.open_sessions_of(callers, MAX_LIMIT)?.into_iter().map(summary).collect()
    }

    /// `None` unless the session is closed. The first to ask for a seal makes it.
    pub fn seal(&mut self, session_id: &str) -> Result<Option<Seal>> {
        let mut session = self.store.closed_session(session_id)?;
        if let Some(unsealed) = session.take_if(|session| session.seal.is_none()) {
            self.seal_all(&[unsealed])?;
            session = self.store.closed_session(session_id)?;
        }
        let seal = session.and_then(|session| session.seal);
        Ok(seal.map(|seal| serde_json::from_str(&seal)).transpose()?)
    }

    /// Seals some of the closed sessions. Returns whether there may be more.
    pub fn seal_closed(&mut self) -> Result<bool> {
        let unsealed = self.store.unsealed_sessions(SEALS_AT_ONCE)?;
        if !unsealed.is_empty() {
            self.seal_all(&unsealed)?;
        }
        Ok(!unsealed.is_empty())
    }

    /// `None` if there is no such session.
    pub fn export(&mut self, session_id: &str) -> Result<Option<String>> {
        // In this order, so that a seal never covers more than the entries.
        let seal = self.seal(session_id)?;
        let entries = self.store.session_entries(session_id)?;
        if self.store.session(session_id)?.is_none() {
            return Ok(None);
        }
        Ok(Some(export(session_id, &entries, seal, self.signer)?))
    }

    fn seal_all(&mut self, sessions: &[ClosedSession]) -> Result<()> {
        let mut seals = Vec::new();
        for ClosedSession { number, id, .. } in sessions {
            let seal = Seal::new(&self.store.session_entries(id)?, *number, self.signer);
            if let Seal::Broken(fault) = &seal {
                self.metrics.broken_chains.inc();
                tracing::error!(session_id = id, fault, "a stored audit chain does not verify");
            }
            seals.push((*number, serde_json::to_string(&seal)?));
        }
        self.store.store_seals(seals)
    }
}

fn summary(session: StoredSession) -> Result<SessionSummary> {
    // A session whose caller's row is unreadable must still be listed, so that it can be reset.
    let state: Option<CallerState> =
        session.caller_state.and_then(|text| serde_json::from_str(&text).ok());
    let open = state.as_ref().filter(|_| session.closed_at.is_none());
    Ok(SessionSummary {
        number: session.number,
        session_id: session.id,
        caller: session.caller,
        started_at: Timestamp::from_microsecond(session.started_at)?,
        closed_at: session.closed_at.map(Timestamp::from_microsecond).transpose()?,
        labels: open.map(|state| state.labels.held().to_vec()),
        partition: state.and_then(|state| state.partition),
    })
}
