//! Appends entries to sessions, and starts and ends those as needed.

use std::sync::Arc;

use jiff::Timestamp;
use toolgate_evidence::{Decision, Detail, Entry, EntryType, GENESIS, Link, timestamp};
use toolgate_policy::Rules;
use uuid::Uuid;

use crate::state::{
    Actor, CallerState, Controls, Ending, Exception, Gain, OpenSession, Regime, Terms,
};
use crate::store::{Changes, EntryRow, SessionRow};

/// Bounds an export, and lets retention reach the entries of a caller who is never idle.
pub(super) const MAX_SESSION_ENTRIES: u64 = 10_000;

/// Writes entries, apart from the callers so that both can be borrowed at once.
pub(super) struct Journal {
    pub now: Timestamp,
    now_text: String,
    pub controls: Arc<Controls>,
    pub changes: Changes,
    pub error: Option<anyhow::Error>,
}

impl Journal {
    pub fn new(now: Timestamp, controls: Arc<Controls>) -> Self {
        let changes = Changes { now: now.as_microsecond(), ..Changes::default() };
        Self { now, now_text: timestamp(now), controls, changes, error: None }
    }

    pub fn record(
        &mut self,
        key: &str,
        state: &mut CallerState,
        regime: Regime<'_>,
        entry: Entry<'_>,
        gains: &[Gain<'_>],
    ) {
        let rules = regime.rules;
        let mut current = None;
        let mut ended = None;
        for session in std::mem::take(&mut state.open) {
            let is_current = session.terms.are(regime);
            // One place is kept for the entry that ends it.
            let has_room = session.length + 1 < MAX_SESSION_ENTRIES;
            if is_current && has_room {
                current = Some(session);
            } else if is_current {
                ended = Some(self.end(state, session, Ending::Full, rules));
            } else if session.terms.are_in_force(rules) {
                state.open.push(session);
            } else {
                ended = Some(self.end(state, session, Ending::RulesChanged, rules));
            }
        }
        let mut session =
            current.unwrap_or_else(|| self.start(key, state, regime.into(), ended.as_ref(), rules));
        let before = rules.highest(state.labels.held()).to_owned();
        gains.iter().for_each(|gain| state.labels.gain(*gain));
        let after = rules.highest(state.labels.held());
        self.append(&mut session, &state.caller, entry, &before, after);
        state.open.push(session);
    }

    /// Enters the refusals that were only counted, under the terms that the caller last met.
    pub fn record_counts(&mut self, key: &str, state: &mut CallerState, rules: &Rules) {
        let Some(refusals) = state.refusals.take().filter(|it| !it.counted.is_empty()) else {
            return;
        };
        let since = Timestamp::from_microsecond(refusals.since).ok().map(timestamp);
        let detail = Detail {
            count: Some(refusals.counted.values().sum()),
            counts: Some(&refusals.counted),
            observed_at: since.as_deref(),
            ..Detail::default()
        };
        let entry_type = EntryType::RefusalsCounted;
        let entry = Entry { entry_type, decision: Decision::Deny, detail, ..Entry::default() };
        let terms = state.open.last().map(|session| session.terms.clone());
        let regime = terms.as_ref().map_or(Regime::of(rules), |terms| Regime {
            rules,
            catalog_hash: &terms.catalog_hash,
            advisory: terms.advisory,
        });
        self.record(key, state, regime, entry, &[]);
    }

    pub fn start(
        &mut self,
        key: &str,
        state: &CallerState,
        terms: Terms,
        previous: Option<&OpenSession>,
        rules: &Rules,
    ) -> OpenSession {
        let id = Uuid::new_v4().to_string();
        let row =
            SessionRow { id: id.clone(), caller_key: key.into(), caller: state.caller.clone() };
        self.changes.opened.push(row);
        let mut session = OpenSession { id, terms: terms.clone(), length: 0, tip: GENESIS.into() };
        let detail = Detail {
            partition: state.partition.as_deref(),
            catalog_hash: Some(&terms.catalog_hash),
            bundle_hash: Some(&terms.bundle_hash),
            enforcement: Some(if terms.advisory { "advisory" } else { "enforcing" }),
            labels: Some(state.labels.held()),
            previous_session_id: previous.map(|session| session.id.as_str()),
            previous_tip: previous.map(|session| session.tip.as_str()),
            ..Detail::default()
        };
        let entry = Entry { entry_type: EntryType::SessionStart, detail, ..Entry::default() };
        let highest = rules.highest(state.labels.held());
        self.append(&mut session, &state.caller, entry, highest, highest);
        session
    }

    /// Returns the session that was used last.
    pub fn end_all(
        &mut self,
        state: &mut CallerState,
        why: Ending<'_>,
        rules: &Rules,
    ) -> Option<OpenSession> {
        let mut last = None;
        for session in std::mem::take(&mut state.open) {
            last = Some(self.end(state, session, why, rules));
        }
        last
    }

    pub fn end(
        &mut self,
        state: &CallerState,
        mut session: OpenSession,
        why: Ending<'_>,
        rules: &Rules,
    ) -> OpenSession {
        let exceptions: Vec<_> =
            self.controls.live_exceptions(self.now).map(Exception::note).collect();
        let detail = Detail {
            reason: Some(why.as_str()),
            labels: Some(state.labels.held()),
            exceptions: Some(&exceptions),
            ..why.actor().map(Actor::detail).unwrap_or_default()
        };
        let entry = Entry { entry_type: EntryType::SessionEnd, detail, ..Entry::default() };
        let highest = rules.highest(state.labels.held());
        let after = if why.clears_labels() { "public" } else { highest };
        self.append(&mut session, &state.caller, entry, highest, after);
        self.changes.closed.push(session.id.clone());
        session
    }

    fn append(
        &mut self,
        session: &mut OpenSession,
        caller: &str,
        entry: Entry<'_>,
        before: &str,
        after: &str,
    ) {
        let entry = Entry { detail: Detail { caller: Some(caller), ..entry.detail }, ..entry };
        let mut entry_id = Uuid::encode_buffer();
        let link = Link {
            entry_id: Uuid::new_v4().hyphenated().encode_lower(&mut entry_id),
            session_id: &session.id,
            sequence_number: session.length,
            previous_hash: &session.tip,
            timestamp: &self.now_text,
            sensitivity_before: before,
            sensitivity_after: after,
        };
        match entry.write(&link) {
            Ok((text, hash)) => {
                self.changes.entries.push(EntryRow {
                    session_id: session.id.clone(),
                    caller: caller.to_owned(),
                    entered_at: self.changes.now,
                    decision: entry.decision.as_str().into(),
                    call_id: entry.call_id.map(str::to_owned),
                    tool: entry.tool_name.map(str::to_owned),
                    policies: entry.rule.map(str::to_owned),
                    shadow: entry.detail.shadow.unwrap_or_default().to_vec(),
                    text,
                });
                (session.length, session.tip) = (session.length + 1, hash);
            }
            Err(error) => self.error = Some(error.into()),
        }
    }
}
