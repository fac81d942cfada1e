//! How a client comes by its MCP session or its HTTP+SSE stream.

use super::{Purpose, World};
use crate::client::{Client, Conduct, Transport};
use crate::laws::Verdict;
use crate::message::{Address, Request};
use crate::server::{Answers, Endpoints};

const STREAM_PATH: &str = "/sse";

impl World {
    /// Returns the new client's number.
    pub fn connect(&mut self, transport: Transport, conduct: Conduct) -> Verdict<usize> {
        let number = self.clients.len();
        let address = match transport {
            Transport::Stateless => Address::Stateless,
            Transport::HttpSse => Address::HttpSse(STREAM_PATH.to_owned()),
            Transport::McpSession => self.open_mcp_session(),
        };
        let client = Client {
            number,
            caller: conduct.pick_caller(&mut self.dice),
            conduct,
            address,
            home: self.dice.below(self.proxies.len()),
            stream: None,
            tasks: Vec::new(),
            ids_counted: 0,
        };
        let what = format!("{client}: {conduct:?}, {:?}, proxy {}", client.address, client.home);
        self.trace.note("connected", what);
        self.clients.push(client);
        if transport == Transport::HttpSse {
            self.open_http_sse(number)?;
        }
        Ok(number)
    }

    pub fn disconnect(&mut self, client: usize) {
        let stream = self.clients[client].stream.take();
        self.close(stream);
    }

    pub(super) fn open_mcp_session(&mut self) -> Address {
        self.server.open_mcp_session(self.dice.pick(&[
            Answers::Json,
            Answers::Events,
            Answers::ResumableEvents,
            Answers::ResumableEvents,
        ]))
    }

    pub(super) fn open_http_sse(&mut self, client: usize) -> Verdict {
        let Client { caller, home, .. } = self.clients[client];
        let address = Address::HttpSse(STREAM_PATH.to_owned());
        let mut request = Request { caller, address, last_event_id: None, body: None };
        let stream = self.forward(client, home, &mut request, Purpose::HttpSseStream)?;
        let stream = stream.expect("anybody may open a stream");
        self.clients[client].stream = Some(stream);
        self.clients[client].address = self.server.open_http_sse(stream);
        let kind = match self.server.endpoints {
            Endpoints::InPath => "endpoint in path",
            Endpoints::InQuery => "endpoint in query",
        };
        let client = &self.clients[client];
        self.trace.note(kind, format!("{client} has a new stream: {:?}", client.address));
        self.deliver()
    }
}
