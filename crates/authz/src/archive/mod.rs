//! Reads and seals what the writer wrote, on connections and threads of its own.

mod approvals;
mod decided;
mod key;
mod search;
mod sessions;
mod summary;
mod tallies;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use toolgate_evidence::Signer;

use crate::capacity::{Awaited, Lane};
use crate::metrics::Metrics;
use crate::store::{Location, Store};
pub(crate) use key::find_signer;
pub(crate) use search::Browsed;

const OPERATORS_THREADS: usize = 3;
/// Signing goes on while retention works.
const UPKEEP_THREADS: usize = 2;
const MAX_LIMIT: i64 = 10_000;

pub(crate) struct Archive {
    shared: Arc<Shared>,
    operators: Lane,
    upkeep: Lane,
}

struct Shared {
    location: Location,
    /// The lanes bound how many there are.
    idle: Mutex<Vec<Store>>,
    signer: Signer,
    metrics: Arc<Metrics>,
}

/// One connection, for one piece of work. Every method blocks.
pub(crate) struct Reader<'a> {
    pub store: &'a mut Store,
    awaited: &'a Awaited,
    signer: &'a Signer,
    metrics: &'a Metrics,
}

impl Archive {
    pub fn new(location: Location, first: Store, signer: Signer, metrics: Arc<Metrics>) -> Self {
        Self {
            shared: Arc::new(Shared { location, idle: Mutex::new(vec![first]), signer, metrics }),
            operators: Lane::new(OPERATORS_THREADS),
            upkeep: Lane::new(UPKEEP_THREADS),
        }
    }

    pub fn public_key(&self) -> String {
        self.shared.signer.public_key()
    }

    pub fn signer(&self) -> &Signer {
        &self.shared.signer
    }

    /// Operators take turns, and long work stops when its operator has left.
    pub async fn for_operator<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Reader<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        self.operators.run(name, move |awaited| shared.read(awaited, work)).await?
    }

    pub async fn for_upkeep<T: Send + 'static>(
        &self,
        task: &str,
        work: impl FnOnce(&mut Reader<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        self.upkeep.run(task, move |awaited| shared.read(awaited, work)).await?
    }
}

impl Shared {
    fn read<T>(
        &self,
        awaited: &Awaited,
        work: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let idle = self.idle().pop();
        let mut store = idle.map_or_else(|| self.location.connect(), Ok)?;
        let Self { signer, metrics, .. } = self;
        let result = work(&mut Reader { store: &mut store, awaited, signer, metrics });
        self.idle().push(store);
        result
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Store>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn bounded(limit: Option<i64>) -> i64 {
    limit.unwrap_or(100).clamp(1, MAX_LIMIT)
}
