use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use toolgate_catalog::{Server, Tool, Transport};
use toolgate_detect::Hit;
use toolgate_wire::{Caller, Check, ErrorCode, Subject};

use super::{Gate, hiding};
use crate::host::Host;
use crate::message::{Headers, Refusal, RequestUrl};
use crate::settings::Settings;
use crate::telemetry::{Decision, Detection, Parties};

/// What holds for a whole exchange, from its request headers on.
pub(crate) struct Context {
    pub gate: Rc<Gate>,
    pub call_id: String,
    pub url: RequestUrl,
    /// `None` if identity is required and missing.
    pub caller: Option<Caller>,
    /// The OAuth client that the caller's token was issued to.
    pub client_id: Option<String>,
    /// `None` on a route that `servers` leaves out.
    pub server: Option<Arc<Server>>,
    /// The `Mcp-Session-Id`. It says nothing of who the caller is.
    pub mcp_session: Option<String>,
}

impl Context {
    pub fn new(
        gate: Rc<Gate>,
        headers: &Headers,
        caller: Option<Caller>,
        server: Option<Arc<Server>>,
    ) -> Self {
        Self {
            call_id: gate.new_id(),
            url: RequestUrl::of(headers),
            caller,
            client_id: None,
            server,
            mcp_session: headers.text("mcp-session-id").map(str::to_owned),
            gate,
        }
    }

    /// Envoy chooses the route again after our edits to the headers. By then the token has been
    /// checked, and the query written, for the server that it chose first.
    pub fn bind_again(&mut self) -> Result<(), Refusal> {
        let server = self.settings().binding.server(self.host());
        let has_query = server.as_ref().is_some_and(|server| server.url.contains('?'));
        if server != self.server && (has_query || self.settings().sign_in.is_some()) {
            return Err(Refusal::invalid("the request's route changed while it was checked"));
        }
        self.server = server;
        Ok(())
    }

    /// Unless the new gate's catalog lacks the server.
    pub fn move_to(&mut self, gate: Rc<Gate>) {
        if !Rc::ptr_eq(&gate, &self.gate)
            && let Some(server) = gate.settings.catalog.server(self.server_url())
        {
            self.server = Some(server.clone());
            self.gate = gate;
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.gate.settings
    }

    pub fn host(&self) -> &dyn Host {
        &*self.gate.host
    }

    pub fn server_url(&self) -> &str {
        self.server.as_ref().map_or("", |server| &server.url)
    }

    pub fn is_http_sse(&self) -> bool {
        self.server.as_ref().is_some_and(|server| server.transport == Transport::HttpSse)
    }

    pub fn caller_id(&self) -> &str {
        self.caller.as_ref().map_or("", |caller| &caller.id)
    }

    /// The approved tool that this server, and so its clients, call by this name.
    pub fn listed_tool(&self, listed_name: &str) -> Option<&Tool> {
        self.settings().catalog.listed_tool(self.server.as_ref()?, listed_name)
    }

    /// The tool with this `tool_name`, if it is approved for this server.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        let server = self.server.as_ref()?;
        self.settings().catalog.tool(name).filter(|tool| Arc::ptr_eq(&tool.server, server))
    }

    pub fn count(&self, counter: &str) {
        self.gate.telemetry.counters.add(self.host(), counter.to_owned(), 1);
    }

    /// A question for the authorizer, without headers.
    pub fn check(&self, subject: Subject) -> Result<Check, Refusal> {
        let unidentified =
            || Refusal::new(ErrorCode::IdentityRequired, "the request has no caller");
        Ok(Check {
            call_id: self.call_id.clone(),
            catalog_hash: self.settings().catalog.hash().to_owned(),
            server: self.server_url().to_owned(),
            caller: self.caller.clone().ok_or_else(unidentified)?,
            advisory: self.settings().advisory,
            host: self.url.authority.clone(),
            path: self.url.path().to_owned(),
            headers: BTreeMap::new(),
            subject,
        })
    }

    pub fn record(&self, decision: &Decision<'_>) {
        let parties = self.parties(decision.tool);
        let detectors = &self.settings().detectors;
        if detectors.is_empty() {
            return self.gate.telemetry.record(self.host(), &parties, decision);
        }
        let tool = decision.tool.filter(|_| !parties.tool_is_approved).map(|it| detectors.hide(it));
        let finding = decision.finding.map(|it| hiding::in_finding(detectors, it));
        let repaired = decision.repaired.map(|it| hiding::in_repaired(detectors, it));
        let hidden = Decision {
            tool: tool.as_deref().or(decision.tool),
            finding: finding.as_ref(),
            repaired: repaired.as_ref(),
            ..*decision
        };
        self.gate.telemetry.record(self.host(), &parties, &hidden);
    }

    pub fn record_detection(&self, detection: &Detection<'_>) {
        self.gate.telemetry.record_detection(self.host(), &self.parties(detection.tool), detection);
    }

    /// For a message that is refused, whose refusal says the rest.
    pub fn count_hits(&self, hits: &[Hit]) {
        self.gate.telemetry.count_hits(self.host(), hits);
    }

    fn parties(&self, tool: Option<&str>) -> Parties<'_> {
        Parties {
            caller: self.caller.as_ref(),
            client_id: self.client_id.as_deref(),
            server: self.server_url(),
            tool_is_approved: tool.is_some_and(|name| self.tool(name).is_some()),
        }
    }
}
