//! Decides a `tools/call`, or a use of a resource or a prompt.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use toolgate_catalog::OnDrift;
use toolgate_detect::Hit;
use toolgate_json::{Document, MAX_DEPTH, Node, sha256_hex};
use toolgate_policy::{Assessment, Callee, Condition, Facts, Item, Resource, Rules, Verdict};
use toolgate_wire::{Call, DriftView, ErrorCode, Finding, Grant, Offer, Purpose};

use super::exception::check_definition;
use super::ticket::Tickets;
use super::{Authorization, Origin, Refusal, arguments};
use crate::secrets::Secrets;
use crate::state::{Exception, State};

/// A larger body is not read only for its hash, when its call is refused anyway.
const HASHED_IN_ANY_CASE_BYTES: usize = 64 << 10;

pub(crate) struct CallQuestion {
    pub origin: Origin,
    pub call: Box<Call>,
    /// Present if the call stands for a use of resources or of a prompt.
    pub reading: Option<Reading>,
    pub detected: Vec<Hit>,
    /// From the call's previous round.
    pub ticket: Option<String>,
    /// The call goes ahead whatever the decision.
    pub advisory: bool,
    pub hash_arguments: bool,
    pub secrets: Arc<Secrets>,
}

pub(crate) struct Reading {
    pub offer: Offer,
    pub purpose: Purpose,
    pub names: Vec<String>,
}

pub(crate) struct CallDecision {
    /// Before the conditions, which only the writer can weigh.
    pub outcome: Authorization,
    /// From the catalog, or else from the exception.
    pub tool: Option<Resource>,
    /// The URI or the name of what is read.
    pub item: Option<String>,
    pub exception: Option<Exception>,
    /// `None` if the call was refused before policy was asked.
    pub verdict: Option<Verdict>,
    pub conditions: Vec<Condition>,
    /// Present if a condition can ask for approval.
    pub request: Option<Request>,
    pub payload_hash: Option<String>,
    pub recorded: BTreeMap<String, String>,
    /// The labels that the caller gains if the call goes ahead.
    pub gains: Vec<String>,
    pub round: Round,
    has_drifted: bool,
    /// Those that policy was given, if it can read them.
    labels: Option<Vec<String>>,
}

/// What an approval would be for.
#[derive(Clone)]
pub(crate) struct Request {
    pub digest: String,
    pub arguments: String,
}

#[derive(Default)]
pub(crate) struct Round {
    /// Stands for the question's ticket, if that was given for this very call.
    pub proof: Option<String>,
    /// Set if what this round gains or spends must not count against the next.
    pub next_ticket: Option<String>,
}

impl CallDecision {
    pub fn holds_under(&self, rules: &Rules, question: &CallQuestion, state: &State) -> bool {
        let id = |exception: &Exception| exception.id.clone();
        let proof = self.round.proof.as_deref();
        question.exception(state).map(id) == self.exception.as_ref().map(id)
            && question.has_drifted(rules, state) == self.has_drifted
            && self.labels.as_ref().is_none_or(|it| *it == state.labels.before_call(proof))
    }

    /// Whether the caller lacked this label before the call, and policy could hold it against it.
    pub fn is_new_label(&self, label: &String) -> bool {
        self.labels.as_ref().is_some_and(|labels| !labels.contains(label))
    }
}

