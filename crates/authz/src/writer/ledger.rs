//! The counters and approvals of a transaction. Each is safe under its caller's lock.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use toolgate_admin::ApprovalStatus;
use toolgate_policy::{Amount, Limit};

use super::clock::Moment;
use crate::state::{Approval, Counter, Owner};
use crate::store::{ApprovalRow, Arguments, Changes, CounterRow, StoredApproval, StoredCounter};

pub(crate) struct Ledger {
    moment: Moment,
    /// `None` for one that cannot be read.
    counters: HashMap<i64, Option<Counter>>,
    /// With the time at which each expires.
    changed_counters: BTreeMap<i64, i64>,
    /// Those of the locked callers that are not closed.
    approvals: Vec<Approval>,
    changed_approvals: BTreeMap<String, Change>,
}

#[derive(Default)]
struct Change {
    /// Present for a new request.
    sealed_arguments: Option<Vec<u8>>,
    is_closed: bool,
}

impl Ledger {
    pub(super) fn new(
        counters: Vec<StoredCounter>,
        approvals: Vec<StoredApproval>,
        moment: Moment,
    ) -> Self {
        let read = |row: StoredApproval| serde_json::from_str(&row.state).ok();
        Self {
            moment,
            counters: counters
                .into_iter()
                .map(|row| (row.id, Counter::decode(&row.uses)))
                .collect(),
            changed_counters: BTreeMap::new(),
            // One that cannot be read admits nothing.
            approvals: approvals.into_iter().filter_map(read).collect(),
            changed_approvals: BTreeMap::new(),
        }
    }

    /// A counter that cannot be read counts as full, until it expires.
    pub fn used(&self, id: i64, limit: &Limit) -> Amount {
        match self.counters.get(&id) {
            Some(Some(counter)) => counter.used(limit, self.moment.earliest),
            Some(None) => limit.most,
            None => Amount::default(),
        }
    }

    /// `None` if there will never be room for the amount.
    pub fn wait_for(&self, id: i64, limit: &Limit, amount: Amount) -> Option<std::time::Duration> {
        match self.counters.get(&id) {
            Some(Some(counter)) => counter.wait_for(limit, amount, self.moment.earliest),
            _ => (amount <= limit.most).then_some(limit.window),
        }
    }

    pub fn count(&mut self, id: i64, limit: &Limit, amount: Amount) {
        let Moment { earliest, shared, .. } = self.moment;
        if let Some(counter) = self.counters.entry(id).or_insert_with(|| Some(Counter::default())) {
            counter.add(limit, amount, earliest, shared);
            self.changed_counters.insert(id, counter.expires_at(limit));
        }
    }

    pub fn approvals_of<'l>(&'l self, caller: &'l str) -> impl Iterator<Item = &'l Approval> {
        let is_closed = |id| self.changed_approvals.get(id).is_some_and(|it: &Change| it.is_closed);
        self.approvals.iter().filter(move |it| it.caller == caller && !is_closed(&it.id))
    }

    pub fn open(&mut self, approval: Approval, sealed_arguments: Vec<u8>) {
        let change = Change { sealed_arguments: Some(sealed_arguments), is_closed: false };
        self.changed_approvals.insert(approval.id.clone(), change);
        self.approvals.push(approval);
    }

    pub fn update(&mut self, approval: Approval) {
        self.changed_approvals.entry(approval.id.clone()).or_default();
        self.approvals.retain(|other| other.id != approval.id);
        self.approvals.push(approval);
    }

    /// No call will meet it again.
    pub fn close(&mut self, approval: Approval) {
        self.changed_approvals.entry(approval.id.clone()).or_default().is_closed = true;
        self.update(approval);
    }

    pub(super) fn finish(mut self, changes: &mut Changes) -> Result<()> {
        for (id, expires_at) in self.changed_counters {
            let counter = self.counters.get(&id).and_then(Option::as_ref);
            changes.counters.extend(counter.map(|it| CounterRow {
                id,
                expires_at,
                uses: it.encode(),
            }));
        }
        for approval in self.approvals {
            let Some(change) = self.changed_approvals.remove(&approval.id) else { continue };
            changes.approvals.push(ApprovalRow {
                caller_key: Owner::key_of(&approval.caller, None),
                requested_at: approval.requested_at.as_microsecond(),
                expires_at: (!change.is_closed).then(|| approval.expires_at.as_microsecond()),
                state: serde_json::to_string(&approval)?,
                arguments: match approval.status {
                    ApprovalStatus::Pending => {
                        change.sealed_arguments.map_or(Arguments::Kept, Arguments::New)
                    }
                    _ => Arguments::Erased,
                },
                id: approval.id,
            });
        }
        Ok(())
    }
}
