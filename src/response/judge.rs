//! Ties each message from the server to the request that it answers, and has it checked as that.

use toolgate_json::{Document, Kind, Node, Problem};
use toolgate_wire::{ErrorCode, Finding, Stage};

use super::result::{self, Checked};
use super::{Awaited, list};
use crate::gate::Context;
use crate::matching::Claim;
use crate::matching::{Expect, Pending};
use crate::message::{Addressee, Refusal};
use crate::message::{ENVELOPE_KEYS, case_variant, is_valid_id};
use crate::telemetry::Decision;

/// Older event ids of a stream are released, and so may be forgotten sooner.
const MAX_HELD_EVENT_IDS: usize = 32;

pub(super) enum Judgement {
    Pass,
    Replace(String),
    /// A result for no request that this response serves, with its id if that is usable.
    Stray(Option<String>, Refusal),
}

pub(super) struct Judge {
    awaited: Awaited,
    answered: bool,
    event_ids: Vec<Claim>,
    /// Held while this is an HTTP+SSE stream.
    endpoint: Option<Claim>,
}

impl Judge {
    pub fn new(awaited: Awaited) -> Self {
        Self { awaited, answered: false, event_ids: Vec::new(), endpoint: None }
    }

    pub fn awaits_answer(&self) -> bool {
        self.awaited.pending.is_some() && !self.answered
    }

    /// An error means that the bytes could not be read as a message.
    pub fn message(&mut self, context: &Context, bytes: &[u8]) -> Result<Judgement, Refusal> {
        let text = std::str::from_utf8(bytes).map_err(|_| unreadable("it is not UTF-8"))?;
        let document = Document::parse(text, context.settings().limits.depth).map_err(|error| {
            match error.problem {
                Problem::TooDeep(_) => unreadable(&format!("it has {error} (limits.depth)")),
                // The key may be part of what must not be shown.
                Problem::DuplicateKey(_) => {
                    unreadable(&format!("it has a duplicate key at byte {}", error.offset))
                }
                _ => unreadable(&format!("it is not valid JSON: {error}")),
            }
        })?;
        let root = document.root();
        if root.kind() != Kind::Object {
            return Err(unreadable("it is not a single JSON-RPC message"));
        }
        refuse_case_variants(root, &ENVELOPE_KEYS)?;
        let id = root.get("id").filter(|id| is_valid_id(*id));
        match (root.get("method"), root.get("result").filter(|result| !result.is_null())) {
            (Some(_), Some(_)) => Err(unreadable("it is both a request and a response")),
            (Some(method), None) => notification(context, root, method),
            (None, result) => {
                let judgement = id.and_then(|id| {
                    self.settle(context, id, |pending| answer(context, pending, root, result))
                });
                Ok(judgement.unwrap_or_else(|| match result {
                    Some(_) => Judgement::Stray(id.map(|id| id.raw().to_owned()), unmatched()),
                    None => Judgement::Pass,
                }))
            }
        }
    }

    /// The error for this response's own request, if it has one.
    pub fn fail(&mut self, context: &Context, refusal: &Refusal) -> String {
        self.mark_answered(context);
        match &self.awaited.pending {
            Some(pending) => refuse(context, pending, refusal),
            None => refuse(context, &unknown_request(context, None), refusal),
        }
    }

    /// The error for the request with this id, if one waits for this stream.
    pub fn fail_by_id(
        &mut self,
        context: &Context,
        id: Option<&str>,
        refusal: &Refusal,
    ) -> Option<String> {
        if self.answered {
            return None;
        }
        let id = id.and_then(|id| Document::parse(id, 0).ok());
        let error = id.and_then(|id| {
            self.settle(context, id.root(), |pending| refuse(context, pending, refusal))
        });
        if error.is_none() {
            record(context, &unknown_request(context, None), Some(&refusal.finding()));
        }
        error
    }

    pub fn fail_stray(
        &self,
        context: &Context,
        id: Option<String>,
        refusal: &Refusal,
    ) -> Option<String> {
        let addressed = id.is_some();
        Some(refuse(context, &unknown_request(context, id), refusal)).filter(|_| addressed)
    }

    pub fn note_event_id(&mut self, context: &Context, event_id: &str) {
        let Some(pending) = self.awaited.pending.as_ref().filter(|_| !self.answered) else {
            return;
        };
        if self.event_ids.len() == MAX_HELD_EVENT_IDS {
            self.event_ids.remove(0).release(context);
        }
        self.event_ids.push(context.remember_event(event_id, pending));
    }

    /// Tells whether the announcement may pass.
    pub fn note_endpoint(&mut self, context: &Context, endpoint: &str) -> bool {
        if !self.awaited.is_get {
            return false;
        }
        if !super::redirect::may_announce(context, endpoint) {
            let refusal = unreadable("its endpoint may be one of `exempt_paths`");
            record(context, &unknown_request(context, None), Some(&refusal.finding()));
            return false;
        }
        // Whatever this stream claimed to resume, it now carries other requests' answers.
        self.awaited.pending = None;
        if context.is_http_sse() {
            self.close(context);
            self.endpoint = Some(context.open_stream(endpoint));
        }
        true
    }

    pub fn close(&self, context: &Context) {
        self.endpoint.iter().for_each(|claim| claim.release(context));
    }

