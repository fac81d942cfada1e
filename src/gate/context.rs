use std::rc::Rc;
use std::sync::Arc;

use toolgate_catalog::{Server, Tool, Transport};
use toolgate_wire::Caller;

use super::Gate;
use crate::host::Host;
use crate::message::{Headers, RequestUrl};
use crate::settings::Settings;
use crate::telemetry::{Decision, Parties};

/// What holds for a whole exchange, from its request headers on.
pub(crate) struct Context {
    pub gate: Rc<Gate>,
    pub call_id: String,
    pub url: RequestUrl,
    /// `None` if identity is required and missing.
    pub caller: Option<Caller>,
    /// `None` on a route that `servers` leaves out.
    pub server: Option<Arc<Server>>,
    /// The `Mcp-Session-Id`. It says nothing of who the caller is.
    pub mcp_session: Option<String>,
}

impl Context {
    pub fn new(gate: Rc<Gate>, headers: &Headers, caller: Option<Caller>) -> Self {
        Self {
            call_id: gate.new_id(),
            url: RequestUrl::of(headers),
            caller,
            server: gate.settings.binding.server(&*gate.host),
            mcp_session: headers.text("mcp-session-id").map(str::to_owned),
            gate,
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

    /// The tool of this name, if it is approved for this server.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        let server = self.server.as_ref()?;
        self.settings().catalog.tool(name).filter(|tool| Arc::ptr_eq(&tool.server, server))
    }

    pub fn count(&self, counter: &str) {
        self.gate.telemetry.counters.add(self.host(), counter.to_owned(), 1);
    }

    pub fn record(&self, decision: &Decision<'_>) {
        let parties = Parties {
            caller: self.caller.as_ref(),
            server: self.server_url(),
            tool_is_approved: decision.tool.is_some_and(|name| self.tool(name).is_some()),
        };
        self.gate.telemetry.record(self.host(), &parties, decision);
    }
}
