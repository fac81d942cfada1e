//! One call through the catalog's checks, without a proxy.

use std::rc::Rc;

use toolgate_wire::{Call, ErrorCode, Subject};

use crate::config::ConfigError;
use crate::gate::{Context, Gate};
use crate::host::MemoryHost;
use crate::message::{Headers, Refusal};
use crate::request::{self, Topic, head};

/// What the filter makes of a call before it asks an authorizer.
#[derive(Debug, PartialEq)]
pub enum Screening {
    Passed(Box<Call>),
    Refused { code: ErrorCode, reason: String },
}

/// Screens a `tools/call` as an enforcing filter with this configuration would.
pub fn screen(config: &[u8], message: &str) -> Result<Screening, ConfigError> {
    let gate = Rc::new(Gate::load(config, None, Box::new(MemoryHost::default()))?);
    Ok(match screen_call(gate, message.as_bytes()) {
        Ok(call) => Screening::Passed(call),
        Err(refusal) => Screening::Refused { code: refusal.code, reason: refusal.message },
    })
}

fn screen_call(gate: Rc<Gate>, body: &[u8]) -> Result<Box<Call>, Refusal> {
    let limits = gate.settings.limits;
    if body.len() > limits.request_bytes {
        return Err(head::too_large(limits));
    }
    let headers = Headers::default();
    let context = Context::new(gate, &headers, None);
    let draft = request::screen(&context, &headers, body, &mut Topic::default())?;
    match draft.subject(&context, body) {
        Some(Subject::Call(call)) => Ok(call),
        Some(Subject::List) | None => Err(Refusal::invalid("the message is not a `tools/call`")),
    }
}
