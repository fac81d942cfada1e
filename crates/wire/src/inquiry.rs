//! Questions about something other than tools. Each travels as a [`Check`](crate::Check) under a
//! `method` of its own, which a service that does not know it refuses.

use serde::{Deserialize, Serialize};

use crate::MalformedCheck;
use crate::proto::CheckRequest;

const KEY: &str = "inquiry";
const METHOD: &str = "method";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inquiry {
    /// May the caller use all of these? The check's subject is a call, with the request's body.
    Use { offer: Offer, purpose: Purpose, names: Vec<String> },
    /// Which of these, which the server has listed, must the caller not see?
    List { offer: Offer, names: Vec<String> },
    /// Give the caller the labels of what was [detected](CheckRequest::detected) in a result.
    Label { tool: Option<String> },
}

/// What a server offers besides tools. A resource's name is its URI, or its URI template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Offer {
    Resource,
    Prompt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Read,
    Subscribe,
    Complete,
}

impl Offer {
    /// Stands where a tool's name would, in policies and in the evidence.
    pub const fn action(self) -> &'static str {
        match self {
            Self::Resource => "toolgate/read_resource",
            Self::Prompt => "toolgate/get_prompt",
        }
    }

    pub fn of_action(action: &str) -> Option<Self> {
        [Self::Resource, Self::Prompt].into_iter().find(|offer| offer.action() == action)
    }

    /// The member that names one, in MCP and in a policy's `context`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Resource => "uri",
            Self::Prompt => "name",
        }
    }
}

impl Inquiry {
    pub fn method(&self) -> &'static str {
        match self {
            Self::Use { purpose: Purpose::Subscribe, .. } => "resources/subscribe",
            Self::Use { purpose: Purpose::Complete, .. } => "completion/complete",
            Self::Use { offer: Offer::Resource, .. } => "resources/read",
            Self::Use { offer: Offer::Prompt, .. } => "prompts/get",
            Self::List { offer: Offer::Resource, .. } => "resources/list",
            Self::List { offer: Offer::Prompt, .. } => "prompts/list",
            Self::Label { .. } => "toolgate/label",
        }
    }
}

impl CheckRequest {
    pub fn inquire(&mut self, inquiry: &Inquiry) {
        self.set_extension(METHOD, inquiry.method().into());
        self.set_extension(KEY, serde_json::to_string(inquiry).unwrap_or_default());
    }

    /// Leaves a request that reads as the check which carried the inquiry.
    pub fn take_inquiry(&mut self) -> Result<Option<Inquiry>, MalformedCheck> {
        let inquiry = self.json_extension(KEY)?;
        match inquiry {
            Some(Inquiry::Use { .. }) => self.set_extension(METHOD, "tools/call".into()),
            Some(_) => self.set_extension(METHOD, "tools/list".into()),
            None => {}
        }
        Ok(inquiry)
    }
}
