//! The one writer of sessions, controls and audit entries.
//!
//! The writer takes every job that is waiting, locks their callers in one store transaction, runs
//! the jobs in order and commits. So a job always sees a caller's latest labels, whichever replica
//! stored them, and no job is answered before its entries are committed. Everybody waits for a
//! job, so it only compares and records. One whose caller is locked steps aside, and comes again.

mod clock;
mod committer;
mod journal;
mod ledger;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};

use crate::metrics::Metrics;
use crate::state::Controls;
use crate::store::Transactions;
use committer::Committer;
pub(crate) use transaction::Transaction;

/// More than the service admits, so that upkeep and operators find room.
const MAX_WAITING_JOBS: usize = 16_384;
/// PostgreSQL keeps a lock for each caller of a group in a shared table of fixed size.
const MAX_GROUP_CALLERS: usize = 256;
/// Longer than PostgreSQL lets a frozen replica keep its locks.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// Nothing is known to have been stored.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("the authorization service cannot write to its store")]
    Store,
    #[error("another replica of the authorization service keeps the caller's session locked")]
    Locked,
    #[error("the caller's session is unreadable in the store; an operator must reset it")]
    Unreadable,
    #[error("the authorization service has too many of the caller's requests in progress")]
    Busy,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub idle_expiry: Duration,
    pub refusals_per_minute: u32,
}

impl Limits {
    fn idle_micros(self) -> i64 {
        self.idle_expiry.as_micros().try_into().unwrap_or(i64::MAX)
    }
}

/// What a job needs of its transaction.
#[derive(Default)]
pub(crate) struct Needs {
    /// The keys of the callers to lock. Changing the controls takes Toolgate's own.
    pub callers: Vec<String>,
    pub receipt: Option<String>,
    pub counters: Vec<i64>,
    /// The key of a caller.
    pub approvals_of: Option<String>,
    pub reach: Reach,
}

/// Which of its callers a job must have. It asks [`Transaction::has`] about the others.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Reach {
    #[default]
    All,
    /// Those whose rows can be read.
    Readable,
    /// Those that are readable and that no other replica holds.
    Available,
}

impl Needs {
    pub fn caller(key: &str) -> Self {
        Self { callers: vec![key.to_owned()], ..Self::default() }
    }

    fn obstacle(&self, transaction: &Transaction) -> Option<Unavailable> {
        let is_locked = self.callers.iter().any(|key| transaction.locked_elsewhere.contains(key));
        let is_unreadable = self.callers.iter().any(|key| transaction.unreadable.contains(key));
        match self.reach {
            Reach::All | Reach::Readable if is_locked => Some(Unavailable::Locked),
            Reach::All if is_unreadable => Some(Unavailable::Unreadable),
            _ => None,
        }
    }
}

/// Called after the commit.
type Answer = Box<dyn FnOnce() + Send>;
type Work = Box<dyn FnOnce(&Needs, &mut Transaction) -> Option<Answer> + Send>;

struct Job {
    needs: Arc<Needs>,
    work: Work,
}

impl Job {
    fn run(self, transaction: &mut Transaction) -> Option<Answer> {
        (self.work)(&self.needs, transaction)
    }
}

pub(crate) struct Writer {
    jobs: mpsc::Sender<Job>,
    controls: watch::Receiver<Arc<Controls>>,
}

impl Writer {
    pub fn start(
        runtime: &Handle,
        store: Box<dyn Transactions>,
        limits: Limits,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (jobs, waiting) = mpsc::channel(MAX_WAITING_JOBS);
        let (committed, controls) = watch::channel(Arc::default());
        runtime.spawn(write_groups(Committer::new(store, committed, limits, metrics), waiting));
        Self { jobs, controls }
    }

    /// As of this replica's latest commit. Another replica may have changed them since.
    pub fn last_controls(&self) -> Arc<Controls> {
        self.controls.borrow().clone()
    }

    /// Returns the result of `work` once all that it did is committed.
    pub async fn run<T, W>(&self, needs: Needs, mut work: W) -> Result<T, Unavailable>
    where
        T: Send + 'static,
        W: FnOnce(&mut Transaction) -> T + Send + 'static,
    {
        let needs = Arc::new(needs);
        let started = Instant::now();
        loop {
            match self.try_once(needs.clone(), work).await? {
                Ok(result) => return Ok(result),
                Err((Unavailable::Locked, undone)) if started.elapsed() < LOCK_PATIENCE => {
                    work = undone;
                    tokio::time::sleep(Duration::from_millis(1) + started.elapsed() / 8).await;
                }
                Err((obstacle, _)) => return Err(obstacle),
            }
        }
    }

    /// Work that meets an obstacle comes back with it.
    async fn try_once<T, W>(
        &self,
        needs: Arc<Needs>,
        work: W,
    ) -> Result<Result<T, (Unavailable, W)>, Unavailable>
    where
        T: Send + 'static,
        W: FnOnce(&mut Transaction) -> T + Send + 'static,
    {
        let (reply, answered) = oneshot::channel();
        let work: Work = Box::new(move |needs, transaction| {
            // A call that the filter gave up on was refused, and must not be entered as allowed.
            if reply.is_closed() {
                return None;
            }
            let result = match needs.obstacle(transaction) {
                None => Ok(work(transaction)),
                Some(obstacle) => Err((obstacle, work)),
            };
            Some(Box::new(move || drop(reply.send(result))))
        });
        self.jobs.try_send(Job { needs, work }).map_err(|_| Unavailable::Store)?;
        answered.await.map_err(|_| Unavailable::Store)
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
