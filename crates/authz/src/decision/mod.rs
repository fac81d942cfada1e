//! May this call go ahead, and which tools may this caller see?
//!
//! A decision is a pure function of the rules, a question and the state. It also says what it took
//! from the state, so that it can be made ahead of the commit, from the state as last seen, and
//! made again only if that part has changed. Entering the decision is the service's job.

mod call;
mod list;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use toolgate_policy::{HeldCatalog, Rules};
use toolgate_wire::{Caller, Denial, ErrorCode, Grant, Reply};

pub(crate) use call::{CallDecision, CallQuestion, decide_call};
pub(crate) use list::{ListDecision, decide_list, drifted_tools, list_key};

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
        Self { code, reason: Some(reason.to_string()) }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self { code, reason: None }
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { code, reason }: Refusal) -> Self {
        Self::Deny(Denial { code: Some(code), reason })
    }
}
