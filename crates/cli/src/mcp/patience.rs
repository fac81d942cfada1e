//! Bounds each wait, and cuts it short on a signal, so that sessions can still be ended.

use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::failure::Failure;

#[derive(Clone)]
pub struct Patience {
    limit: Duration,
    interrupted: watch::Receiver<bool>,
}

impl Patience {
    /// Takes over SIGINT and SIGTERM.
    pub fn new(limit: Duration) -> Result<Self> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (sender, interrupted) = watch::channel(false);
        tokio::spawn(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            sender.send_replace(true);
        });
        Ok(Self { limit, interrupted })
    }

    /// If so, a wait that ended says nothing about the server.
    pub fn was_interrupted(&self) -> bool {
        *self.interrupted.borrow()
    }

    pub async fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut interrupted = self.interrupted.clone();
        let outcome = tokio::select! {
            biased;
            _ = interrupted.wait_for(|interrupted| *interrupted) => None,
            outcome = tokio::time::timeout(self.limit, work) => outcome.ok(),
        };
        outcome.ok_or(Failure::Late(self.limit))
    }
}
