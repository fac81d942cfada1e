//! Records what became of a message from the server, and words the error that takes its place.

use toolgate_wire::{Finding, Stage};

use super::withheld::after_call;
use crate::gate::Context;
use crate::matching::{Expect, Pending};
use crate::message::{Addressee, Refusal};
use crate::telemetry::Decision;

pub(super) fn refuse(context: &Context, pending: &Pending, refusal: &Refusal) -> String {
    record_refusal(context, &pending.call_id, pending.tool_name(), refusal);
    let refusal = match pending.expect {
        Expect::ToolResult(_) => after_call(refusal),
        Expect::TaskState(Some(_)) => after_call(refusal).into_rpc_error(),
        _ => refusal.clone().into_rpc_error(),
    };
    refusal.answer(&pending.to, &pending.call_id)
}

pub(super) fn refuse_unknown(context: &Context, id: Option<String>, refusal: &Refusal) -> String {
    record_refusal(context, &context.call_id, None, refusal);
    let to = Addressee { id, ..Addressee::default() };
    refusal.clone().into_rpc_error().answer(&to, &context.call_id)
}

pub(super) fn record(
    context: &Context,
    call_id: &str,
    tool: Option<&str>,
    finding: Option<&Finding>,
) {
    context.record(&Decision { finding, ..Decision::new(Stage::Response, call_id, tool) });
}

pub(super) fn record_refusal(
    context: &Context,
    call_id: &str,
    tool: Option<&str>,
    refusal: &Refusal,
) {
    context.record(&Decision {
        finding: Some(&refusal.finding()),
        cause: refusal.cause(),
        ..Decision::new(Stage::Response, call_id, tool)
    });
}
