//! The one writer of sessions, controls and audit entries.
//!
//! The writer takes every job that is waiting, locks their callers in one store transaction, runs
//! the jobs in order and commits. So policy always sees a caller's latest labels, whichever
//! replica stored them, and no job is answered before its entries are committed.

mod journal;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::metrics::Metrics;
use crate::state::Controls;
use crate::store::{Transactions, Wanted};
pub(crate) use transaction::Transaction;

const MAX_WAITING_JOBS: usize = 8192;
/// PostgreSQL keeps a lock for each caller of a group in a shared table of fixed size.
const MAX_GROUP_CALLERS: usize = 256;

/// Nothing is known to have been stored.
#[derive(Debug, thiserror::Error)]
#[error("the authorization service cannot write to its store")]
pub(crate) struct Unavailable;

/// What a job needs of its transaction.
#[derive(Default)]
pub(crate) struct Needs {
    /// The keys of the callers to lock. Changing the controls takes Toolgate's own.
    pub callers: Vec<String>,
    pub receipt: Option<String>,
    /// Run the job even if nobody waits for it any more.
    pub persistent: bool,
}

impl Needs {
    pub fn caller(key: &str) -> Self {
        Self { callers: vec![key.to_owned()], ..Self::default() }
    }
}

type Answer = Box<dyn FnOnce() + Send>;
type Work = Box<dyn FnOnce(&mut Transaction<'_>) -> Option<Answer> + Send>;

struct Job {
    needs: Needs,
    work: Work,
}

pub(crate) struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub fn start(
        runtime: &Handle,
        store: Box<dyn Transactions>,
        idle_expiry: Duration,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (jobs, waiting) = mpsc::channel(MAX_WAITING_JOBS);
        runtime.spawn(write_groups(
            Committer { store, controls: None, idle_expiry, metrics },
            waiting,
        ));
        Self(jobs)
    }

    /// Returns the result of `work` once all that it did is committed.
    pub async fn run<T: Send + 'static>(
        &self,
        needs: Needs,
        work: impl FnOnce(&mut Transaction<'_>) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (reply, answered) = oneshot::channel();
        let persistent = needs.persistent;
        let work: Work = Box::new(move |transaction| {
            // A call that the filter gave up on was refused, and must not be entered as allowed.
            if reply.is_closed() && !persistent {
                return None;
            }
            let result = work(transaction);
            Some(Box::new(move || drop(reply.send(result))))
        });
        self.0.try_send(Job { needs, work }).map_err(|_| Unavailable)?;
        answered.await.map_err(|_| Unavailable)
    }
}

/// Jobs are gathered and answered on the runtime's thread, so that a whole group costs one switch
/// to the blocking thread and one back.
async fn write_groups(committer: Committer, mut waiting: mpsc::Receiver<Job>) {
    let committer = Arc::new(Mutex::new(committer));
    while let Some(first) = waiting.recv().await {
        let mut callers = first.needs.callers.len();
        let mut group = vec![first];
        while callers < MAX_GROUP_CALLERS
            && let Ok(job) = waiting.try_recv()
        {
            callers += job.needs.callers.len();
            group.push(job);
        }
        let committer = committer.clone();
        let write = move || committer.lock().unwrap_or_else(PoisonError::into_inner).write(group);
        let answers = tokio::task::spawn_blocking(write).await;
        answers.into_iter().flatten().for_each(|answer| answer());
    }
}

struct Committer {
    store: Box<dyn Transactions>,
    /// As last committed, with their version. Every transaction checks that version.
    controls: Option<(i64, Controls)>,
    idle_expiry: Duration,
    metrics: Arc<Metrics>,
}

impl Committer {
    /// A group that fails gets no answers.
    fn write(&mut self, group: Vec<Job>) -> Vec<Answer> {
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
        // Put back only after a commit, so that no failed change outlives its transaction.
        let (mut version, mut controls) = self.controls.take().unwrap_or((-1, Controls::default()));
        let now = Timestamp::now().as_microsecond();
        let wanted =
            Wanted { callers: &callers, receipts: &receipts, controls_version: version, now };
        let mut loaded = self.store.begin(&wanted)?;

        let work = || {
            if let Some((stored_version, stored)) = loaded.controls.take() {
                (version, controls) = (stored_version, serde_json::from_str(&stored)?);
            }
            let mut transaction = Transaction::new(loaded, &mut controls, self.idle_expiry)?;
            let answers =
                group.into_iter().filter_map(|job| (job.work)(&mut transaction)).collect();
            serde_json::Result::Ok((answers, transaction.finish(version)?))
        };
        let (answers, changes) = match work() {
            Ok(done) => done,
            Err(error) => {
                self.store.roll_back();
                return Err(anyhow::Error::from(error).context("the store holds an unreadable row"));
            }
        };
        self.store.commit(&changes)?;
        self.metrics.audit_entries.inc_by(changes.entries.len() as u64);
        self.controls = Some((changes.controls.map_or(version, |(new, _)| new), controls));
        Ok(answers)
    }
}
