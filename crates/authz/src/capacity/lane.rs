//! A few threads for one kind of slow work, on which callers take turns.
//!
//! A caller first waits behind its own work, and only then joins the common queue. So whoever
//! comes with one piece of work waits for little of anybody else's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::Result;
use tokio::sync::Semaphore;

pub(crate) struct Lane {
    threads: Arc<Semaphore>,
    threads_for_one: usize,
    by_caller: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Lets long work see that nobody waits for it any more.
pub(crate) struct Awaited(Weak<()>);

impl Awaited {
    pub fn check(&self) -> Result<()> {
        anyhow::ensure!(self.0.strong_count() > 0, "nobody waits for the answer");
        Ok(())
    }
}

impl Lane {
    /// Of several threads, one caller can have all but one.
    pub fn new(threads: usize) -> Self {
        Self {
            threads: Arc::new(Semaphore::new(threads)),
            threads_for_one: threads.saturating_sub(1).max(1),
            by_caller: Mutex::default(),
        }
    }

    /// If this is dropped before the work's turn, the work is never begun.
    pub async fn run<T: Send + 'static>(
        &self,
        caller: &str,
        work: impl FnOnce(&Awaited) -> T + Send + 'static,
    ) -> Result<T> {
        let own = self.queue_of(caller).acquire_owned().await?;
        let thread = self.threads.clone().acquire_owned().await?;
        let waiting = Arc::new(());
        let awaited = Awaited(Arc::downgrade(&waiting));
        let work = move || {
            let _turn = (own, thread);
            work(&awaited)
        };
        Ok(tokio::task::spawn_blocking(work).await?)
    }

    fn queue_of(&self, caller: &str) -> Arc<Semaphore> {
        let mut queues = self.queues();
        if let Some(queue) = queues.get(caller).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let queue = Arc::new(Semaphore::new(self.threads_for_one));
        queues.insert(caller.to_owned(), Arc::downgrade(&queue));
        queue
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<String, Weak<Semaphore>>> {
        self.by_caller.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_newcomer_passes_a_callers_backlog_and_abandoned_work_is_not_begun() {
        let lane = Lane::new(1);
        let (done, order) = mpsc::channel();
        let (open, gate) = mpsc::channel::<()>();
        let mut first = Box::pin(lane.run("busy", move |_| gate.recv()));
        assert!(first.as_mut().now_or_never().is_none());
        let callers = ["busy", "busy", "gone", "quiet"];
        let mut waiting = Vec::from(callers.map(|caller| {
            let done = done.clone();
            let mut work = Box::pin(lane.run(caller, move |_| done.send(caller)));
            assert!(work.as_mut().now_or_never().is_none());
            work
        }));
        drop((waiting.remove(2), open));
        join_all(waiting).await;
        assert_eq!(Vec::from_iter(order.try_iter()), ["quiet", "busy", "busy"]);
    }
}
