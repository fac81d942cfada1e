//! Work that no call waits for. A task that fails is tried again at its next turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::time::sleep;

use super::retention;
use crate::archive::Reader;
use crate::service::{Service, remove_exceptions};
use crate::sources::{Sources, Stamp};
use crate::state::Owner;
use crate::store::Store;
use crate::writer::{Needs, Reach, Transaction};

const SECOND: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Longer than a filter goes on sending one report again, and than a ticket is good.
const RECEIPT_LIFE: Duration = Duration::from_secs(3600);
const CLOSED_APPROVAL_LIFE: Duration = Duration::from_hours(24);
const CALLERS_AT_ONCE: i64 = 200;

const EVERY_SECOND: &str = "every second";
pub(super) const SWEEP: &str = "sweep";

pub(super) fn keep_tidy(mut store: Store) -> Result<()> {
    std::thread::Builder::new().name("checkpoint".into()).spawn(move || {
        loop {
            std::thread::sleep(SECOND);
            if let Err(error) = store.tidy() {
                tracing::warn!(error = format!("{error:#}"), "a checkpoint failed");
                std::thread::sleep(10 * SECOND);
            }
        }
    })?;
    Ok(())
}

/// Probes the store, and enters in the chain what has come due.
pub(super) async fn keep_current(service: Arc<Service>) {
    loop {
        let rules = service.rules();
        let metrics = service.metrics.clone();
        let probe = move |transaction: &mut Transaction| {
            let now = transaction.now();
            if transaction.has(Owner::TOOLGATE) {
                if metrics.store_up.get() == 0 {
                    // A full disk can still be read, so only a write shows that the store is back.
                    transaction.controls_mut();
                }
                remove_exceptions(transaction, &rules, None, |it| it.expires_at <= now);
            }
            let controls = transaction.controls();
            metrics.callers_suspended.set(controls.suspensions.len() as u64);
            metrics.exceptions_active.set(controls.live_exceptions(now).count() as u64);
            let blocks = controls.drift.blocks().filter(|block| block.applies_under(&rules));
            metrics.drift_blocks.set(blocks.count() as u64);
        };
        let needs = Needs { reach: Reach::Available, ..Needs::caller(Owner::TOOLGATE) };
        if service.writer.run(needs, probe).await.is_ok() {
            service.enter_loads().await;
        }
        sleep(SECOND).await;
    }
}

/// Enters counted refusals, signs closed sessions, and notes the times of new entries.
pub(super) async fn keep_evidence(service: Arc<Service>) {
    loop {
        let has_more = service.is_ready() && warn_of(tend_evidence(&service).await) == Some(true);
        if !has_more {
            sleep(SECOND).await;
        }
    }
}

/// Returns whether there may be more to do.
async fn tend_evidence(service: &Service) -> Result<bool> {
    let now = Timestamp::now().as_microsecond();
    let tend = service.archive.for_upkeep(EVERY_SECOND, move |reader| {
        let has_more = reader.seal_closed()? | reader.store.note_spans()?;
        Ok((has_more, reader.store.callers_with_counts_due(now, CALLERS_AT_ONCE)?))
    });
    let (has_more, due) = tend.await?;
    catch_up(service, due).await?;
    Ok(has_more)
}

pub(super) async fn keep_tallies(service: Arc<Service>) {
    loop {
        let started = Instant::now();
        let tally = service.archive.for_upkeep(EVERY_SECOND, |reader| reader.tally_new_entries());
        let has_more = service.is_ready() && warn_of(tally.await) == Some(true);
        // While it catches up with a large store, calls need gaps to get their turn.
        sleep(if has_more { started.elapsed() } else { SECOND }).await;
    }
}

