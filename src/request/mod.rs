//! From a request's whole body to what should become of it.

mod call;
pub(crate) mod envelope;
pub(crate) mod head;
mod mirrors;
mod question;

use toolgate_json::printable;
use toolgate_wire::{ErrorCode, Finding, Subject};

use self::envelope::Envelope;
pub(crate) use self::question::Question;
use crate::Headers;
use crate::gate::Context;
use crate::matching::{Expect, Listing};
use crate::message::{Addressee, INVALID_PARAMS, Refusal};

/// What a request is about, as far as it could be read.
#[derive(Debug, Default)]
pub(crate) struct Topic {
    pub to: Addressee,
    pub tool: Option<String>,
}

pub(crate) enum Ruling {
    Permit(Permit),
    /// The authorizer has the last word, where there is one.
    Ask(Question, Subject),
}

/// Nothing is forwarded without one.
#[derive(Debug)]
pub(crate) struct Permit {
    /// `None` forwards the body byte for byte.
    pub rewritten: Option<String>,
    pub expect: Expect,
    pub finding: Option<Finding>,
}

impl Permit {
    fn unchanged(expect: Expect) -> Self {
        Self { rewritten: None, expect, finding: None }
    }
}

/// Fills in `topic` as it reads, so that a refusal can be addressed.
pub(crate) fn rule(
    context: &Context,
    headers: &Headers,
    body: &[u8],
    topic: &mut Topic,
) -> Result<Ruling, Refusal> {
    let document = envelope::parse(body, context.settings().limits.depth)?;
    topic.to = envelope::addressee(document.root(), headers);
    let message = Envelope::read(&document)?;
    mirrors::check_envelope(headers, &message)?;
    let Some(method) = message.method.as_deref() else {
        return Ok(Ruling::Permit(Permit::unchanged(Expect::Other)));
    };
    if !context.settings().methods.contains(method) {
        return Err(not_allowed(method));
    }
    if topic.to.id.is_none() && (method.starts_with("tools/") || method.starts_with("tasks/")) {
        return Err(Refusal::invalid(format!("`{}` needs an `id`", printable(method, 64))));
    }
    let task = || context.task(&message.text_param("taskId")?);
    let expect = match method {
        "tools/call" => return call::rule(context, headers, &message, topic),
        "tools/list" if context.settings().authorizer.is_some() => {
            return Ok(Ruling::Ask(Question::List, Subject::List));
        }
        "tools/list" => Expect::ToolList(Listing::default()),
        "tasks/result" => match task() {
            Some(called) => Expect::ToolResult(called),
            // 2026-07-28 has no such method.
            None if topic.to.typed_results => return Err(not_allowed(method)),
            None => return Err(unknown_task()),
        },
        "tasks/get" | "tasks/cancel" | "tasks/update" | "tasks/list" => Expect::TaskState(task()),
        _ => Expect::Other,
    };
    Ok(Ruling::Permit(Permit::unchanged(expect)))
}

fn not_allowed(method: &str) -> Refusal {
    let reason = format!("the method `{}` is not allowed", printable(method, 64));
    Refusal::new(ErrorCode::MethodNotAllowed, reason)
}

fn unknown_task() -> Refusal {
    let reason =
        "this proxy did not see this caller start the task, so it could not check the result";
    Refusal::new(ErrorCode::ResponseUnmatched, reason)
        .with_rpc_code(INVALID_PARAMS)
        .with_status(409)
}