    /// Applies `judge` to the request that an answer with this id belongs to.
    fn settle<T>(
        &mut self,
        context: &Context,
        id: Node<'_>,
        judge: impl FnOnce(&Pending) -> T,
    ) -> Option<T> {
        if self.endpoint.is_some() {
            return context.take_from_stream(id).as_ref().map(judge);
        }
        // One answer only: a second could be that of a later request which reuses the id.
        let pending =
            self.awaited.pending.as_ref().filter(|p| !self.answered && p.is_answered_by(id))?;
        let judgement = judge(pending);
        self.mark_answered(context);
        Some(judgement)
    }

    fn mark_answered(&mut self, context: &Context) {
        self.answered = true;
        self.awaited.release_claims(context);
        self.event_ids.drain(..).for_each(|claim| claim.release(context));
    }
}

fn answer(
    context: &Context,
    pending: &Pending,
    root: Node<'_>,
    result: Option<Node<'_>>,
) -> Judgement {
    let checked = match (&pending.expect, result) {
        (Expect::Refusal(answer), _) => return Judgement::Replace(answer.clone()),
        (Expect::Anything, _) | (_, None) => return Judgement::Pass,
        (Expect::Other, Some(result)) => {
            match refuse_members(result, &["tools", "structuredContent"]) {
                Ok(()) => return Judgement::Pass,
                Err(refusal) => Err(refusal),
            }
        }
        (Expect::ToolResult(called), Some(result)) => {
            result::check(context, called, result, &pending.to)
        }
        (Expect::ToolList(listing), Some(result)) => {
            list::check(context, listing, result, &pending.to)
        }
        (Expect::TaskState(called), Some(state)) => {
            result::check_task_state(context, called.as_ref(), state, &pending.call_id)
        }
    };
    match checked {
        Ok(checked) => {
            record(context, pending, checked.finding.as_ref());
            judgement(root, &checked)
        }
        Err(refusal) => Judgement::Replace(refuse(context, pending, &refusal)),
    }
}

/// Notifications and server requests pass, but for a task's result inside one.
fn notification(context: &Context, root: Node<'_>, method: Node<'_>) -> Result<Judgement, Refusal> {
    let of_a_task = method.as_str().is_some_and(|method| method.starts_with("notifications/tasks"));
    let Some(state) = root.get("params").filter(|_| of_a_task) else { return Ok(Judgement::Pass) };
    let called = state.get("taskId").and_then(|id| context.task(&id.as_str()?));
    let checked = result::check_task_state(context, called.as_ref(), state, &context.call_id)?;
    if checked.finding.is_some() {
        let pending =
            Pending { expect: Expect::TaskState(called), ..unknown_request(context, None) };
        record(context, &pending, checked.finding.as_ref());
    }
    Ok(judgement(root, &checked))
}

fn judgement(root: Node<'_>, checked: &Checked<'_>) -> Judgement {
    let Some(replacements) = &checked.replacements else { return Judgement::Pass };
    let replacements: Vec<_> =
        replacements.iter().map(|(node, text)| (*node, text.as_str())).collect();
    Judgement::Replace(root.rewrite(&replacements))
}

fn refuse(context: &Context, pending: &Pending, refusal: &Refusal) -> String {
    record(context, pending, Some(&refusal.finding()));
    refusal.answer(&pending.to, &pending.call_id)
}

fn record(context: &Context, pending: &Pending, finding: Option<&Finding>) {
    let (call_id, tool) = (pending.call_id.as_str(), pending.tool_name());
    context.record(&Decision { stage: Stage::Response, call_id, tool, finding, entered: false });
}

fn unknown_request(context: &Context, id: Option<String>) -> Pending {
    Pending {
        to: Addressee { id, ..Addressee::default() },
        call_id: context.call_id.clone(),
        expect: Expect::Other,
    }
}

/// Keeps one kind of result from passing as the answer to another kind of request.
pub(super) fn refuse_members(result: Node<'_>, foreign: &[&'static str]) -> Result<(), Refusal> {
    refuse_case_variants(result, foreign)?;
    match foreign.iter().find(|name| result.get(name).is_some()) {
        Some(name) => {
            let reason = format!("the result has `{name}`, which does not belong to this request");
            Err(Refusal::new(ErrorCode::ResponseUnmatched, reason))
        }
        None => Ok(()),
    }
}

pub(super) fn refuse_case_variants(
    object: Node<'_>,
    names: &[&'static str],
) -> Result<(), Refusal> {
    match case_variant(object, names) {
        Some((_, name)) => {
            Err(unreadable(&format!("it has a key that differs from `{name}` only by case")))
        }
        None => Ok(()),
    }
}

pub(super) fn unreadable(why: &str) -> Refusal {
    Refusal::new(
        ErrorCode::ResponseUnreadable,
        format!("the server's response was withheld: {why}"),
    )
}

pub(super) fn too_large(limit: usize) -> Refusal {
    let reason =
        format!("the server's response is larger than {limit} bytes (limits.result_bytes)");
    Refusal::new(ErrorCode::ResponseTooLarge, reason)
}

pub(super) fn catalog_changed() -> Refusal {
    let reason = "the catalog changed between the request and its result, so the result could not be checked; reconnect";
    Refusal::new(ErrorCode::ResponseUnmatched, reason)
}

pub(super) fn unmatched() -> Refusal {
    let reason =
        "the result belongs to no request that this proxy expects here, so it could not be checked";
    Refusal::new(ErrorCode::ResponseUnmatched, reason)
}
