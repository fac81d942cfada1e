//! Runs one group of jobs in one transaction of the store.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::sync::watch;

use super::clock::{Moment, SteadyClock};
use super::{Answer, Job, Limits, Transaction};
use crate::metrics::Metrics;
use crate::state::Controls;
use crate::store::{Changes, Loaded, StoredControls, Transactions, Wanted};

/// No store has it.
const UNKNOWN_VERSION: i64 = -1;

pub(super) struct Committer {
    store: Box<dyn Transactions>,
    /// As last committed. Every transaction checks their version.
    controls: watch::Sender<Arc<Controls>>,
    controls_version: i64,
    clock: SteadyClock,
    limits: Limits,
    metrics: Arc<Metrics>,
}

/// What a group did, before it is committed.
struct Draft {
    answers: Vec<Answer>,
    changes: Changes,
    controls: Arc<Controls>,
    controls_version: i64,
    refusals_counted: u64,
}

impl Committer {
    pub fn new(
        store: Box<dyn Transactions>,
        controls: watch::Sender<Arc<Controls>>,
        limits: Limits,
        metrics: Arc<Metrics>,
    ) -> Self {
        let clock = SteadyClock::default();
        Self { store, controls, controls_version: UNKNOWN_VERSION, clock, limits, metrics }
    }

    /// A group that fails gets no answers.
    pub fn write(&mut self, group: Vec<Job>) -> Vec<Answer> {
        let started = Instant::now();
        match self.commit(group) {
            Ok(answers) => {
                self.metrics.commit_duration.observe(started.elapsed().as_secs_f64());
                if self.metrics.store_up.set(1) == 0 {
                    tracing::info!("the store is up");
                }
                answers
            }
            Err(error) => {
                // After a failover, the same version may stand for other controls.
                self.controls_version = UNKNOWN_VERSION;
                self.metrics.store_errors.inc();
                if self.metrics.store_up.set(0) == 1 {
                    let error = format!("{error:#}");
                    tracing::error!(error, "the store is down; calls are refused");
                }
                Vec::new()
            }
        }
    }

    fn commit(&mut self, group: Vec<Job>) -> Result<Vec<Answer>> {
        let needs = || group.iter().map(|job| &job.needs);
        let mut callers: Vec<_> = needs().flat_map(|n| &n.callers).map(String::as_str).collect();
        callers.sort_unstable();
        callers.dedup();
        let receipts: Vec<_> = needs().filter_map(|needs| needs.receipt.as_deref()).collect();
        let counters: Vec<_> = needs().flat_map(|needs| &needs.counters).copied().collect();
        let approvals_of: Vec<_> = needs().filter_map(|it| it.approvals_of.as_deref()).collect();
        let controls_version = self.controls_version;
        let loaded = self.store.begin(&Wanted {
            callers: &callers,
            receipts: &receipts,
            counters: &counters,
            approvals_of: &approvals_of,
            controls_version,
        })?;
        let draft = self.run(group, loaded).inspect_err(|_| self.store.roll_back())?;
        self.store.commit(&draft.changes)?;
        self.metrics.audit_entries.inc_by(draft.changes.entries.len() as u64);
        self.metrics.refusals_counted.inc_by(draft.refusals_counted);
        self.controls.send_replace(draft.controls);
        self.controls_version = draft.controls_version;
        Ok(draft.answers)
    }

    fn run(&mut self, group: Vec<Job>, mut loaded: Loaded) -> Result<Draft> {
        let (mut controls_version, before) = match loaded.controls.take() {
            None => (self.controls_version, self.controls.borrow().clone()),
            Some(StoredControls { version, state }) => {
                let controls = serde_json::from_str(&state);
                (version, Arc::new(controls.context("the store's exceptions are unreadable")?))
            }
        };
        let now = Timestamp::now();
        let steady = self.clock.read(Instant::now(), now.as_microsecond());
        let moment = Moment::among(now.as_microsecond(), steady, loaded.time);
        let mut transaction = Transaction::new(loaded, before.clone(), self.limits, now, moment);
        let answers = group.into_iter().filter_map(|job| job.run(&mut transaction)).collect();
        let refusals_counted = transaction.refusals_counted;
        let (mut changes, controls) = transaction.finish()?;
        if !Arc::ptr_eq(&before, &controls) {
            controls_version += 1;
            let state = serde_json::to_string(&*controls)?;
            changes.controls = Some(StoredControls { version: controls_version, state });
        }
        Ok(Draft { answers, changes, controls, controls_version, refusals_counted })
    }
}
