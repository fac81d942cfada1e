//! An operator shuts a caller out, and lets it in again.

use toolgate_admin::Suspension;
use toolgate_evidence::{Detail, Entry, EntryType};
use toolgate_policy::Rules;

use super::Service;
use crate::state::{Actor, Owner, Regime};
use crate::writer::{Needs, Transaction, Unavailable};

/// Every replica holds them all.
pub(crate) const MAX_SUSPENSIONS: usize = 10_000;

impl Service {
    /// `None` if too many callers are suspended.
    pub(crate) async fn suspend(
        &self,
        caller: String,
        reason: Option<String>,
        actor: Actor,
    ) -> Result<Option<Suspension>, Unavailable> {
        let rules = self.rules();
        let suspend = move |transaction: &mut Transaction| {
            let suspensions = &transaction.controls().suspensions;
            if suspensions.len() >= MAX_SUSPENSIONS && !suspensions.contains_key(&caller) {
                return None;
            }
            record(
                transaction,
                &rules,
                EntryType::CallerSuspended,
                &caller,
                reason.as_deref(),
                &actor,
            );
            let suspended_at = transaction.now();
            let suspension = Suspension {
                caller: caller.clone(),
                reason,
                suspended_by: actor.name,
                suspended_at,
            };
            transaction.controls_mut().suspensions.insert(caller, suspension.clone());
            Some(suspension)
        };
        self.writer.run(Needs::caller(Owner::TOOLGATE), suspend).await
    }

    /// `None` if the caller was not suspended.
    pub(crate) async fn resume(
        &self,
        caller: String,
        actor: Actor,
    ) -> Result<Option<Suspension>, Unavailable> {
        let rules = self.rules();
        let resume = move |transaction: &mut Transaction| {
            transaction.controls().suspensions.get(&caller)?;
            record(transaction, &rules, EntryType::CallerResumed, &caller, None, &actor);
            transaction.controls_mut().suspensions.remove(&caller)
        };
        self.writer.run(Needs::caller(Owner::TOOLGATE), resume).await
    }
}

fn record(
    transaction: &mut Transaction,
    rules: &Rules,
    entry_type: EntryType,
    caller: &str,
    reason: Option<&str>,
    actor: &Actor,
) {
    let caller = Owner::shown(caller);
    let detail = Detail { agent: Some(&caller), reason, ..actor.detail() };
    let entry = Entry { entry_type, detail, ..Entry::default() };
    transaction.record(&Owner::toolgate(), Regime::of(rules), entry, &[]);
}
