//! The locked state that a group of jobs works on, and the changes that they make.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use toolgate_evidence::{Decision, Entry};
use toolgate_policy::Rules;

use super::Limits;
use super::clock::Moment;
use super::journal::Journal;
use super::ledger::Ledger;
use crate::state::{
    Actor, CallerState, Controls, Ending, Gain, Labels, Owner, Refusals, Regime, State,
};
use crate::store::{CallerRow, Changes, Loaded, StoredSession};

pub(crate) struct Transaction {
    callers: HashMap<String, CallerState>,
    touched: HashSet<String>,
    pub(super) locked_elsewhere: HashSet<String>,
    pub(super) unreadable: HashSet<String>,
    new_receipts: HashSet<String>,
    limits: Limits,
    moment: Moment,
    journal: Journal,
    pub ledger: Ledger,
    pub(super) refusals_counted: u64,
}

/// What an operator's reset did.
pub(crate) struct Reset {
    pub new_session_id: String,
    pub cleared_labels: Vec<String>,
}

impl Transaction {
    pub(super) fn new(
        loaded: Loaded,
        controls: Arc<Controls>,
        limits: Limits,
        now: Timestamp,
        moment: Moment,
    ) -> Self {
        let mut callers = HashMap::new();
        let mut unreadable = HashSet::new();
        for row in loaded.callers {
            match serde_json::from_str::<CallerState>(&row.state) {
                Ok(state) => drop(callers.insert(row.key, state)),
                Err(_) => drop(unreadable.insert(row.key)),
            }
        }
        Self {
            callers,
            touched: HashSet::new(),
            locked_elsewhere: loaded.locked_elsewhere.into_iter().collect(),
            unreadable,
            new_receipts: loaded.new_receipts,
            limits,
            moment,
            journal: Journal::new(now, controls),
            ledger: Ledger::new(loaded.counters, loaded.approvals, moment),
            refusals_counted: 0,
        }
    }

    /// Also returns the controls as they are now.
    pub(super) fn finish(mut self) -> Result<(Changes, Arc<Controls>)> {
        if self.touched.iter().any(|key| !self.has(key)) {
            return Err(anyhow!("a job changed a caller that it does not hold"));
        }
        self.journal.error.map_or(Ok(()), Err)?;
        let changes = &mut self.journal.changes;
        self.ledger.finish(changes)?;
        changes.closed_at = self.moment.latest;
        for key in self.touched {
            match self.callers.get(&key) {
                Some(state) => changes.callers.push(CallerRow {
                    key,
                    last_seen: state.last_seen,
                    counts_due_at: state.refusals.as_ref().and_then(Refusals::counts_due_at),
                    state: serde_json::to_string(state)?,
                }),
                None => changes.forgotten_callers.push(key),
            }
        }
        Ok((self.journal.changes, self.journal.controls))
    }

    pub fn now(&self) -> Timestamp {
        self.journal.now
    }

    pub fn moment(&self) -> Moment {
        self.moment
    }

    /// For a job that does not need all of its callers.
    pub fn has(&self, key: &str) -> bool {
        !self.locked_elsewhere.contains(key) && !self.unreadable.contains(key)
    }

    pub fn controls(&self) -> &Controls {
        &self.journal.controls
    }

    /// Only for a job that locked [`Owner::TOOLGATE`].
    pub fn controls_mut(&mut self) -> &mut Controls {
        // The writer holds the committed controls too, so the first change makes a copy.
        Arc::make_mut(&mut self.journal.controls)
    }

    /// True only the first time that any replica sees this report or ticket.
    pub fn accept_receipt(&mut self, id: &str) -> bool {
        let receipt = self.new_receipts.take(id);
        self.journal.changes.receipts.extend(receipt.clone());
        receipt.is_some()
    }

    /// What a decision about this owner needs. An idle owner has lost its labels by then.
    pub fn state(&mut self, owner: &Owner, rules: &Rules) -> State {
        self.catch_up(&owner.key, rules);
        State {
            controls: self.journal.controls.clone(),
            labels: self.labels(owner),
            now: self.now(),
        }
    }

    pub fn labels(&self, owner: &Owner) -> Labels {
        self.callers.get(&owner.key).map(|state| state.labels.clone()).unwrap_or_default()
    }