/// Erases the arguments of requests that nobody has decided.
pub(super) async fn expire_approvals(service: Arc<Service>) {
    loop {
        sleep(SECOND).await;
        if !service.is_ready() {
            continue;
        }
        let now = Timestamp::now().as_microsecond();
        let look = service.archive.for_upkeep(EVERY_SECOND, move |reader| {
            Ok((reader.approvals_due(now)?, reader.store.count_pending_approvals()?))
        });
        let Some((due, pending)) = warn_of(look.await) else { continue };
        service.metrics.approvals_pending.set(pending);
        for approval in due {
            warn_of(service.expire_approval(approval).await.map_err(Into::into));
        }
    }
}

/// Closes idle sessions, and deletes old ones.
pub(super) async fn sweep(
    service: Arc<Service>,
    idle_expiry: Duration,
    retention: Option<Duration>,
) {
    let interval = SWEEP_INTERVAL.min(idle_expiry).min(retention.unwrap_or(SWEEP_INTERVAL));
    loop {
        sleep(interval.max(SECOND)).await;
        let moment = service.writer.run(Needs::default(), |it| it.moment()).await;
        let Ok(now) = moment.map(|moment| moment.earliest) else { continue };
        let ago = |duration: Duration| {
            now.saturating_sub(duration.as_micros().try_into().unwrap_or(i64::MAX))
        };
        warn_of(close_idle(&service, ago(idle_expiry)).await);
        let cutoff = ago(RECEIPT_LIFE);
        warn_of(
            service
                .archive
                .for_upkeep(SWEEP, move |it| it.store.delete_receipts_before(cutoff))
                .await,
        );
        let prune = move |it: &mut Reader<'_>| it.store.delete_sign_ins_expired_by(now);
        warn_of(service.archive.for_upkeep(SWEEP, prune).await);
        let cutoff = ago(CLOSED_APPROVAL_LIFE);
        let prune = move |it: &mut Reader<'_>| it.store.prune_ledger(now, cutoff, CALLERS_AT_ONCE);
        while warn_of(service.archive.for_upkeep(SWEEP, prune).await) == Some(true) {}
        // Also without retention, for what an earlier run counted as deleted.
        warn_of(retention::purge(&service).await);
        if let Some(retention) = retention {
            warn_of(retention::delete_closed_before(&service, ago(retention)).await);
            warn_of(retention::delete_tallies_before(&service, ago(retention)).await);
        }
    }
}

async fn close_idle(service: &Service, cutoff: i64) -> Result<()> {
    let mut after = String::new();
    loop {
        let idle = service.archive.for_upkeep(SWEEP, move |reader| {
            reader.store.callers_last_seen_before(cutoff, &after, CALLERS_AT_ONCE)
        });
        let idle = idle.await?;
        let Some(last) = idle.last() else { return Ok(()) };
        after = last.clone();
        catch_up(service, idle).await?;
    }
}

async fn catch_up(service: &Service, callers: Vec<String>) -> Result<()> {
    if callers.is_empty() {
        return Ok(());
    }
    let needs = Needs { callers: callers.clone(), reach: Reach::Available, ..Needs::default() };
    let rules = service.rules();
    let catch_up = move |transaction: &mut Transaction| {
        for key in &callers {
            if transaction.has(key) {
                transaction.catch_up(key, &rules);
            }
        }
    };
    Ok(service.writer.run(needs, catch_up).await?)
}

/// Waits for the files to be still, since half a bundle may permit more than the whole.
pub(super) async fn watch_sources(service: Arc<Service>, sources: Sources, mut loaded: Stamp) {
    let mut previous = loaded.clone();
    loop {
        sleep(SECOND).await;
        let sources = sources.clone();
        let Ok(stamp) = tokio::task::spawn_blocking(move || sources.stamp()).await else { return };
        if stamp == previous && stamp != loaded {
            loaded = stamp.clone();
            // A failure is logged and counted.
            let _ = service.reload(None, None).await;
        }
        previous = stamp;
    }
}

pub(super) fn warn_of<T>(result: Result<T>) -> Option<T> {
    let warn = |error: &anyhow::Error| {
        tracing::warn!(error = format!("{error:#}"), "upkeep of the store failed");
    };
    result.inspect_err(warn).ok()
}
