//! Requests that name a task.

use toolgate_catalog::Mode;
use toolgate_wire::ErrorCode;

use super::draft::{Draft, Matter};
use super::envelope::Envelope;
use super::{members, not_allowed};
use crate::gate::Context;
use crate::matching::{Expect, task};
use crate::message::{Addressee, INVALID_PARAMS, Refusal};

const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

pub(super) fn screen(
    context: &Context,
    message: &Envelope<'_>,
    method: &str,
    to: &Addressee,
) -> Result<Draft, Refusal> {
    let expecting = |expect| Draft::new(Matter::Other, expect);
    let called = message.params.and_then(|params| task::origin(context, params));
    match (method, called) {
        ("tasks/list", _) => Ok(expecting(Expect::TaskState(None))),
        ("tasks/result", Some(called)) => Ok(expecting(Expect::ToolResult(called))),
        // 2026-07-28 has no such method.
        ("tasks/result", None) if to.typed_results => Err(not_allowed(method)),
        ("tasks/result", None) => Err(unknown_task()),
        (_, None) if task::are_private(context) => Err(unknown_task()),
        ("tasks/update", called) => {
            let tool = called.as_ref().and_then(|called| context.tool(&called.name));
            let mode = tool.map_or(Mode::Redact, |tool| tool.mode);
            let finding = members::check(message, to, mode).map_err(Refusal::into_rpc_error)?;
            Ok(Draft { finding, ..expecting(Expect::TaskState(called)) })
        }
        (_, called) => Ok(expecting(Expect::TaskState(called))),
    }
}

/// A server queues what a related request sends for the task, and may change the task's status.
pub(super) fn check_related(context: &Context, message: &Envelope<'_>) -> Result<(), Refusal> {
    let related = message.param("_meta").and_then(|meta| meta.get(RELATED_TASK));
    if let Some(related) = related
        && !related.is_null()
        && task::are_private(context)
        && task::origin(context, related).is_none()
    {
        return Err(unknown_task());
    }
    Ok(())
}

/// The same for a task of another caller as for one that does not exist.
fn unknown_task() -> Refusal {
    Refusal::new(ErrorCode::ResponseUnmatched, "this proxy did not see this caller start the task")
        .with_rpc_code(INVALID_PARAMS)
        .with_status(409)
}
