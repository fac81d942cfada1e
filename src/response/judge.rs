//! Has each message from the server checked as the request that it answers demands.

use toolgate_json::{Document, Kind, Node, Problem};

use super::answers::{record, record_refusal, refuse, refuse_unknown};
use super::checked::Checked;
use super::outgoing::{self, Deferred, Fate, Occasion};
use super::shape::{refuse_case_variants, refuse_foreign};
use super::withheld::{stray, unreadable};
use super::{list, offers, redirect, result, task_state};
use crate::gate::Context;
use crate::matching::{Expect, Matcher, Pending, alias, task};
use crate::message::{ENVELOPE_KEYS, Refusal, is_id, is_valid_id};

pub(super) enum Judgement {
    Pass,
    Replace(String),
    /// A notification that is not this caller's to see.
    Omit,
    Defer(Box<Deferred>),
    /// A result for no request that this response serves, with the client's id if it has one.
    Stray(Option<String>),
}

pub(super) struct Judge {
    pub matcher: Matcher,
    is_get: bool,
}

impl Judge {
    pub fn new(matcher: Matcher, is_get: bool) -> Self {
        Self { matcher, is_get }
    }

    /// An error means that the bytes could not be read as a message.
    pub fn message(&mut self, context: &Context, bytes: &[u8]) -> Result<Judgement, Refusal> {
        let document = parse(bytes, context.settings().limits.depth)?;
        let root = document.root();
        if root.kind() != Kind::Object {
            return Err(unreadable("it is not a single JSON-RPC message"));
        }
        refuse_case_variants(root, &ENVELOPE_KEYS)?;
        let result = root.get("result").filter(|result| !result.is_null());
        if let Some(method) = root.get("method") {
            if result.is_some() {
                return Err(unreadable("it is both a request and a response"));
            }
            let fate = notification(context, &self.matcher, root, method)?;
            // The server would wait for an answer to its request, and the client for the server.
            if let (Fate::Withheld(refusal), Some(_)) = (&fate, self.matcher.awaited()) {
                return Ok(Judgement::Replace(self.fail(context, refusal)));
            }
            return judgement(fate);
        }
        let id = root.get("id").filter(|id| is_id(*id));
        match id.and_then(|id| self.matcher.take(context, id)) {
            Some(pending) => judgement(answer(context, pending, root, result)),
            None if result.is_some() => {
                Ok(Judgement::Stray(id.and_then(|id| client_id(context, id))))
            }
            None => judgement(release(context, root, Checked::default(), Occasion::Other)),
        }
    }

    /// The error for this response's own request, if it has one.
    pub fn fail(&mut self, context: &Context, refusal: &Refusal) -> String {
        match self.matcher.take_awaited() {
            Some(pending) => refuse(context, &pending, refusal),
            None => refuse_unknown(context, None, refusal),
        }
    }

    /// The error for the request that was forwarded under this id, if one waits for this stream.
    pub fn fail_by_id(
        &mut self,
        context: &Context,
        id: Option<&str>,
        refusal: &Refusal,
    ) -> Option<String> {
        if self.matcher.is_answered() {
            return None;
        }
        let id = id.and_then(|id| Document::parse(id, 0).ok());
        let Some(pending) = id.and_then(|id| self.matcher.take(context, id.root())) else {
            record_refusal(context, &context.call_id, None, refusal);
            return None;
        };
        Some(refuse(context, &pending, refusal))
    }

    /// The error to send in place of a [stray](Judgement::Stray) result, if a client can use one.
    pub fn fail_stray(&self, context: &Context, id: Option<String>) -> Option<String> {
        // A client that reuses an id would take the error for the answer that is still to come.
        let is_awaited = self.matcher.awaited().is_some_and(|pending| pending.to.id == id);
        let is_usable = id.is_some() && !is_awaited;
        let error = refuse_unknown(context, id, &stray());
        is_usable.then_some(error)
    }

    /// Tells whether the announcement of an HTTP+SSE endpoint may pass.
    pub fn admit_endpoint(&mut self, context: &Context, endpoint: &str) -> bool {
        if !self.is_get {
            return false;
        }
        if !redirect::may_announce(context, endpoint) {
            let refusal = unreadable("its endpoint may be one of `exempt_paths`");
            record_refusal(context, &context.call_id, None, &refusal);
            return false;
        }
        self.matcher.note_endpoint(context, endpoint);
        true
    }
}

fn parse(bytes: &[u8], max_depth: usize) -> Result<Document<'_>, Refusal> {
    let text = std::str::from_utf8(bytes).map_err(|_| unreadable("it is not UTF-8"))?;
    Document::parse(text, max_depth).map_err(|error| match error.problem {
        Problem::TooDeep(_) => unreadable(&format!("it has {error} (limits.depth)")),
        // The key may be part of what must not be shown.
        Problem::DuplicateKey(_) => {
            unreadable(&format!("it has a duplicate key at byte {}", error.offset))
        }
        _ => unreadable(&format!("it is not valid JSON: {error}")),
    })
}

