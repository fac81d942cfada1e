//! A request that has been forwarded and awaits its answer.

use serde::{Deserialize, Serialize};
use toolgate_catalog::Era;
use toolgate_json::Node;

use super::table::Key;
use super::{Expect, alias, cancellation};
use crate::gate::Context;
use crate::message::{Addressee, plain_id};

#[derive(Serialize, Deserialize)]
pub(crate) struct Pending {
    pub to: Addressee,
    pub call_id: String,
    pub expect: Expect,
    /// For the client, if the server asks for another round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
    /// The id that the server saw, as JSON.
    forwarded_id: String,
    /// Where a cancellation finds the alias, if there is one.
    pub(super) alias_key: Option<Key>,
}

impl Pending {
    /// `None` for a message without an id, which nothing answers.
    pub fn new(context: &Context, to: &Addressee, expect: Expect) -> Option<Self> {
        let client_id = to.id.as_deref()?;
        let alias = alias::for_request(context, client_id);
        Some(Self {
            to: to.clone(),
            call_id: context.call_id.clone(),
            expect,
            ticket: None,
            alias_key: alias.is_some().then(|| cancellation::key(context, client_id)),
            forwarded_id: alias.unwrap_or_else(|| client_id.to_owned()),
        })
    }

    pub fn forwarded_id(&self) -> &str {
        &self.forwarded_id
    }

    pub fn era(&self) -> Era {
        if self.to.typed_results { Era::Bare } else { Era::Wrapped }
    }

    pub fn tool_name(&self) -> Option<&str> {
        match &self.expect {
            Expect::ToolResult(called) | Expect::TaskState(Some(called)) => Some(&called.name),
            _ => None,
        }
    }

    pub(super) fn asks_for_task(&self) -> bool {
        self.to.wants_task && matches!(self.expect, Expect::ToolResult(_))
    }

    pub(super) fn is_answered_by(&self, id: Node<'_>) -> bool {
        self.forwarded_id == id.raw() || plain_id(&self.forwarded_id) == plain_id(id.raw())
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}
