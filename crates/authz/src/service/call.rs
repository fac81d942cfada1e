//! Has a call decided, and enters the decision.

use std::sync::Arc;
use std::time::{Duration, Instant};

use toolgate_evidence::{Detail, Entry};
use toolgate_json::{printable, sha256_hex};
use toolgate_wire::{ErrorCode, Offer, Purpose, Reply};

use super::admission::{self, Admission, Gatekeeper};
use super::check::{Answer, MAX_ATTEMPTS, Recorder};
use super::detail::{Detections, describe_approval, describe_call, shortened};
use super::{ApprovalLimits, Service};
use crate::decision::{CallDecision, CallQuestion, Refusal, decide_call};
use crate::state::{Approval, Gain, Labels, State};
use crate::writer::{Transaction, Unavailable};

/// Deciding a larger call would hold up the calls that share its thread.
const INLINE_BODY_BYTES: usize = 8 << 10;
const LABEL_BYTES: usize = 64;

/// A decision that has been through the writer.
struct Settled {
    decision: CallDecision,
    admission: Admission,
    /// The caller's, afterwards.
    labels: Labels,
}

impl Settled {
    fn refusal(&self) -> Option<&Refusal> {
        self.admission.refusal.as_ref().or(self.decision.outcome.as_ref().err())
    }

    fn policies(&self) -> Option<String> {
        let mut ids = self.admission.policies.clone();
        if self.admission.refusal.is_none() {
            ids.extend(self.decision.verdict.iter().flat_map(|verdict| verdict.policies.clone()));
            let needs = self.admission.approval.iter().flat_map(|approval| &approval.needs);
            ids.extend(needs.map(|need| need.policy.clone()));
        }
        (!ids.is_empty()).then(|| ids.join(", "))
    }
}

impl Service {
    /// `wait_ms` is how long the filter waits for an approver, if it can wait at all.
    pub(super) async fn call(
        &self,
        mut recorder: Arc<Recorder>,
        question: CallQuestion,
        wait_ms: Option<u32>,
    ) -> Result<Answer, Unavailable> {
        let question = Arc::new(question);
        let may_wait = wait_ms.is_some() && !self.approvals.wait.is_zero();
        let mut settled = self.settle_call(&recorder, &question, may_wait).await;
        let awaited = settled.as_ref().ok().and_then(|settled| settled.admission.awaited());
        if let Some(approval) = awaited.filter(|_| may_wait) {
            let wait = Duration::from_millis(wait_ms.unwrap_or_default().into());
            if wait.is_zero() {
                return Ok(Answer::ask_again(self.approvals.wait));
            }
            self.await_decision(approval, Instant::now() + wait.min(self.approvals.wait)).await;
            recorder = recorder.under(self.in_force());
            settled = self.settle_call(&recorder, &question, false).await;
        }

        let held = recorder.in_force.rules.catalog(&question.origin.catalog_hash);
        let catalogued = held.and_then(|held| held.catalog.tool(&question.call.tool));
        let code = match &settled {
            Ok(settled) => settled.refusal().map(Refusal::name),
            Err(_) => Some(ErrorCode::AuthzUnavailable.as_str()),
        };
        let read = question.reading.as_ref().map(|reading| reading.offer.action());
        let counted_tool = read.or(catalogued.map(|tool| tool.name.as_str()));
        self.metrics.count_decision(code, recorder.advisory, counted_tool);
        Ok(self.announce(&recorder, &question, settled?))
    }

    fn announce(&self, recorder: &Recorder, question: &CallQuestion, settled: Settled) -> Answer {
        recorder.log(
            Some(&tool_name(recorder, question)),
            settled.policies().as_deref(),
            settled.refusal(),
        );
        let Settled { decision, admission, .. } = settled;
        if decision.verdict.as_ref().is_some_and(|verdict| verdict.failed) {
            self.metrics.policy_errors.inc();
        }
        self.metrics.count_rules(&admission.policies, &admission.shadow);
        if let Some(approval) =
            admission.approval.filter(|_| admission.is_new_request || admission.refusal.is_none())
        {
            self.announce_approval(approval);
        }
        let grant = match admission.refusal.map_or(decision.outcome, Err) {
            Ok(grant) => grant,
            Err(refusal) => return Answer::refused(refusal),
        };
        let mut answer = Answer::entered(Reply::Allow(grant));
        if let Some(ticket) = &decision.round.next_ticket {
            answer.response.give_ticket(ticket);
        }
        answer
    }

    /// With `may_wait`, a repeat that could wait for its approver is not entered yet.
    async fn settle_call(
        &self,
        recorder: &Arc<Recorder>,
        question: &Arc<CallQuestion>,
        may_wait: bool,
    ) -> Result<Settled, Unavailable> {
        let owner = &recorder.owner;
        let mut state = self.last_seen_state(owner);
        let last_seen = state.labels.clone();
        for _ in 0..MAX_ATTEMPTS {
            let decision = self.decide_call(recorder, question, state).await?;
            let needs = admission::needs(owner, question, &decision);
            let (recorder, question, limits) = (recorder.clone(), question.clone(), self.approvals);
            let settle = move |it: &mut Transaction| {
                settle(it, &recorder, &question, decision, limits, may_wait)
            };
            match self.writer.run(needs, settle).await? {
                Ok(settled) => {
                    if settled.labels != last_seen {
                        let bytes = LABEL_BYTES * settled.labels.held().len();
                        self.last_labels.insert(owner.key.clone(), settled.labels.clone(), bytes);
                    }
                    return Ok(settled);
                }
                Err(actual) => state = actual,
            }
        }
        Err(Unavailable::Busy)
    }

