//! The OpenID provider's public keys and metadata, fetched when they are needed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use openidconnect::core::CoreProviderMetadata;
use tokio::sync::{Mutex, watch};

use super::provider::Provider;

/// A key that the provider has withdrawn is trusted for at most this long.
const LIFE: Duration = Duration::from_mins(5);
/// Anybody can bring a token with an unknown key.
const FETCH_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Keys {
    pub provider: Provider,
    fetched: watch::Sender<Option<(Instant, CoreProviderMetadata)>>,
    /// Held through a fetch.
    last_try: Arc<Mutex<Option<Instant>>>,
}

impl Keys {
    pub fn of(provider: Provider) -> Arc<Self> {
        Arc::new(Self { provider, fetched: watch::Sender::new(None), last_try: Arc::default() })
    }

    pub async fn current(self: &Arc<Self>) -> Option<CoreProviderMetadata> {
        match self.held() {
            Some(keys) => Some(keys),
            None => self.fresh().await,
        }
    }

    /// Fetches them, unless that was tried a moment ago.
    pub async fn fresh(self: &Arc<Self>) -> Option<CoreProviderMetadata> {
        let mut last_try = self.last_try.clone().lock_owned().await;
        if last_try.is_none_or(|at| at.elapsed() >= FETCH_INTERVAL) {
            let keys = self.clone();
            // In a task, so that a client cannot cut it short by leaving.
            let fetch = tokio::spawn(async move {
                keys.fetch().await;
                *last_try = Some(Instant::now());
            });
            let _ = fetch.await;
        }
        self.held()
    }

    async fn fetch(&self) {
        match self.provider.discover().await {
            Ok(found) => drop(self.fetched.send_replace(Some((Instant::now(), found)))),
            Err(error) => tracing::warn!(error = format!("{error:#}"), "no keys for ID tokens"),
        }
    }

    fn held(&self) -> Option<CoreProviderMetadata> {
        let fetched = self.fetched.borrow();
        fetched.as_ref().filter(|(at, _)| at.elapsed() < LIFE).map(|(_, keys)| keys.clone())
    }
}
