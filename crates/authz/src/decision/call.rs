//! Decides a `tools/call`.

use std::collections::BTreeMap;

use toolgate_catalog::{Definition, Mirror, Mode, OnDrift, Verdict as SchemaVerdict};
use toolgate_json::{Document, MAX_DEPTH, Node, canonical, printable, sha256_hex};
use toolgate_policy::{Callee, Resource, Rules, Verdict};
use toolgate_wire::{Call, DriftView, ErrorCode, Finding, Grant};

use super::{Authorization, Origin, Refusal};
use crate::state::{Exception, State};

/// A larger body is not read only for its hash, when its call is refused anyway.
const HASHED_IN_ANY_CASE_BYTES: usize = 64 << 10;

pub(crate) struct CallQuestion {
    pub origin: Origin,
    pub call: Box<Call>,
    /// From the call's previous round.
    pub ticket: Option<String>,
    /// A fresh secret, in case this round needs a ticket for the next.
    pub next_ticket: String,
    /// The call goes ahead whatever the decision.
    pub advisory: bool,
    pub hash_arguments: bool,
}

pub(crate) struct CallDecision {
    pub outcome: Authorization,
    /// From the catalog, or else from the exception.
    pub tool: Option<Resource>,
    pub exception: Option<Exception>,
    /// `None` if the call was refused before policy was asked.
    pub verdict: Option<Verdict>,
    pub payload_hash: Option<String>,
    /// What the question's ticket proves, if it is for this very call.
    pub proof: Option<String>,
    /// Set if the label that this call gains must not count against its own next round.
    pub next_proof: Option<String>,
    has_drifted: bool,
    /// Those that policy was given, if it can read them.
    labels: Option<Vec<String>>,
}

impl CallDecision {
    pub fn holds_under(&self, rules: &Rules, question: &CallQuestion, state: &State) -> bool {
        let id = |exception: &Exception| exception.id.clone();
        question.exception(state).map(id) == self.exception.as_ref().map(id)
            && question.has_drifted(rules, state) == self.has_drifted
            && self
                .labels
                .as_ref()
                .is_none_or(|labels| *labels == state.labels.before_call(self.proof.as_deref()))
    }
}

impl CallQuestion {
    pub fn exception<'s>(&self, state: &'s State) -> Option<&'s Exception> {
        state.controls.exception(&self.origin.server, &self.call.tool, state.now)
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

    /// Ties a ticket to this call. Without the ticket, it tells nothing of the arguments.
    fn proof(&self, ticket: &str, arguments: Option<Node<'_>>) -> String {
        let call = serde_json::json!([ticket, self.origin.server, self.call.tool]);
        sha256_hex(format!("{call}{}", canonical_arguments(arguments)))
    }
}