    async fn decide_call(
        &self,
        recorder: &Recorder,
        question: &Arc<CallQuestion>,
        state: State,
    ) -> Result<CallDecision, Unavailable> {
        let rules = &recorder.in_force.rules;
        // An exception's schema can be slow on a small body too, and so can many names.
        if question.call.body.len() <= INLINE_BODY_BYTES
            && question.exception(&state).is_none()
            && question.reading.as_ref().is_none_or(|reading| reading.names.len() == 1)
        {
            return Ok(decide_call(rules, question, &state));
        }
        let (rules, asked) = (rules.clone(), question.clone());
        let decide = move |_: &_| decide_call(&rules, &asked, &state);
        self.slow_calls.run(&question.origin.caller.id, decide).await.map_err(|_| Unavailable::Busy)
    }
}

/// The error is the state that the decision overlooked.
fn settle(
    transaction: &mut Transaction,
    recorder: &Recorder,
    question: &CallQuestion,
    decision: CallDecision,
    limits: ApprovalLimits,
    may_wait: bool,
) -> Result<Settled, State> {
    let rules = &recorder.in_force.rules;
    let state = transaction.state(&recorder.owner, rules);
    if !decision.holds_under(rules, question, &state) {
        return Err(state);
    }
    let mut admission = match Refusal::if_suspended(&state.controls, &question.origin) {
        Some(refusal) => Admission { refusal: Some(refusal), ..Admission::default() },
        None => Gatekeeper { transaction, recorder, question, limits }.admit(&decision),
    };
    admission.is_later_round |=
        decision.round.proof.as_ref().is_some_and(|it| state.labels.expects(it));
    let mut settled = Settled { decision, admission, labels: state.labels };
    if !(may_wait && settled.admission.awaited().is_some()) {
        enter(transaction, recorder, question, &settled);
        settled.labels = transaction.labels(&recorder.owner);
    }
    Ok(settled)
}

fn enter(
    transaction: &mut Transaction,
    recorder: &Recorder,
    question: &CallQuestion,
    settled: &Settled,
) {
    let Settled { decision, admission, .. } = settled;
    let call = &question.call;
    let tool = decision.tool.as_ref();
    let filters_label = call.facts.as_ref().map(|facts| facts.sensitivity_level.as_str());
    let note = decision.exception.as_ref().map(|exception| exception.note());
    let (name, policies) = (tool_name(recorder, question), settled.policies());
    let approvers = admission.approval.as_ref().map(Approval::approvers).unwrap_or_default();
    let detections = Detections::of(&question.detected);
    let reading = question.reading.as_ref();
    let item_if =
        |offer| decision.item.as_deref().filter(|_| reading.is_some_and(|it| it.offer == offer));
    let detail = Detail {
        arguments: Some(&decision.recorded).filter(|recorded| !recorded.is_empty()),
        exceptions: note.as_ref().map(std::slice::from_ref),
        later_round: admission.is_later_round.then_some(true),
        prompt: item_if(Offer::Prompt).map(shortened),
        purpose: reading.and_then(|reading| match reading.purpose {
            Purpose::Read => None,
            Purpose::Subscribe => Some("subscribe"),
            Purpose::Complete => Some("complete"),
        }),
        shadow: Some(admission.shadow.as_slice()).filter(|shadow| !shadow.is_empty()),
        uri: item_if(Offer::Resource).map(shortened),
        ..describe_call(tool, call.finding.as_ref())
    };
    let entry = Entry {
        tool_name: Some(&name),
        rule: policies.as_deref(),
        payload_hash: decision.payload_hash.as_deref(),
        data_class: tool.map(|tool| tool.sensitivity_level.as_str()).or(filters_label),
        detail: describe_approval(
            detections.describe(detail),
            admission.approval.as_ref(),
            &approvers,
        ),
        ..Entry::default()
    };
    let next_proof =
        decision.round.next_ticket.as_ref().filter(|_| settled.refusal().is_none()).map(sha256_hex);
    let gains = Vec::from_iter(decision.gains.iter().map(|label| Gain {
        label,
        next_proof: next_proof.as_deref().filter(|_| decision.is_new_label(label)),
    }));
    recorder.enter(transaction, &question.origin, entry, settled.refusal(), &gains);
}

/// A name that no catalog has is the client's own text.
fn tool_name(recorder: &Recorder, question: &CallQuestion) -> String {
    let call = &question.call;
    match call.facts.is_some() || question.reading.is_some() {
        true => printable(&call.tool, 256),
        false => printable(&recorder.in_force.rules.detectors().hide(&call.tool), 256),
    }
}
