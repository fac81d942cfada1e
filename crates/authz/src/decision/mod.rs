//! May this call go ahead, and which tools may this caller see?
//!
//! A decision is a pure function of the rules, a question and the state. It also says what it took
//! from the state, so that it can be made ahead of the commit, from the state as last seen, and
//! made again only if that part has changed. Entering the decision is the service's job.

mod arguments;
mod call;
mod exception;
mod list;
mod offers;
#[cfg(test)]
mod tests;
mod ticket;

use std::collections::BTreeMap;

use toolgate_policy::{HeldCatalog, Rules};
use toolgate_wire::{Caller, Cause, Denial, ErrorCode, Grant, Remarks, Reply};

use crate::state::Controls;

pub(crate) use call::{CallDecision, CallQuestion, Reading, Request, decide_call};
pub(crate) use list::{ListDecision, decide_list, drifted_tools, list_key};
pub(crate) use offers::hidden_offers;

/// Who asks, and through which proxy.
pub(crate) struct Origin {
    pub catalog_hash: String,
    pub server: String,
    pub caller: Caller,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
}

pub(crate) type Authorization = Result<Grant, Refusal>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub code: ErrorCode,
    pub reason: Option<String>,
    pub remarks: Box<Remarks>,
}

impl Origin {
    fn catalog<'r>(&self, rules: &'r Rules) -> Result<&'r HeldCatalog, Refusal> {
        rules.catalog(&self.catalog_hash).ok_or_else(|| {
            let hash = &self.catalog_hash;
            let reason = format!("the authorization service does not hold the catalog {hash}");
            Refusal::new(ErrorCode::AuthzUnavailable, reason)
        })
    }
}

impl Refusal {
    pub fn new(code: ErrorCode, reason: impl ToString) -> Self {
        Self { reason: Some(reason.to_string()), ..code.into() }
    }

    pub fn because(cause: Cause, reason: impl ToString) -> Self {
        Self { remarks: Box::new(cause.into()), ..Self::new(ErrorCode::PolicyDeny, reason) }
    }

    pub fn if_suspended(controls: &Controls, origin: &Origin) -> Option<Self> {
        let refusal =
            || Self::because(Cause::CallerSuspended, "an operator has suspended this caller");
        controls.suspends(&origin.caller.id).then(refusal)
    }

    /// Its code, as clients, logs, metrics and the evidence have it.
    pub fn name(&self) -> &'static str {
        self.code.narrowed(self.remarks.cause)
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self { code, reason: None, remarks: Box::default() }
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { code, reason, .. }: Refusal) -> Self {
        Self::Deny(Denial { code: Some(code), reason })
    }
}
