//! Has a `tools/call` decided, and enters the decision.

use std::sync::Arc;

use toolgate_evidence::{Detail, Entry};
use toolgate_json::printable;
use toolgate_wire::{Call, ErrorCode, Reply};
use uuid::Uuid;

use super::Service;
use super::check::{Answer, MAX_ATTEMPTS, Recorder};
use super::detail::describe_call;
use crate::decision::{CallDecision, CallQuestion, Origin, decide_call};
use crate::state::{Labels, State};
use crate::writer::{Needs, Transaction, Unavailable};

/// Deciding a larger call would hold up the calls that share its thread.
const INLINE_BODY_BYTES: usize = 8 << 10;
const LABEL_BYTES: usize = 64;

impl Service {
    pub(super) async fn call(
        &self,
        recorder: Arc<Recorder>,
        origin: Origin,
        call: Box<Call>,
        ticket: Option<String>,
    ) -> Result<Answer, Unavailable> {
        let question = Arc::new(CallQuestion {
            origin,
            call,
            ticket,
            next_ticket: Uuid::new_v4().simple().to_string(),
            advisory: recorder.advisory,
            hash_arguments: self.hash_arguments,
        });
        let decision = self.settle_call(&recorder, &question).await;

        let held = recorder.in_force.rules.catalog(&question.origin.catalog_hash);
        let catalogued = held.and_then(|held| held.catalog.tool(&question.call.tool));
        let code = match &decision {
            Ok(decision) => decision.outcome.as_ref().err().map(|refusal| refusal.code),
            Err(_) => Some(ErrorCode::AuthzUnavailable),
        };
        let counted_tool = catalogued.map(|tool| tool.name.as_str());
        self.metrics.count_decision(code, recorder.advisory, counted_tool);

        let decision = decision?;
        if decision.verdict.as_ref().is_some_and(|verdict| verdict.failed) {
            self.metrics.policy_errors.inc();
        }
        let policies = policies(&decision);
        let refusal = decision.outcome.as_ref().err();
        recorder.log(Some(&tool_name(&question)), policies.as_deref(), refusal);
        let mut answer = Answer::entered(decision.outcome.map_or_else(Reply::from, Reply::Allow));
        if decision.next_proof.is_some() {
            answer.response.give_ticket(&question.next_ticket);
        }
        Ok(answer)
    }

    async fn settle_call(
        &self,
        recorder: &Arc<Recorder>,
        question: &Arc<CallQuestion>,
    ) -> Result<CallDecision, Unavailable> {
        let owner = &recorder.owner;
        let mut state = self.last_seen_state(owner);
        let last_seen = state.labels.clone();
        for _ in 0..MAX_ATTEMPTS {
            let decision = self.decide_call(recorder, question, state).await?;
            let (recorder, question) = (recorder.clone(), question.clone());
            let enter = move |it: &mut Transaction| enter(it, &recorder, &question, decision);
            match self.writer.run(Needs::caller(&owner.key), enter).await? {
                Ok((decision, labels)) => {
                    if labels != last_seen {
                        let bytes = LABEL_BYTES * labels.held().len();
                        self.last_labels.insert(owner.key.clone(), labels, bytes);
                    }
                    return Ok(decision);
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
        // An exception's schema can be slow on a small body too.
        if question.call.body.len() <= INLINE_BODY_BYTES && question.exception(&state).is_none() {
            return Ok(decide_call(rules, question, &state));
        }
        let (rules, asked) = (rules.clone(), question.clone());
        let decide = move |_: &_| decide_call(&rules, &asked, &state);
        self.slow_calls.run(&question.origin.caller.id, decide).await.map_err(|_| Unavailable::Busy)
    }
}

/// Returns the decision and the caller's labels after it, or else the state that it overlooked.
fn enter(
    transaction: &mut Transaction,
    recorder: &Recorder,
    question: &CallQuestion,
    decision: CallDecision,
) -> Result<(CallDecision, Labels), State> {
    let rules = &recorder.in_force.rules;
    let state = transaction.state(&recorder.owner, rules);
    if !decision.holds_under(rules, question, &state) {
        return Err(state);
    }
    let call = &question.call;
    let tool = decision.tool.as_ref();
    // Under a catalog that the service lacks, an advisory call's label is the filter's word.
    let filters_label = call.facts.as_ref().map(|facts| facts.sensitivity_level.as_str());
    let note = decision.exception.as_ref().map(|exception| exception.note());
    let is_later_round = decision.proof.as_ref().is_some_and(|proof| state.labels.expects(proof));
    let (name, policies) = (tool_name(question), policies(&decision));
    let entry = Entry {
        tool_name: Some(&name),
        rule: policies.as_deref(),
        payload_hash: decision.payload_hash.as_deref(),
        data_class: tool.map(|tool| tool.sensitivity_level.as_str()).or(filters_label),
        detail: Detail {
            exceptions: note.as_ref().map(std::slice::from_ref),
            later_round: is_later_round.then_some(true),
            ..describe_call(tool, call.finding.as_ref())
        },
        ..Entry::default()
    };
    let refusal = decision.outcome.as_ref().err();
    recorder.enter(transaction, &question.origin, entry, refusal, decision.next_proof.as_deref());
    Ok((decision, transaction.labels(&recorder.owner)))
}

fn tool_name(question: &CallQuestion) -> String {
    printable(&question.call.tool, 256)
}

fn policies(decision: &CallDecision) -> Option<String> {
    let verdict = decision.verdict.as_ref().filter(|verdict| !verdict.policies.is_empty())?;
    Some(verdict.policies.join(", "))
}
