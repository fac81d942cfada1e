//! What the service does, whichever port asks for it: each operation ends in a job for the writer.

mod admission;
mod approval;
mod cache;
mod call;
mod catalog_use;
mod check;
mod detail;
mod exception;
mod list;
mod received;
mod reload;
mod report;
mod response;
mod suspension;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tokio::sync::{Mutex, mpsc, watch};
use toolgate_policy::{PolicySettings, Rules};

use crate::archive::Archive;
use crate::capacity::{Lane, Room};
use crate::metrics::Metrics;
use crate::secrets::Secrets;
use crate::sources::Sources;
use crate::state::{Approval, Labels};
use crate::writer::Writer;
pub(crate) use approval::ApprovalLimits;
use cache::Cache;
use catalog_use::CatalogUse;
pub(crate) use check::{Answer, Asked};
pub(crate) use exception::{check_text, exceptions_for, remove_exceptions};
use list::{ListKey, Listed};
pub(crate) use received::Received;
use reload::UnenteredLoads;
pub(crate) use suspension::MAX_SUSPENSIONS;

/// Twice the largest request that a filter can be configured to take.
const ROOM_BYTES: usize = 64 << 20;
const LISTS_BYTES: usize = 32 << 20;
const LABELS_BYTES: usize = 8 << 20;
/// Well below the 1,024 requests that Envoy lets a cluster have in progress.
const MAX_WAITING_CALLS: usize = 256;
const MAX_LANE_THREADS: usize = 4;

/// Says what to load, at each reload.
pub(crate) type FindSources = Arc<dyn Fn() -> Result<(Sources, PolicySettings)> + Send + Sync>;

/// What a service needs besides its rules and its store.
pub(crate) struct Setup {
    pub sources: FindSources,
    pub secrets: Secrets,
    pub hash_arguments: bool,
    pub approvals: ApprovalLimits,
    pub webhook: Option<mpsc::Sender<Approval>>,
}

pub(crate) struct Service {
    pub writer: Writer,
    pub archive: Archive,
    pub metrics: Arc<Metrics>,
    pub stopping: AtomicBool,
    pub secrets: Arc<Secrets>,
    hash_arguments: bool,
    approvals: ApprovalLimits,
    webhook: Option<mpsc::Sender<Approval>>,
    sources: FindSources,
    in_force: watch::Sender<Arc<InForce>>,
    /// Held through a reload, so that an older one cannot finish after a newer.
    reloading: Mutex<()>,
    unentered_loads: UnenteredLoads,
    catalog_use: CatalogUse,
    /// By callers' keys. Only a guess, which the writer checks.
    last_labels: Cache<String, Labels>,
    room: Room,
    /// For the calls that wait for an approver.
    waiting_room: Room,
    slow_calls: Lane,
    new_lists: Lane,
}

/// The rules, with the lists that were made under them.
struct InForce {
    rules: Arc<Rules>,
    lists: Cache<ListKey, Listed>,
}

impl InForce {
    fn new(rules: Rules) -> Arc<Self> {
        Arc::new(Self { rules: Arc::new(rules), lists: Cache::new(LISTS_BYTES) })
    }
}

impl Service {
    pub fn new(
        rules: Rules,
        writer: Writer,
        archive: Archive,
        metrics: Arc<Metrics>,
        setup: Setup,
    ) -> Self {
        let Setup { sources, secrets, hash_arguments, approvals, webhook } = setup;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = (cores / 2).clamp(1, MAX_LANE_THREADS);
        Self {
            writer,
            archive,
            metrics,
            stopping: false.into(),
            secrets: Arc::new(secrets),
            hash_arguments,
            approvals,
            webhook,
            sources,
            in_force: watch::Sender::new(InForce::new(rules)),
            reloading: Mutex::default(),
            unentered_loads: UnenteredLoads::default(),
            catalog_use: CatalogUse::default(),
            last_labels: Cache::new(LABELS_BYTES),
            room: Room::new(ROOM_BYTES),
            waiting_room: Room::new(MAX_WAITING_CALLS),
            slow_calls: Lane::new(threads),
            new_lists: Lane::new(threads),
        }
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.in_force().rules.clone()
    }

    pub fn is_ready(&self) -> bool {
        self.metrics.store_up.get() == 1 && !self.stopping.load(Ordering::Relaxed)
    }

    fn in_force(&self) -> Arc<InForce> {
        self.in_force.borrow().clone()
    }
}