fn client_id(context: &Context, id: Node<'_>) -> Option<String> {
    alias::client_id(context.caller_id(), id)
        .or_else(|| is_valid_id(id).then(|| id.raw().to_owned()))
}

fn judgement(fate: Fate) -> Result<Judgement, Refusal> {
    match fate {
        Fate::Unchanged => Ok(Judgement::Pass),
        Fate::Replaced(text) => Ok(Judgement::Replace(text)),
        Fate::Omitted => Ok(Judgement::Omit),
        Fate::Deferred(message) => Ok(Judgement::Defer(message)),
        Fate::Withheld(refusal) => Err(refusal),
    }
}

fn answer(context: &Context, pending: Pending, root: Node<'_>, result: Option<Node<'_>>) -> Fate {
    let checked = match (&pending.expect, result) {
        (Expect::Refusal(answer), _) => return Fate::Replaced(answer.clone()),
        (_, None) => Ok(Checked::default()),
        (Expect::Other, Some(result)) => refuse_foreign(result, &[])
            .map(|()| result::with_ticket(Checked::default(), result, &pending)),
        (Expect::Private, Some(result)) => {
            offers::private(result).map(|checked| result::with_ticket(checked, result, &pending))
        }
        (Expect::ToolResult(called), Some(result)) => {
            result::check(context, called, result, &pending.to, pending.era())
                .map(|checked| result::with_ticket(checked, result, &pending))
        }
        (Expect::ToolList(listing), Some(result)) => {
            list::check(context, listing, result, &pending.to)
        }
        (&Expect::Offers(list), Some(result)) => match offers::names(list, result) {
            Ok(names) => {
                let text = rewritten(context, root, Checked::default());
                let text = text.unwrap_or_else(|| root.raw().to_owned());
                return outgoing::defer_list(
                    text,
                    Occasion::Answer(Box::new(pending)),
                    list,
                    names,
                );
            }
            Err(refusal) => Err(refusal),
        },
        (Expect::TaskState(called), Some(state)) => {
            task_state::check(context, called.as_ref(), state, &pending.call_id)
        }
    };
    let checked = match checked {
        Ok(checked) => checked,
        Err(refusal) => return Fate::Replaced(refuse(context, &pending, &refusal)),
    };
    if result.is_some() && !matches!(pending.expect, Expect::Other | Expect::Private) {
        record(context, &pending.call_id, pending.tool_name(), checked.finding.as_ref());
    }
    // A list of tools has only approved text, which must stay as it was approved.
    if result.is_some() && matches!(pending.expect, Expect::ToolList(_)) {
        return rewritten(context, root, checked).map_or(Fate::Unchanged, Fate::Replaced);
    }
    release(context, root, checked, Occasion::Answer(Box::new(pending)))
}

/// Notifications and server requests pass, but for what they tell of a task.
fn notification(
    context: &Context,
    matcher: &Matcher,
    root: Node<'_>,
    method: Node<'_>,
) -> Result<Fate, Refusal> {
    let of_a_task = method.as_str().is_some_and(|method| method.starts_with("notifications/tasks"));
    let Some(state) = root.get("params").filter(|_| of_a_task) else {
        let occasion = root.get("id").map_or(Occasion::Notification(None), |_| Occasion::Other);
        return Ok(release(context, root, Checked::default(), occasion));
    };
    let called = task::origin(context, state);
    let checked = task_state::check(context, called.as_ref(), state, &context.call_id)?;
    if called.is_none() && task::are_private(context) && !matcher.awaits_task() {
        return Ok(Fate::Omitted);
    }
    if let Some(finding) = &checked.finding {
        let tool = called.as_ref().map(|called| called.name.as_str());
        record(context, &context.call_id, tool, Some(finding));
    }
    Ok(release(context, root, checked, Occasion::Notification(called)))
}

fn release<'a>(
    context: &Context,
    root: Node<'a>,
    checked: Checked<'a>,
    occasion: Occasion,
) -> Fate {
    outgoing::search(context, root.raw(), rewritten(context, root, checked), occasion)
}

/// The message as its check left it, with the client's ids in place of their aliases. `None` if
/// that is as it came.
fn rewritten<'a>(context: &Context, root: Node<'a>, checked: Checked<'a>) -> Option<String> {
    let mut replacements = alias::restorations(context.caller_id(), root);
    if replacements.is_empty() && checked.replacements.is_none() {
        return None;
    }
    replacements.extend(checked.replacements.into_iter().flatten());
    Some(root.rewrite_owned(&replacements))
}
