//! The locked state that a group of jobs works on, and the changes that they make.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use toolgate_evidence::{Detail, Entry, EntryType, GENESIS, Link, timestamp};
use toolgate_policy::Rules;
use uuid::Uuid;

use super::controls::{Controls, Exception};
use super::session::{CallerState, Ending, OpenSession, Owner, Regime, Terms};
use crate::store::{CallerRow, Changes, Loaded, SessionRow};

/// Bounds an export, and lets retention reach the entries of a caller who is never idle.
pub(super) const MAX_SESSION_ENTRIES: u64 = 10_000;

pub(crate) struct Transaction<'a> {
    callers: HashMap<String, CallerState>,
    touched: HashSet<String>,
    new_receipts: HashSet<String>,
    controls_changed: bool,
    idle_expiry: i64,
    journal: Journal<'a>,
}

/// Writes entries, apart from the callers so that both can be borrowed at once.
struct Journal<'a> {
    now: Timestamp,
    now_text: String,
    controls: &'a mut Controls,
    changes: Changes,
    error: Option<serde_json::Error>,
}

/// What an operator's reset did.
pub(crate) struct Reset {
    pub new_session_id: String,
    pub cleared_labels: Vec<String>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(
        loaded: Loaded,
        controls: &'a mut Controls,
        idle_expiry: Duration,
    ) -> serde_json::Result<Self> {
        let now = Timestamp::now();
        let callers = loaded.callers.into_iter();
        let callers = callers.map(|(key, state)| Ok((key, serde_json::from_str(&state)?)));
        let changes = Changes { now: now.as_microsecond(), ..Changes::default() };
        Ok(Self {
            callers: callers.collect::<serde_json::Result<_>>()?,
            touched: HashSet::new(),
            new_receipts: loaded.new_receipts,
            controls_changed: false,
            idle_expiry: idle_expiry.as_micros().try_into().unwrap_or(i64::MAX),
            journal: Journal { now, now_text: timestamp(now), controls, changes, error: None },
        })
    }

    pub(super) fn finish(self, controls_version: i64) -> serde_json::Result<Changes> {
        let Journal { controls, mut changes, error, .. } = self.journal;
        error.map_or(Ok(()), Err)?;
        for key in self.touched {
            match self.callers.get(&key) {
                Some(state) => changes.callers.push(CallerRow {
                    key,
                    last_seen: state.last_seen,
                    state: serde_json::to_string(state)?,
                }),
                None => changes.forgotten_callers.push(key),
            }
        }
        if self.controls_changed {
            changes.controls = Some((controls_version + 1, serde_json::to_string(controls)?));
        }
        Ok(changes)
    }

    pub fn now(&self) -> Timestamp {
        self.journal.now
    }

    pub fn controls(&self) -> &Controls {
        self.journal.controls
    }

    /// Only for a job that locked [`Owner::TOOLGATE`].
    pub fn controls_mut(&mut self) -> &mut Controls {
        self.controls_changed = true;
        self.journal.controls
    }

    /// True only the first time that any replica sees this report.
    pub fn accept_receipt(&mut self, id: &str) -> bool {
        self.new_receipts.remove(id)
    }

    pub fn labels(&mut self, owner: &Owner, rules: &Rules) -> &[String] {
        self.expire_if_idle(&owner.key, rules);
        self.callers.get(&owner.key).map_or(&[], |state| &state.labels)
    }

    /// Appends to the owner's session, which gains `label`.
    pub fn record(
        &mut self,
        owner: &Owner,
        regime: Regime<'_>,
        entry: Entry<'_>,
        label: Option<&str>,
    ) {
        let (key, rules) = (&owner.key, regime.rules);
        self.expire_if_idle(key, rules);
        let mut state = self.callers.remove_entry(key).unwrap_or_else(|| {
            let (caller, partition) = (owner.caller.clone(), owner.partition.clone());
            let state =
                CallerState { caller, partition, labels: vec![], last_seen: 0, open: vec![] };
            (key.clone(), state)
        });
        self.journal.record(&mut state, regime, entry, label);
        if !self.touched.contains(key) {
            self.touched.insert(key.clone());
        }
        self.callers.insert(state.0, state.1);
    }

    /// Ends a session and starts its successor, with the same labels.
    pub fn close(&mut self, key: &str, session_id: &str, rules: &Rules) {
        self.expire_if_idle(key, rules);
        let Some(state) = self.callers.get_mut(key) else { return };
        let Some(session) = state.open.extract_if(.., |session| session.id == session_id).next()
        else {
            return;
        };
        let ended = self.journal.end(state, session, Ending::Closed, rules);
        let successor = self.journal.start(key, state, ended.terms.clone(), Some(&ended), rules);
        state.open.push(successor);
        self.touched.insert(key.to_owned());
    }

