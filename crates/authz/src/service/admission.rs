//! Weighs a call's conditions against the caller's counts and approvals, inside the writer.

use std::time::Duration;

use jiff::Timestamp;
use toolgate_admin::ApprovalStatus as Status;
use toolgate_policy::{Condition, Limit, Standing, Terms, ids_of, reasons_of};
use toolgate_wire::{Cause, ErrorCode};
use uuid::Uuid;

use super::ApprovalLimits;
use super::check::Recorder;
use crate::decision::{CallDecision, CallQuestion, Refusal, Request};
use crate::state::{Approval, Need, Owner};
use crate::store::counter_id;
use crate::writer::{Needs, Transaction};

/// An approver must be able to read all of them.
const MAX_APPROVAL_ARGUMENTS_BYTES: usize = 256 << 10;

/// What the conditions made of a call.
#[derive(Default)]
pub(super) struct Admission {
    pub refusal: Option<Refusal>,
    /// The rules that stopped the call.
    pub policies: Vec<String>,
    pub shadow: Vec<String>,
    /// The request that the call opened, met or spent.
    pub approval: Option<Approval>,
    pub is_new_request: bool,
    pub is_later_round: bool,
}

impl Admission {
    /// The request that the call repeats, if nobody has decided it yet.
    pub fn awaited(&self) -> Option<&Approval> {
        self.approval.as_ref().filter(|it| it.status == Status::Pending && !self.is_new_request)
    }
}

/// Counts and approvals belong to the caller, however many sessions it has.
pub(super) fn needs(owner: &Owner, question: &CallQuestion, decision: &CallDecision) -> Needs {
    let mut needs = Needs::caller(&owner.key);
    if decision.conditions.is_empty() {
        return needs;
    }
    let caller = &question.origin.caller.id;
    let key = Owner::key_of(caller, None);
    let limits =
        decision.conditions.iter().filter_map(|it| Some((&it.terms, it.terms.limit.as_ref()?)));
    needs.counters = limits.map(|(terms, limit)| counter(caller, terms, limit)).collect();
    needs.approvals_of = decision.request.as_ref().map(|_| key.clone());
    needs.receipt.clone_from(&decision.round.proof);
    if key != owner.key {
        needs.callers.push(key);
    }
    needs
}

pub(super) struct Gatekeeper<'a> {
    pub transaction: &'a mut Transaction,
    pub recorder: &'a Recorder,
    pub question: &'a CallQuestion,
    pub limits: ApprovalLimits,
}