impl CallQuestion {
    pub fn exception<'s>(&self, state: &'s State) -> Option<&'s Exception> {
        let Origin { server, caller, .. } = &self.origin;
        let exception = state.controls.exception(server, &self.call.tool, &caller.id, state.now);
        exception.filter(|_| self.reading.is_none())
    }

    fn has_drifted(&self, rules: &Rules, state: &State) -> bool {
        let Self { origin, call, .. } = self;
        let is_blocked = || {
            let catalog = &origin.catalog(rules).ok()?.catalog;
            let tool = catalog.tool(&call.tool)?;
            let drift = &state.controls.drift;
            let is_blocked = drift.is_blocked(&origin.server, &tool.name, &tool.definition_hash);
            Some(is_blocked && catalog.on_drift(tool) != Some(OnDrift::Log))
        };
        match call.drift {
            DriftView::Drifted => true,
            DriftView::Clear => false,
            DriftView::Unknown => is_blocked().unwrap_or(false),
        }
    }

    /// A subscription or a completion is allowed where a read would be, and is not one.
    fn is_incidental(&self) -> bool {
        self.reading.as_ref().is_some_and(|reading| reading.purpose != Purpose::Read)
    }

    /// A shadow rule must not void a ticket by starting to match.
    fn tickets(&self, request: &Request, conditions: &[Condition], state: &State) -> Tickets<'_> {
        let enforced = conditions.iter().filter(|condition| !condition.terms.is_shadow);
        let ids = Vec::from_iter(enforced.map(|condition| &condition.terms.id));
        let call = serde_json::json!([request.digest, self.origin.caller.session, ids]).to_string();
        Tickets { secrets: &self.secrets, call, now: state.now }
    }

    /// A hash of all that makes this call this call.
    fn digest(&self, rules: &Rules, exception: Option<&Exception>, arguments: &str) -> String {
        let Origin { caller, server, .. } = &self.origin;
        let own = self.origin.catalog(rules).ok().and_then(|it| it.catalog.tool(&self.call.tool));
        let own = own.filter(|tool| tool.server.url == *server).map(|tool| &tool.definition_hash);
        let definition = own.or(exception.map(|exception| &exception.id));
        let parts = (&caller.id, server, &self.call.tool, definition, rules.bundle_hash());
        let text = format!("{}{arguments}", serde_json::json!(parts));
        match self.hash_arguments {
            true => format!("sha256:{}", sha256_hex(text)),
            false => format!("hmac-sha256:{}", self.secrets.tag(&text)),
        }
    }
}

pub(crate) fn decide_call(rules: &Rules, question: &CallQuestion, state: &State) -> CallDecision {
    let Some(Reading { offer, names, .. }) = &question.reading else {
        return decide(rules, question, state, Ok(None));
    };
    let origin = &question.origin;
    let decide_one = |name: &String| {
        let item = origin.catalog(rules).and_then(|catalog| {
            let item = rules.item(catalog, &origin.server, *offer, name);
            item.map_err(|reason| Refusal::new(ErrorCode::PolicyDeny, reason))
        });
        decide(rules, question, state, item.map(Some))
    };
    let mut last = None;
    for decision in names.iter().map(decide_one) {
        if decision.outcome.is_err() {
            return decision;
        }
        last = Some(decision);
    }
    let unnamed = || Refusal::new(ErrorCode::McpInvalidRequest, "the request names nothing");
    last.unwrap_or_else(|| decide(rules, question, state, Err(unnamed())))
}

fn decide(
    rules: &Rules,
    question: &CallQuestion,
    state: &State,
    item: Result<Option<Item>, Refusal>,
) -> CallDecision {
    let CallQuestion { origin, call, .. } = question;
    let exception = question.exception(state);
    let catalog = origin.catalog(rules);
    let read = item.as_ref().ok().and_then(Option::as_ref);
    let own = catalog.as_ref().ok().and_then(|held| held.resource(&call.tool, &origin.server));
    let own = read.map(|item| &item.resource).or(own);
    let tool = own.cloned().or_else(|| exception.map(|exception| exception.resource(rules)));
    let has_drifted = question.has_drifted(rules, state);
    let callee = catalog.and_then(|catalog| {
        item.as_ref().map_err(Refusal::clone)?;
        let tool = tool.as_ref().ok_or(ErrorCode::ToolNotInCatalog)?;
        if has_drifted && exception.is_none() {
            return Err(ErrorCode::CatalogDrift.into());
        }
        if let Some(Finding::Refused { code, reason }) = &call.finding {
            return Err(Refusal::new(*code, reason));
        }
        Ok(Callee {
            catalog,
            tool,
            catalogued: own.is_some(),
            excepted: exception.is_some(),
            item: read,
        })
    });

    let is_worth_reading = !question.is_incidental()
        && (callee.is_ok() || question.advisory || call.body.len() <= HASHED_IN_ANY_CASE_BYTES);
    let message = is_worth_reading.then(|| Document::parse(&call.body, MAX_DEPTH).ok()).flatten();
    let arguments = message.as_ref().and_then(|it| arguments::of(it, question.reading.is_some()));
    let callee = callee.and_then(|callee| {
        if is_worth_reading && message.is_none() {
            return Err(Refusal::new(ErrorCode::McpParseFailure, "the call is not valid JSON"));
        }
        if let Some(exception) = exception.filter(|_| !callee.catalogued) {
            check_definition(question, exception, arguments)?;
        }
        Ok(callee)
    });

    let is_subscription =
        question.reading.as_ref().is_some_and(|it| it.purpose == Purpose::Subscribe);
    // Under a catalog that the service lacks, an advisory call's label is the filter's word.
    let filters_label = call.facts.as_ref().map(|facts| &facts.sensitivity_level);
    let label = tool.as_ref().map(|tool| &tool.sensitivity_level).or(filters_label);
    let detected_labels = question.detected.iter().filter_map(|hit| hit.label.as_ref());
    let mut decision = CallDecision {
        outcome: Err(ErrorCode::PolicyDeny.into()),
        tool: tool.clone(),
        item: read.map(|item| item.recorded_name.clone()),
        exception: exception.cloned(),
        verdict: None,
        conditions: Vec::new(),
        request: None,
        payload_hash: (question.hash_arguments && message.is_some())
            .then(|| arguments::payload_hash(arguments)),
        recorded: arguments::recorded(rules, &call.tool, arguments),
        gains: label
            .filter(|_| !is_subscription)
            .into_iter()
            .chain(detected_labels)
            .cloned()
            .collect(),
        round: Round::default(),
        has_drifted,
        labels: None,
    };
    match callee {
        Ok(callee) => ask_policy(rules, question, state, callee, arguments, &mut decision),
        Err(refusal) => decision.outcome = Err(refusal),
    }
    decision
}

