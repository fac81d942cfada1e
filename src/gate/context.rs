use std::rc::Rc;

use toolgate_catalog::Tool;
use toolgate_wire::Caller;

use crate::gate::RequestUrl;
use crate::settings::{Backend, Settings};
use crate::{Gate, Host};

/// What holds for a whole exchange, from its request headers on.
pub(crate) struct Context {
    pub gate: Rc<Gate>,
    pub call_id: String,
    pub url: RequestUrl,
    /// `None` if identity is required and missing.
    pub caller: Option<Caller>,
    /// `None` on a route that `servers` leaves out.
    pub backend: Option<Backend>,
    /// The `Mcp-Session-Id`. It keeps request ids apart, and says nothing of who the caller is.
    pub mcp_session: Option<String>,
}

impl Context {
    pub fn settings(&self) -> &Settings {
        &self.gate.settings
    }

    pub fn host(&self) -> &dyn Host {
        &*self.gate.host
    }

    pub fn server_url(&self) -> &str {
        self.backend.as_ref().map_or("", |backend| &backend.server.url)
    }

    pub fn caller_id(&self) -> &str {
        self.caller.as_ref().map_or("", |caller| &caller.id)
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.settings().tool(self.backend.as_ref(), name)
    }
}