impl Gatekeeper<'_> {
    /// A call that it refuses has changed nothing but, perhaps, opened a request.
    pub fn admit(&mut self, decision: &CallDecision) -> Admission {
        if decision.conditions.is_empty() {
            return Admission::default();
        }
        if decision.round.proof.as_ref().is_some_and(|proof| self.transaction.accept_receipt(proof))
        {
            return Admission { is_later_round: true, ..Admission::default() };
        }
        let caller = &self.question.origin.caller.id;
        let ledger = &self.transaction.ledger;
        let used = |terms: &Terms, limit: &Limit| ledger.used(counter(caller, terms, limit), limit);
        let Standing { exceeded, need_approval, shadow, counted } =
            Standing::of(&decision.conditions, used);
        if !exceeded.is_empty() {
            let refusal = Some(self.limit_reached(&exceeded));
            return Admission { refusal, policies: ids_of(&exceeded), ..Admission::default() };
        }
        let mut admission = Admission::default();
        if !need_approval.is_empty() {
            admission = self.seek_approval(decision.request.as_ref(), &need_approval);
            if admission.refusal.is_some() {
                return Admission { policies: ids_of(&need_approval), ..admission };
            }
        }
        for condition in counted {
            if let Some((limit, amount)) = condition.limit() {
                self.transaction.ledger.count(
                    counter(caller, &condition.terms, limit),
                    limit,
                    amount,
                );
            }
        }
        Admission { shadow: ids_of(&shadow), ..admission }
    }

    fn limit_reached(&self, exceeded: &[&Condition]) -> Refusal {
        let caller = &self.question.origin.caller.id;
        let wait = |condition: &&Condition| {
            let (limit, amount) = condition.limit()?;
            self.transaction.ledger.wait_for(
                counter(caller, &condition.terms, limit),
                limit,
                amount,
            )
        };
        let waits: Option<Vec<Duration>> = exceeded.iter().map(wait).collect();
        let seconds =
            waits.and_then(|waits| waits.into_iter().max()).map(|wait| wait.as_secs() + 1);
        let advice = match seconds {
            Some(seconds) => {
                let then = self.transaction.now() + Duration::from_secs(seconds);
                format!("Try again in {seconds} s, at {then:.0}")
            }
            None => "This call alone is over the limit, so waiting will not help".into(),
        };
        let reason = reasons_of(exceeded).unwrap_or_default();
        let mut refusal = Refusal::because(
            Cause::LimitReached,
            format!("a limit is reached, and nothing ran. {advice} ({reason})"),
        );
        refusal.remarks.retry_after_seconds = seconds;
        refusal
    }

    fn seek_approval(&mut self, request: Option<&Request>, conditions: &[&Condition]) -> Admission {
        let refused = |refusal| Admission { refusal: Some(refusal), ..Admission::default() };
        // An advisory proxy forwards the call at once, so nobody is asked.
        let Some(request) = request.filter(|_| !self.question.advisory) else {
            return refused(Refusal::because(
                Cause::ApprovalRequired,
                "the call needs an approval",
            ));
        };
        let now = self.transaction.now();
        let approvals = self.transaction.ledger.approvals_of(&self.question.origin.caller.id);
        let live: Vec<_> = approvals.filter(|approval| approval.is_live(now)).collect();
        let with_status = |status| {
            live.iter().copied().find(|approval| {
                approval.digest == request.digest
                    && approval.status == status
                    && (status == Status::Denied || approval.covers(conditions))
            })
        };
        let pending = live.iter().filter(|approval| approval.status == Status::Pending).count();
        let found = with_status(Status::Denied)
            .or_else(|| with_status(Status::Approved))
            .or_else(|| with_status(Status::Pending))
            .cloned();
        match found {
            Some(approval) if approval.status == Status::Approved => {
                let spent = Approval { status: Status::Spent, ..approval };
                self.transaction.ledger.close(spent.clone());
                Admission { approval: Some(spent), ..Admission::default() }
            }
            Some(approval) => {
                Admission { approval: Some(approval.clone()), ..refused(not_yet(&approval)) }
            }
            None if pending >= self.limits.open_per_caller => refused(Refusal::because(
                Cause::LimitReached,
                format!(
                    "the call needs an approval, and {pending} of the caller's requests are waiting already. Nothing ran; try again when one is decided"
                ),
            )),
            None => match self.open(request, conditions, now) {
                Ok(approval) => Admission {
                    is_new_request: true,
                    approval: Some(approval.clone()),
                    ..refused(not_yet(&approval))
                },
                Err(refusal) => refused(refusal),
            },
        }
    }

    fn open(
        &mut self,
        request: &Request,
        conditions: &[&Condition],
        now: Timestamp,
    ) -> Result<Approval, Refusal> {
        if request.arguments.len() > MAX_APPROVAL_ARGUMENTS_BYTES {
            let reason = "the call needs an approval, which is only for arguments of up to 256 KiB";
            return Err(Refusal::new(ErrorCode::PolicyDeny, reason));
        }
        let CallQuestion { origin, call, secrets, .. } = self.question;
        let approval = Approval {
            id: Uuid::new_v4().to_string(),
            status: Status::Pending,
            digest: request.digest.clone(),
            bundle_hash: self.recorder.in_force.rules.bundle_hash().to_owned(),
            caller: origin.caller.id.clone(),
            server: origin.server.clone(),
            tool: call.tool.clone(),
            call_id: self.recorder.call_id.clone(),
            labels: self.transaction.labels(&self.recorder.owner).held().to_vec(),
            needs: conditions.iter().copied().filter_map(Need::of).collect(),
            requested_at: now,
            expires_at: self.limits.expiry_from(now),
        };
        let unsealable =
            || Refusal::new(ErrorCode::AuthzUnavailable, "the request could not be kept");
        let sealed = secrets.seal(&approval.id, &request.arguments).ok_or_else(unsealable)?;
        self.transaction.ledger.open(approval.clone(), sealed);
        Ok(approval)
    }
}

fn counter(caller: &str, terms: &Terms, limit: &Limit) -> i64 {
    counter_id(caller, &terms.id, &limit.sum_of)
}

/// For a request that is pending or denied.
fn not_yet(approval: &Approval) -> Refusal {
    let Approval { id, expires_at, .. } = approval;
    let mut refusal = match approval.votes().find(|vote| !vote.approves) {
        Some(denial) => {
            let note = denial.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
            Refusal::new(ErrorCode::PolicyDeny, format!("an approver has denied this call{note}"))
        }
        None => {
            let reasons =
                Vec::from_iter(approval.needs.iter().filter_map(|it| it.reason.as_deref()));
            let why = if reasons.is_empty() {
                String::new()
            } else {
                format!(" ({})", reasons.join("; "))
            };
            let reason = format!(
                "the call needs approval by {}, and nothing ran. The request {id} is open until \
                 {expires_at:.0}. Repeat the call unchanged: it runs once it is approved{why}",
                approval.awaited_groups()
            );
            Refusal::because(Cause::ApprovalRequired, reason)
        }
    };
    refusal.remarks.approval_id = Some(id.clone());
    refusal
}
