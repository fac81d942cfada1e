//! A request for approval, from its announcement to its decision or its expiry.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use toolgate_admin::{ApprovalStatus as Status, Operator, Vote};
use toolgate_evidence::{Detail, Entry, EntryType};
use toolgate_policy::Rules;

use super::Service;
use super::detail::{describe_approval, shortened};
use crate::state::{Actor, Approval, Owner, Regime, Undecidable};
use crate::writer::{Needs, Reach, Transaction, Unavailable};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
pub(crate) struct ApprovalLimits {
    /// Of a request, and again of its approval.
    pub expiry: Duration,
    pub wait: Duration,
    pub open_per_caller: usize,
}

impl ApprovalLimits {
    pub fn expiry_from(self, now: Timestamp) -> Timestamp {
        now.checked_add(self.expiry).unwrap_or(Timestamp::MAX)
    }
}

impl Service {
    /// For a request that a call has just opened or spent.
    pub(super) fn announce_approval(&self, approval: Approval) {
        if approval.status == Status::Spent {
            return self.metrics.count_approval("spent");
        }
        self.metrics.count_approval("requested");
        let Approval { id, caller, tool, .. } = &approval;
        tracing::info!(
            id,
            caller,
            tool,
            groups = approval.awaited_groups(),
            "a call needs approval"
        );
        if self.webhook.as_ref().is_some_and(|webhook| webhook.try_send(approval).is_err()) {
            self.metrics.webhook_failures.inc();
        }
    }

    /// Returns at once if too many calls wait already. Another replica may take the decision.
    pub(super) async fn await_decision(&self, approval: &Approval, deadline: Instant) {
        let Some(_place) = self.waiting_room.take(&approval.caller, 1) else { return };
        while Instant::now() + POLL_INTERVAL < deadline && !self.stopping.load(Ordering::Relaxed) {
            tokio::time::sleep(POLL_INTERVAL).await;
            let Approval { id, caller, .. } = approval.clone();
            // It changes nothing, and so needs no lock.
            let needs =
                Needs { approvals_of: Some(Owner::key_of(&caller, None)), ..Needs::default() };
            let is_pending = move |transaction: &mut Transaction| {
                let mut approvals = transaction.ledger.approvals_of(&caller);
                approvals
                    .any(|it| it.id == id && it.status_at(transaction.now()) == Status::Pending)
            };
            if self.writer.run(needs, is_pending).await != Ok(true) {
                return;
            }
        }
    }

    /// `last_seen` is the request as the operator's route has just read it.
    pub(crate) async fn decide_approval(
        &self,
        last_seen: Approval,
        operator: Operator,
        mut vote: Vote,
    ) -> Result<Result<Approval, Undecidable>, Unavailable> {
        let (rules, limits, approves) = (self.rules(), self.approvals, vote.approves);
        let needs = needs_of(&last_seen);
        let decide = move |transaction: &mut Transaction| {
            vote.at = transaction.now();
            let current =
                transaction.ledger.approvals_of(&last_seen.caller).find(|it| it.id == last_seen.id);
            let Some(mut approval) = current.cloned() else {
                let closed = Some(last_seen.status_at(vote.at)).filter(|it| *it != Status::Pending);
                return Err(Undecidable::Settled(
                    closed.map_or("decided".into(), |it| it.to_string()),
                ));
            };
            approval.decide(&operator, &vote)?;
            if approves && approval.bundle_hash != rules.bundle_hash() {
                return Err(Undecidable::Outdated);
            }
            if approval.status != Status::Pending {
                approval.expires_at = limits.expiry_from(vote.at);
            }
            let why = if approves { EntryType::ApprovalGranted } else { EntryType::ApprovalDenied };
            record(transaction, &rules, why, &approval, Some(&vote));
            transaction.ledger.update(approval.clone());
            Ok(approval)
        };
        let decided = self.writer.run(needs, decide).await?;
        if decided.is_ok() {
            self.metrics.count_approval(if approves { "approved" } else { "denied" });
        }
        Ok(decided)
    }

    /// Silence denies.
    pub(crate) async fn expire_approval(&self, due: Approval) -> Result<(), Unavailable> {
        let rules = self.rules();
        let needs = Needs { reach: Reach::Available, ..needs_of(&due) };
        let keys = needs.callers.clone();
        let expire = move |transaction: &mut Transaction| {
            let now = transaction.now();
            let is_due = |it: &&Approval| it.id == due.id && !it.is_live(now);
            let mut approval = transaction.ledger.approvals_of(&due.caller).find(is_due)?.clone();
            keys.iter().all(|key| transaction.has(key)).then_some(())?;
            approval.status = approval.status_at(now);
            let status = approval.status;
            if status == Status::Expired {
                record(transaction, &rules, EntryType::ApprovalExpired, &approval, None);
            }
            transaction.ledger.close(approval);
            Some(status)
        };
        if self.writer.run(needs, expire).await? == Some(Status::Expired) {
            self.metrics.count_approval("expired");
        }
        Ok(())
    }
}

fn needs_of(approval: &Approval) -> Needs {
    let key = Owner::key_of(&approval.caller, None);
    let callers = vec![key.clone(), Owner::TOOLGATE.into()];
    Needs { callers, approvals_of: Some(key), ..Needs::default() }
}

/// In Toolgate's own chain, under the id of the call that asked.
fn record(
    transaction: &mut Transaction,
    rules: &Rules,
    why: EntryType,
    approval: &Approval,
    vote: Option<&Vote>,
) {
    let actor = vote.map(|vote| Actor::new(Some(&vote.by), None));
    let policies =
        Vec::from_iter(approval.needs.iter().map(|need| need.policy.as_str())).join(", ");
    let (caller, approvers) = (Owner::shown(&approval.caller), approval.approvers());
    let detail = Detail {
        agent: Some(&caller),
        reason: vote.and_then(|vote| vote.note.as_deref()).map(shortened),
        ..actor.as_ref().map(Actor::detail).unwrap_or_default()
    };
    let entry = Entry {
        entry_type: why,
        call_id: Some(&approval.call_id),
        tool_name: Some(&approval.tool),
        server: Some(&approval.server),
        rule: Some(&policies),
        detail: describe_approval(detail, Some(approval), &approvers),
        ..Entry::default()
    };
    transaction.record(&Owner::toolgate(), Regime::of(rules), entry, &[]);
}
