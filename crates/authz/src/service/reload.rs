//! Puts new rules in force, and enters in the audit chain that it did.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use toolgate_evidence::{Detail, Entry, EntryType, timestamp};
use toolgate_policy::{Problem, Rules};

use super::{InForce, Service};
use crate::state::{Actor, Owner, Regime};
use crate::writer::{Needs, Transaction};

/// Loads that are not in the audit chain yet. Rules change even while the store is down.
#[derive(Default)]
pub(super) struct UnenteredLoads(Mutex<Vec<Load>>);

#[derive(Clone)]
struct Load {
    catalog_hashes: Vec<String>,
    bundle_hash: Option<String>,
    at: Timestamp,
    actor: Option<Actor>,
}

impl UnenteredLoads {
    fn loads(&self) -> MutexGuard<'_, Vec<Load>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service {
    /// Calls go on under the old rules meanwhile, and afterwards if the new ones do not load, or
    /// have another `bundle_hash`. Returns the new rules, and all that the operator should be
    /// warned of.
    pub async fn reload(
        &self,
        bundle_hash: Option<String>,
        actor: Option<Actor>,
    ) -> Result<(Arc<Rules>, Vec<Problem>)> {
        let _one_at_a_time = self.reloading.lock().await;
        let sources = self.sources.clone();
        let load = move || {
            let (mut sources, settings) = sources()?;
            sources.bundle_hash = bundle_hash.or(sources.bundle_hash);
            sources.load_unchanged(&settings)
        };
        let rules = tokio::task::spawn_blocking(load).await?.inspect_err(|error| {
            self.metrics.last_reload_successful.set(0);
            tracing::error!(error = format!("{error:#}"), "reload failed; the old rules stay");
        })?;
        let previous = self.in_force.send_replace(InForce::new(rules));
        self.announce_rules(Some(&previous.rules), actor);
        let rules = self.rules();
        let dropped = self.catalog_use.dropped_by(&rules);
        dropped.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.enter_loads().await;
        let warnings = [rules.warnings(), &dropped].concat();
        Ok((rules, warnings))
    }

    pub fn announce_rules(&self, previous: Option<&Rules>, actor: Option<Actor>) {
        let rules = self.rules();
        self.metrics.show_rules(&rules);
        rules.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let catalogs = Vec::from_iter(rules.catalog_hashes()).join(" ");
        let bundle = rules.bundle_hash();
        tracing::info!(catalogs, bundle, "rules loaded");

        let is_new = |hash: &&str| previous.is_none_or(|old| old.catalog(hash).is_none());
        let is_new_bundle = previous.is_none_or(|old| old.bundle_hash() != bundle);
        self.unentered_loads.loads().push(Load {
            catalog_hashes: rules.catalog_hashes().filter(is_new).map(str::to_owned).collect(),
            bundle_hash: is_new_bundle.then(|| bundle.to_owned()),
            at: Timestamp::now(),
            actor,
        });
    }

    /// What cannot be entered now stays for the next try.
    pub async fn enter_loads(&self) {
        let loads = std::mem::take(&mut *self.unentered_loads.loads());
        if loads.is_empty() {
            return;
        }
        let (rules, entered) = (self.rules(), loads.clone());
        let enter = move |transaction: &mut Transaction| {
            entered.iter().for_each(|load| load.record(transaction, &rules));
        };
        if self.writer.run(Needs::caller(Owner::TOOLGATE), enter).await.is_err() {
            self.unentered_loads.loads().splice(..0, loads);
        }
    }
}

impl Load {
    fn record(&self, transaction: &mut Transaction, rules: &Rules) {
        let observed_at = timestamp(self.at);
        let mut record = |entry_type, catalog_hash, bundle_hash| {
            let actor = self.actor.as_ref().map(Actor::detail).unwrap_or_default();
            let observed_at = Some(observed_at.as_str());
            let detail = Detail { catalog_hash, bundle_hash, observed_at, ..actor };
            let entry = Entry { entry_type, detail, ..Entry::default() };
            transaction.record(&Owner::toolgate(), Regime::of(rules), entry, &[]);
        };
        for hash in &self.catalog_hashes {
            record(EntryType::CatalogLoaded, Some(hash.as_str()), None);
        }
        if let Some(hash) = &self.bundle_hash {
            record(EntryType::BundleLoaded, None, Some(hash.as_str()));
        }
    }
}