    /// Appends to the owner's session. A refusal past the owner's rate is only counted.
    pub fn record(
        &mut self,
        owner: &Owner,
        regime: Regime<'_>,
        entry: Entry<'_>,
        gains: &[Gain<'_>],
    ) {
        let key = &owner.key;
        self.catch_up(key, regime.rules);
        let state = self.callers.entry(key.clone()).or_insert_with(|| CallerState::new(owner));
        state.last_seen = state.last_seen.max(self.moment.latest);
        let is_entered = entry.decision != Decision::Deny || {
            let code = entry.detail.error_code.unwrap_or_default();
            let now = self.journal.changes.now;
            let refusals = state.refusals.get_or_insert_with(|| Refusals::starting(now));
            refusals.add(code, self.limits.refusals_per_minute)
        };
        if is_entered {
            self.journal.record(key, state, regime, entry, gains);
        } else {
            self.refusals_counted += 1;
        }
        self.touch(key);
    }

    /// Ends a session and starts its successor, with the same labels.
    pub fn close(&mut self, session: &StoredSession, actor: &Actor, rules: &Rules) {
        let key = &session.caller_key;
        self.catch_up(key, rules);
        let Some(state) = self.callers.get_mut(key) else { return };
        if state.open.iter().all(|open| open.id != session.id) {
            return;
        }
        self.journal.record_counts(key, state, rules);
        let open = state.open.extract_if(.., |open| open.id == session.id).next();
        if let Some(open) = open {
            let ended = self.journal.end(state, open, Ending::Closed(actor), rules);
            let next = self.journal.start(key, state, ended.terms.clone(), Some(&ended), rules);
            state.open.push(next);
        }
        self.touch(key);
    }

    /// Ends all sessions of this session's caller and clears its labels; `None` if it has neither.
    /// A caller whose row cannot be read starts afresh.
    pub fn reset(
        &mut self,
        session: &StoredSession,
        actor: &Actor,
        rules: &Rules,
    ) -> Option<Reset> {
        let key = &session.caller_key;
        if self.unreadable.remove(key) {
            let owner = Owner { key: key.clone(), caller: session.caller.clone(), partition: None };
            let mut state = CallerState::new(&owner);
            state.last_seen = self.moment.latest;
            // Its chain cannot be ended, but the next one can say who did this.
            self.journal
                .changes
                .closed
                .extend(session.closed_at.is_none().then(|| session.id.clone()));
            let first = self.journal.start(key, &state, Regime::of(rules).into(), None, rules);
            state.open.push(first);
            self.callers.insert(key.clone(), state);
        }
        let state = self.callers.get_mut(key)?;
        state.labels.restore_if_early(self.moment.earliest);
        if state.open.is_empty() && state.labels.held().is_empty() {
            return None;
        }
        self.journal.record_counts(key, state, rules);
        let ended = self.journal.end_all(state, Ending::Reset(actor), rules);
        let cleared_labels = std::mem::take(&mut state.labels).held().to_vec();
        let terms = ended.as_ref().map_or_else(|| Regime::of(rules).into(), |e| e.terms.clone());
        let successor = self.journal.start(key, state, terms, ended.as_ref(), rules);
        let new_session_id = successor.id.clone();
        state.open.push(successor);
        self.touch(key);
        Some(Reset { new_session_id, cleared_labels })
    }

    /// Only for a job that locked [`Owner::TOOLGATE`]. Takes the sessions' numbers.
    pub fn delete_sessions(&mut self, numbers: &[i64]) {
        self.controls_mut().deletions += 1;
        self.journal.changes.deleted.extend(numbers);
    }

    /// Does what has come due for a caller: enters its counted refusals, and ends it if it is idle.
    pub fn catch_up(&mut self, key: &str, rules: &Rules) {
        let Some(state) = self.callers.get_mut(key) else { return };
        state.labels.restore_if_early(self.moment.earliest);
        let idle_at = state.last_seen.saturating_add(self.limits.idle_micros());
        let is_idle = self.moment.earliest > idle_at;
        let now = self.journal.changes.now;
        if !is_idle && !state.refusals.as_ref().is_some_and(|refusals| refusals.is_over(now)) {
            return;
        }
        self.journal.record_counts(key, state, rules);
        if is_idle {
            self.journal.end_all(state, Ending::Idle, rules);
            // Lapsed labels are kept for one more period.
            state.last_seen = self.moment.earliest;
            if !state.labels.lapse(idle_at) {
                self.callers.remove(key);
            }
        }
        self.touch(key);
    }

    fn touch(&mut self, key: &str) {
        if !self.touched.contains(key) {
            self.touched.insert(key.to_owned());
        }
    }
}
