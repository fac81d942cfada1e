//! The agent that we pose as.

use std::fmt::Display;

use anyhow::Result;
use reqwest::Url;
use reqwest::header::HeaderMap;

use super::secrets::Secrets;
use crate::mcp::tls::Verifier;
use crate::mcp::{Endpoint, Patience};
use crate::text::shown;

pub struct Agent {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) patience: Patience,
    /// No catalog, exception or server can have a tool of this name.
    pub(super) unknown_tool: String,
    verifier: Verifier,
    secrets: Secrets,
}

impl Agent {
    pub fn new(url: Url, headers: HeaderMap, verifier: Verifier, patience: Patience) -> Self {
        let unknown_tool = format!("toolgate-doctor-{}", uuid::Uuid::new_v4().simple());
        let secrets = Secrets::of(&url, &headers);
        Self { url, headers, patience, unknown_tool, verifier, secrets }
    }

    /// The proxy, with these headers in place of the agent's.
    pub(super) fn proxy_with(&self, headers: HeaderMap) -> Result<Endpoint> {
        Endpoint::new(&self.url, headers, false, &self.verifier, &self.patience)
    }

    /// All text from the network goes through here on its way into the report.
    pub(super) fn quote(&self, text: impl Display) -> String {
        shown(&self.secrets.hide(&text.to_string()))
    }
}
