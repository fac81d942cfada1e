//! Deletes old sessions, in two steps. One commit marks sessions as deleted and enters their count
//! in the chain, so no crash can part the two. Their rows are then removed a few at a time.

use std::time::Instant;

use anyhow::Result;
use toolgate_evidence::{Detail, Entry, EntryType};

use super::upkeep::SWEEP;
use crate::service::Service;
use crate::state::{Owner, Regime};
use crate::store::Store;
use crate::writer::{Needs, Transaction};

const SESSIONS_AT_ONCE: i64 = 500;

pub(super) async fn delete_closed_before(service: &Service, cutoff: i64) -> Result<()> {
    loop {
        let deletions = service.writer.run(Needs::default(), |it| it.controls().deletions).await?;
        let old = service.archive.for_upkeep(SWEEP, move |reader| {
            reader.store.sealed_sessions_closed_before(cutoff, SESSIONS_AT_ONCE)
        });
        let old = old.await?;
        if old.is_empty() {
            return Ok(());
        }
        let rules = service.rules();
        let delete = move |transaction: &mut Transaction| {
            // Another replica may have counted the same sessions meanwhile.
            if transaction.controls().deletions != deletions {
                return;
            }
            transaction.delete_sessions(&old);
            let count = Some(old.len() as u64);
            let detail = Detail { count, reason: Some("retention"), ..Detail::default() };
            let entry =
                Entry { entry_type: EntryType::SessionsDeleted, detail, ..Entry::default() };
            transaction.record(&Owner::toolgate(), Regime::of(&rules), entry, &[]);
        };
        service.writer.run(Needs::caller(Owner::TOOLGATE), delete).await?;
        purge(service).await?;
    }
}

pub(super) async fn delete_tallies_before(service: &Service, cutoff: i64) -> Result<()> {
    service
        .archive
        .for_upkeep(SWEEP, move |it| it.store.forget_callers_seen_before(cutoff))
        .await?;
    repeat_gently(service, move |store| store.prune_tallies(cutoff)).await
}

pub(super) async fn purge(service: &Service) -> Result<()> {
    repeat_gently(service, Store::purge).await
}

/// Until `step` returns false.
async fn repeat_gently(
    service: &Service,
    step: impl Fn(&mut Store) -> Result<bool> + Copy + Send + 'static,
) -> Result<()> {
    loop {
        let started = Instant::now();
        if !service.archive.for_upkeep(SWEEP, move |reader| step(reader.store)).await? {
            return Ok(());
        }
        // SQLite has one write lock and no queue for it, so calls need gaps to get their turn.
        tokio::time::sleep(started.elapsed()).await;
    }
}