    /// Ends all of a caller's sessions and clears its labels; `None` if it has neither.
    pub fn reset(
        &mut self,
        key: &str,
        authorized_by: Option<&str>,
        rules: &Rules,
    ) -> Option<Reset> {
        let state = self.callers.get_mut(key)?;
        let ended = self.journal.end_all(state, Ending::Reset { authorized_by }, rules);
        let cleared_labels = std::mem::take(&mut state.labels);
        let terms = ended.as_ref().map_or_else(|| Regime::of(rules).into(), |e| e.terms.clone());
        let successor = self.journal.start(key, state, terms, ended.as_ref(), rules);
        let new_session_id = successor.id.clone();
        state.open.push(successor);
        self.touched.insert(key.to_owned());
        Some(Reset { new_session_id, cleared_labels })
    }

    pub fn expire_if_idle(&mut self, key: &str, rules: &Rules) {
        let Some(state) = self.callers.get_mut(key) else { return };
        if self.journal.changes.now.saturating_sub(state.last_seen) > self.idle_expiry {
            self.journal.end_all(state, Ending::Idle, rules);
            self.callers.remove(key);
            self.touched.insert(key.to_owned());
        }
    }
}

impl Journal<'_> {
    fn record(
        &mut self,
        (key, state): &mut (String, CallerState),
        regime: Regime<'_>,
        entry: Entry<'_>,
        label: Option<&str>,
    ) {
        let rules = regime.rules;
        let (mut current, mut ended) = (None, None);
        for session in std::mem::take(&mut state.open) {
            match session.terms.are(regime) {
                // One place is kept for the entry that ends it.
                true if session.length + 1 < MAX_SESSION_ENTRIES => current = Some(session),
                true => ended = Some(self.end(state, session, Ending::Full, rules)),
                false if session.terms.are_in_force(rules) => state.open.push(session),
                false => ended = Some(self.end(state, session, Ending::RulesChanged, rules)),
            }
        }
        let mut session =
            current.unwrap_or_else(|| self.start(key, state, regime.into(), ended.as_ref(), rules));
        let known = state.labels.len();
        let new = label.filter(|label| state.labels.iter().all(|known| known != label));
        state.labels.extend(new.map(str::to_owned));
        let before = rules.highest(state.labels.get(..known).unwrap_or_default());
        let detail = Detail { caller: Some(&state.caller), ..entry.detail };
        self.append(&mut session, &Entry { detail, ..entry }, before, rules.highest(&state.labels));
        state.last_seen = state.last_seen.max(self.changes.now);
        state.open.push(session);
    }

    fn start(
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
            caller: Some(&state.caller),
            partition: state.partition.as_deref(),
            catalog_hash: Some(&terms.catalog_hash),
            bundle_hash: Some(&terms.bundle_hash),
            enforcement: Some(if terms.advisory { "advisory" } else { "enforcing" }),
            labels: Some(&state.labels),
            previous_session_id: previous.map(|session| session.id.as_str()),
            previous_tip: previous.map(|session| session.tip.as_str()),
            ..Detail::default()
        };
        let entry = Entry { entry_type: EntryType::SessionStart, detail, ..Entry::default() };
        let highest = rules.highest(&state.labels);
        self.append(&mut session, &entry, highest, highest);
        session
    }

    /// Returns the session that was used last.
    fn end_all(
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

    fn end(
        &mut self,
        state: &CallerState,
        mut session: OpenSession,
        why: Ending<'_>,
        rules: &Rules,
    ) -> OpenSession {
        let exceptions: Vec<_> =
            self.controls.live_exceptions(self.now).map(Exception::note).collect();
        let detail = Detail {
            caller: Some(&state.caller),
            reason: Some(why.as_str()),
            authorized_by: if let Ending::Reset { authorized_by } = why {
                authorized_by
            } else {
                None
            },
            labels: Some(&state.labels),
            exceptions: Some(&exceptions),
            ..Detail::default()
        };
        let entry = Entry { entry_type: EntryType::SessionEnd, detail, ..Entry::default() };
        let highest = rules.highest(&state.labels);
        self.append(
            &mut session,
            &entry,
            highest,
            if why.clears_labels() { "public" } else { highest },
        );
        self.changes.closed.push(session.id.clone());
        session
    }

    fn append(&mut self, session: &mut OpenSession, entry: &Entry<'_>, before: &str, after: &str) {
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
                self.changes.entries.push((session.id.clone(), text));
                (session.length, session.tip) = (session.length + 1, hash);
            }
            Err(error) => self.error = Some(error),
        }
    }
}
