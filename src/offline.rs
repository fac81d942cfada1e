//! One call through the catalog's checks, without a proxy.

use std::rc::Rc;

use toolgate_detect::Hit;
use toolgate_wire::{Call, Cause, ErrorCode, Repaired, Subject};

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
    Ok(screen_and_repair(config, message)?.0)
}

/// All that the filter has to say of a request before it asks an authorizer.
#[non_exhaustive]
pub struct Screened {
    /// For a read of a resource or a prompt, the call has the read's action for a tool.
    pub screening: Screening,
    /// Narrows a refusal's code.
    pub cause: Option<Cause>,
    pub repaired: Option<Repaired>,
    pub hits: Vec<Hit>,
}

/// As [`screen`], and also tells what `repair` mended in the call.
pub fn screen_and_repair(
    config: &[u8],
    message: &str,
) -> Result<(Screening, Option<Repaired>), ConfigError> {
    let Screened { screening, repaired, .. } = screen_in_full(config, message)?;
    Ok((screening, repaired))
}

pub fn screen_in_full(config: &[u8], message: &str) -> Result<Screened, ConfigError> {
    let gate = Rc::new(Gate::load(config, None, Box::new(MemoryHost::default()))?);
    let mut topic = Topic::default();
    let (cause, screening) = match screen_call(gate, message.as_bytes(), &mut topic) {
        Ok(call) => (None, Screening::Passed(call)),
        Err(it) => (it.cause(), Screening::Refused { code: it.code, reason: it.message }),
    };
    Ok(Screened { screening, cause, repaired: topic.repaired, hits: topic.hits })
}

fn screen_call(gate: Rc<Gate>, body: &[u8], topic: &mut Topic) -> Result<Box<Call>, Refusal> {
    let limits = gate.settings.limits;
    if body.len() > limits.request_bytes {
        return Err(head::too_large(limits));
    }
    let headers = Headers::default();
    let server = gate.settings.binding.server(&*gate.host);
    let context = Context::new(gate, &headers, None, server);
    let draft = request::screen(&context, &headers, body, topic)?;
    match draft.subject(&context, body) {
        Some(Subject::Call(call)) => Ok(call),
        Some(Subject::List) | None => Err(Refusal::invalid("the message is not a `tools/call`")),
    }
}