fn ask_policy(
    rules: &Rules,
    question: &CallQuestion,
    state: &State,
    callee: Callee<'_>,
    arguments: Option<Node<'_>>,
    decision: &mut CallDecision,
) {
    // Most calls need no digest.
    let request = LazyCell::new(|| {
        let arguments = arguments::exact(arguments);
        Request { digest: question.digest(rules, question.exception(state), &arguments), arguments }
    });
    let tickets = |conditions: &[Condition]| question.tickets(&request, conditions, state);
    let detected = Vec::from_iter(question.detected.iter().map(|hit| hit.detector.clone()));
    let assess = |proof: Option<&str>| {
        let labels = state.labels.before_call(proof);
        let arguments = arguments.filter(|_| callee.item.is_none());
        let facts = Facts { arguments, detected: &detected, labels: &labels, now: state.now };
        (rules.assess(callee, &question.origin.caller, facts), labels)
    };

    // A ticket that is not for this call, under the same conditions, counts for nothing.
    let as_later_round = question.ticket.as_ref().and_then(|ticket| {
        let proof = sha256_hex(ticket);
        let (assessment, labels) = assess(Some(&proof));
        let progress = tickets(&assessment.conditions).progress(ticket)?;
        Some(((assessment, labels), (proof, progress)))
    });
    let (assessed, later_round) = as_later_round.unzip();
    let (Assessment { verdict, conditions }, labels) = assessed.unwrap_or_else(|| assess(None));
    let (proof, progress) = later_round.unzip();
    decision.round.proof = proof;
    decision.labels = rules.reads_labels(callee).then_some(labels);
    decision.outcome =
        outcome(question, &verdict, &conditions, decision.exception.as_ref(), callee);
    decision.verdict = Some(verdict);
    if decision.outcome.is_err() || question.is_incidental() {
        return;
    }
    if !conditions.is_empty() || decision.gains.iter().any(|label| decision.is_new_label(label)) {
        decision.round.next_ticket = tickets(&conditions).issue(progress);
    }
    if conditions.iter().any(asks_for_approval) {
        decision.request = Some(request.clone());
    }
    decision.conditions = conditions;
}

fn outcome(
    question: &CallQuestion,
    verdict: &Verdict,
    conditions: &[Condition],
    exception: Option<&Exception>,
    callee: Callee<'_>,
) -> Authorization {
    if !verdict.allowed {
        return Err(Refusal { reason: verdict.reason.clone(), ..ErrorCode::PolicyDeny.into() });
    }
    let always_asks = |it: &Condition| asks_for_approval(it) && it.terms.limit.is_none();
    if question.is_incidental() && conditions.iter().any(always_asks) {
        return Err(Refusal::new(ErrorCode::PolicyDeny, "it can only be read, with an approval"));
    }
    let exceptions = exception.iter().map(|it| it.granted(callee.catalogued)).collect();
    Ok(Grant { exceptions, ..Grant::default() })
}

fn asks_for_approval(condition: &Condition) -> bool {
    condition.terms.approvers.is_some() && !condition.terms.is_shadow
}