pub(crate) fn decide_call(rules: &Rules, question: &CallQuestion, state: &State) -> CallDecision {
    let CallQuestion { origin, call, .. } = question;
    let exception = question.exception(state);
    let catalog = origin.catalog(rules);
    let own = catalog.as_ref().ok().and_then(|held| held.resource(&call.tool, &origin.server));
    let tool = own.cloned().or_else(|| exception.map(Exception::resource));
    let has_drifted = question.has_drifted(rules, state);
    let callee = catalog.and_then(|catalog| {
        let tool = tool.as_ref().ok_or(ErrorCode::ToolNotInCatalog)?;
        if has_drifted && exception.is_none() {
            return Err(ErrorCode::CatalogDrift.into());
        }
        if let Some(Finding::Refused { code, reason }) = &call.finding {
            return Err(Refusal::new(*code, reason));
        }
        Ok(Callee { catalog, tool, catalogued: own.is_some(), excepted: exception.is_some() })
    });

    let is_worth_reading =
        callee.is_ok() || question.advisory || call.body.len() <= HASHED_IN_ANY_CASE_BYTES;
    let message = is_worth_reading.then(|| Document::parse(&call.body, MAX_DEPTH).ok()).flatten();
    let arguments = message.as_ref().and_then(arguments_of);
    let payload_hash = (question.hash_arguments && message.is_some())
        .then(|| format!("sha256:{}", sha256_hex(canonical_arguments(arguments))));

    let reads_labels = callee.as_ref().is_ok_and(|callee| rules.reads_labels(*callee));
    let proof = question.ticket.as_ref().filter(|_| reads_labels);
    let proof = proof.map(|ticket| question.proof(ticket, arguments));
    let labels = state.labels.before_call(proof.as_deref());
    let verdict = callee.and_then(|callee| {
        if message.is_none() {
            return Err(Refusal::new(ErrorCode::McpParseFailure, "the call is not valid JSON"));
        }
        if let Some(exception) = exception.filter(|_| !callee.catalogued) {
            check_definition(question, exception, arguments)?;
        }
        let arguments = rules.read_arguments(callee, arguments);
        Ok(rules.evaluate(&arguments, callee, &origin.caller, &labels, state.now))
    });
    let outcome = verdict.as_ref().map_err(Refusal::clone).and_then(|verdict| {
        if !verdict.allowed {
            return Err(Refusal { code: ErrorCode::PolicyDeny, reason: verdict.reason.clone() });
        }
        let exceptions = exception.iter().map(|it| it.granted(own.is_some())).collect();
        Ok(Grant { exceptions, ..Grant::default() })
    });
    let gains_a_label = tool.as_ref().is_some_and(|it| !labels.contains(&it.sensitivity_level));
    let next_proof = (outcome.is_ok() && reads_labels && gains_a_label)
        .then(|| question.proof(&question.next_ticket, arguments));
    CallDecision {
        outcome,
        tool,
        exception: exception.cloned(),
        verdict: verdict.ok(),
        payload_hash,
        proof,
        next_proof,
        has_drifted,
        labels: reads_labels.then_some(labels),
    }
}

/// For a tool that only an exception admits, whose arguments no filter has checked.
fn check_definition(
    question: &CallQuestion,
    exception: &Exception,
    arguments: Option<Node<'_>>,
) -> Result<(), Refusal> {
    let Some(text) = &exception.approved_definition else { return Ok(()) };
    let unusable =
        |error: &dyn ToString| Refusal::new(ErrorCode::AuthzUnavailable, error.to_string());
    let definition = Definition::parse(&question.call.tool, text).map_err(|it| unusable(&it))?;
    let none = Document::parse("{}", 1).map_err(|it| unusable(&it))?;
    let arguments = arguments.unwrap_or(none.root());
    check_mirrors(&definition.mirrors, &question.origin.headers, arguments)?;
    match definition.input.check(arguments, Mode::Strict) {
        SchemaVerdict::Refused(violation) => {
            Err(Refusal::new(ErrorCode::SchemaViolation, violation))
        }
        _ => Ok(()),
    }
}

/// Other filters may decide by a header that repeats an argument. An absent header passes.
fn check_mirrors(
    mirrors: &[Mirror],
    headers: &BTreeMap<String, String>,
    arguments: Node<'_>,
) -> Result<(), Refusal> {
    for mirror in mirrors {
        let name = format!("mcp-param-{}", mirror.header.to_ascii_lowercase());
        let Some(value) = headers.get(&name) else { continue };
        if !mirror.agrees(value, arguments) {
            let name = printable(&mirror.header, 64);
            let reason = format!("the Mcp-Param-{name} header contradicts the body");
            return Err(Refusal::new(ErrorCode::McpInvalidRequest, reason));
        }
    }
    Ok(())
}

fn arguments_of<'d>(message: &'d Document<'_>) -> Option<Node<'d>> {
    message.root().get("params")?.get("arguments").filter(|arguments| !arguments.is_null())
}

fn canonical_arguments(arguments: Option<Node<'_>>) -> String {
    arguments.map_or("{}".into(), canonical)
}
