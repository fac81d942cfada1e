//! Answers a `tools/list`, from the cache where it can, and enters the decision.

use std::sync::Arc;

use prost::Message;
use toolgate_evidence::{Detail, Entry, EntryType};
use toolgate_wire::proto::CheckResponse;
use toolgate_wire::{Grant, Reply};

use super::check::{Answer, MAX_ATTEMPTS, Recorder};
use super::{InForce, Service};
use crate::decision::{ListDecision, Origin, Refusal, decide_list, drifted_tools, list_key};
use crate::metrics::Metrics;
use crate::state::State;
use crate::writer::{Needs, Transaction, Unavailable};

const MAX_LOGGED_FAILURES: usize = 20;

pub(super) type ListKey = [u8; 32];

#[derive(Clone)]
pub(super) struct Listed {
    /// Encoded, so that a repeated list is only copied.
    response: Arc<[u8]>,
    tools: u64,
    failures: u64,
}

impl Service {
    pub(super) async fn list(
        &self,
        recorder: Arc<Recorder>,
        origin: Origin,
    ) -> Result<Answer, Unavailable> {
        let origin = Arc::new(origin);
        let rules = &recorder.in_force.rules;
        let mut state = self.last_seen_state(&recorder.owner);
        for _ in 0..MAX_ATTEMPTS {
            let listed = self.listed(&recorder.in_force, &origin, &state).await?;
            let enter = {
                let (recorder, origin, listed) = (recorder.clone(), origin.clone(), listed.clone());
                move |it: &mut Transaction| enter(it, &recorder, &origin, &state, &listed)
            };
            match self.writer.run(Needs::caller(&recorder.owner.key), enter).await? {
                Ok(actual) => {
                    let listed =
                        Refusal::if_suspended(&actual.controls, &origin).map_or(listed, Err);
                    recorder.log(None, None, listed.as_ref().err());
                    return Ok(match listed {
                        Ok(listed) => self.grant(listed, drifted_tools(rules, &origin, &actual)),
                        Err(refusal) => Answer::refused(refusal),
                    });
                }
                Err(actual) => state = actual,
            }
        }
        Err(Unavailable::Busy)
    }

    async fn listed(
        &self,
        in_force: &Arc<InForce>,
        origin: &Arc<Origin>,
        state: &State,
    ) -> Result<Result<Listed, Refusal>, Unavailable> {
        let key = list_key(&in_force.rules, origin, state);
        if let Some(listed) = in_force.lists.get(&key) {
            return Ok(Ok(listed));
        }
        let (in_force, asked, state) = (in_force.clone(), origin.clone(), state.clone());
        let metrics = self.metrics.clone();
        // Once begun, it is finished even if nobody waits: the caller's next try needs it.
        let compute = move |_: &_| match in_force.lists.get(&key) {
            Some(listed) => Ok(listed),
            None => {
                let listed = compute(&in_force, &asked, &state, &metrics)?;
                in_force.lists.insert(key, listed.clone(), listed.response.len());
                Ok(listed)
            }
        };
        self.new_lists.run(&origin.caller.id, compute).await.map_err(|_| Unavailable::Busy)
    }

    fn grant(&self, listed: Listed, drifted: Vec<String>) -> Answer {
        self.metrics.policy_errors.inc_by(listed.failures);
        let response = Reply::Allow(Grant { drifted, ..Grant::default() }).into();
        Answer { cached: Some(listed.response), response }
    }
}

fn compute(
    in_force: &InForce,
    origin: &Origin,
    state: &State,
    metrics: &Metrics,
) -> Result<Listed, Refusal> {
    let ListDecision { outcome, failures } = decide_list(&in_force.rules, origin, state);
    let grant = outcome?;
    metrics.lists_computed.inc();
    let caller = &origin.caller.id;
    for failure in failures.iter().take(MAX_LOGGED_FAILURES) {
        let (tool, reason) = (&failure.tool, &failure.reason);
        tracing::warn!(caller, tool, reason, "a tool is hidden because policy fails on it");
    }
    Ok(Listed {
        tools: grant.tools.as_ref().map_or(0, Vec::len) as u64,
        failures: failures.len() as u64,
        response: CheckResponse::from(Reply::Allow(grant)).encode_to_vec().into(),
    })
}

/// Returns the state as it is. It is an error if it has other exceptions than was `assumed`.
fn enter(
    transaction: &mut Transaction,
    recorder: &Recorder,
    origin: &Origin,
    assumed: &State,
    listed: &Result<Listed, Refusal>,
) -> Result<State, State> {
    fn exceptions<'s>(state: &'s State, origin: &'s Origin) -> impl Iterator<Item = &'s String> {
        state.controls.exceptions_on(&origin.server, &origin.caller.id, state.now).map(|it| &it.id)
    }
    let state = transaction.state(&recorder.owner, &recorder.in_force.rules);
    if exceptions(&state, origin).ne(exceptions(assumed, origin)) {
        return Err(state);
    }
    let suspension = Refusal::if_suspended(&state.controls, origin);
    let listed = suspension.as_ref().map_or(listed.as_ref(), Err);
    let count = listed.ok().map(|listed| listed.tools);
    let detail = Detail { count, ..Detail::default() };
    let entry = Entry { entry_type: EntryType::ToolList, detail, ..Entry::default() };
    recorder.enter(transaction, origin, entry, listed.err(), &[]);
    Ok(state)
}
