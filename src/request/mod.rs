//! From a request's whole body to what should become of it.
//!
//! [`screen`] holds the request to the catalog, and makes a [`Draft`] of what would be forwarded.
//! Only `decision` turns a draft into a [`Permit`].

mod call;
mod decision;
mod detection;
mod draft;
mod envelope;
pub(crate) mod head;
mod members;
mod mirrors;
mod offers;
pub(crate) mod query;
mod repair;
mod task;

use toolgate_detect::Hit;
use toolgate_json::printable;
use toolgate_wire::{ErrorCode, Repaired};

pub(crate) use self::decision::{Permit, Question, Ruling, rule};
pub(crate) use self::draft::Draft;
use self::draft::Matter;
use self::envelope::Envelope;
use crate::gate::Context;
use crate::matching::{Expect, Listing};
use crate::message::{Addressee, Headers, Refusal};

/// What a request is about, as far as it could be read.
#[derive(Debug, Default)]
pub(crate) struct Topic {
    pub to: Addressee,
    pub tool: Option<String>,
    pub repaired: Option<Repaired>,
    pub hits: Vec<Hit>,
}

/// Fills in `topic` as it reads, so that a refusal can be addressed.
pub(crate) fn screen(
    context: &Context,
    headers: &Headers,
    body: &[u8],
    topic: &mut Topic,
) -> Result<Draft, Refusal> {
    let text = envelope::decode(body)?;
    let refusal = match screen_text(context, headers, text, topic) {
        Ok(draft) => return Ok(draft),
        Err(refusal) => refusal,
    };
    let (mended, repaired) = repair::mend(context, headers, text, &refusal).ok_or(refusal)?;
    topic.repaired = Some(repaired.clone());
    let mut draft = screen_text(context, headers, &mended, topic)
        .map_err(|refusal| repair::refused_again(refusal, &repaired))?;
    draft.rewritten.get_or_insert(mended);
    Ok(Draft { repaired: Some(repaired), ..draft })
}

fn screen_text(
    context: &Context,
    headers: &Headers,
    text: &str,
    topic: &mut Topic,
) -> Result<Draft, Refusal> {
    let document = envelope::parse(text, context.settings().limits.depth)?;
    topic.to = envelope::addressee(document.root(), headers);
    let message = Envelope::read(&document)?;
    mirrors::check_envelope(headers, &message)?;
    let mut draft = screen_method(context, headers, &message, topic)?;
    let found = detection::search(context, &message);
    topic.hits.clone_from(&found.hits);
    let admitted = found.admit(message.root, |masked| stays_valid(context, headers, masked, topic));
    admitted.map_err(|refusal| refusal.for_call(topic.tool.is_some()))?;
    draft.write(context, text, &message, found.masks);
    Ok(Draft { hits: found.hits, ..draft })
}

/// The headers have gone ahead, so a masked argument must not be one that they repeat.
fn stays_valid(context: &Context, headers: &Headers, masked: &str, topic: &Topic) -> bool {
    let screen = || {
        let document = envelope::parse(masked, context.settings().limits.depth)?;
        let mut topic = Topic { to: topic.to.clone(), ..Topic::default() };
        screen_method(context, headers, &Envelope::read(&document)?, &mut topic)
    };
    screen().is_ok_and(|draft| !draft.is_redacted())
}

fn screen_method(
    context: &Context,
    headers: &Headers,
    message: &Envelope<'_>,
    topic: &mut Topic,
) -> Result<Draft, Refusal> {
    let Some(method) = message.method.as_deref() else {
        return Ok(Draft::new(Matter::Other, Expect::Other));
    };
    if !context.settings().methods.contains(method) {
        return Err(not_allowed(method));
    }
    if topic.to.id.is_none() && (method.starts_with("tools/") || method.starts_with("tasks/")) {
        return Err(Refusal::invalid(format!("`{}` needs an `id`", printable(method, 64))));
    }
    let draft = match method {
        "tools/call" => call::screen(context, headers, message, topic)?,
        "tools/list" => Draft::new(Matter::List, Expect::ToolList(Listing::default())),
        _ if method.starts_with("tasks/") => task::screen(context, message, method, &topic.to)?,
        _ => offers::screen(context, message, method)?
            .unwrap_or_else(|| Draft::new(Matter::Other, Expect::Other)),
    };
    if topic.to.id.is_some() {
        task::check_related(context, message)?;
    }
    Ok(draft)
}

fn not_allowed(method: &str) -> Refusal {
    let reason = format!("the method `{}` is not allowed", printable(method, 64));
    Refusal::new(ErrorCode::MethodNotAllowed, reason)
}
