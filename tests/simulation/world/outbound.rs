//! From a client, through a proxy, to the server.

use super::{Connection, Purpose, World};
use crate::call::{Ask, Call, State};
use crate::client::Client;
use crate::laws::{Verdict, first, second};
use crate::message::{Address, Frame, Head, JSON, Message, Request, TEXT};

/// What becomes of a call that a proxy forwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Served,
    /// Envoy answers 503, and the server never hears of it.
    Unreachable,
    /// Envoy answers 504, and the server works on.
    TimedOut,
    /// The server answers 500, with an error under the id that it received.
    Crashed,
}

impl Fate {
    pub const FAILURES: [Self; 3] = [Self::Unreachable, Self::TimedOut, Self::Crashed];
}

impl World {
    /// Returns the number of a call that is ready to be sent.
    pub fn draft(&mut self, client: usize, ask: Ask) -> usize {
        let number = self.calls.len();
        let client = &mut self.clients[client];
        self.calls.push(Call {
            number,
            client: client.number,
            proxy: client.pick_proxy(&ask, self.proxies.len(), &mut self.dice),
            address: client.address.clone(),
            id: client.next_id(&mut self.dice),
            has_copied_id: false,
            ask,
            state: State::Waiting,
            connection: None,
            last_event_id: None,
        });
        number
    }

    pub fn send(&mut self, number: usize, fate: Fate) -> Verdict {
        let call = &self.calls[number];
        let Call { client, proxy, .. } = *call;
        let what = format!("{} sends {call} to proxy {proxy}", self.clients[client]);
        self.trace.note(call.ask.method(), format!("{what}, with {}", call.shown_id()));
        let mut request = self.request(client, call.address.clone(), &call.body());
        let connection = self.forward(client, proxy, &mut request, Purpose::Call(number))?;
        let Some(connection) = connection else { return Ok(()) };

        if fate != Fate::Unreachable {
            self.server.start(connection, &request, number, &mut self.dice);
        }
        let (kind, media_type, body) = match fate {
            Fate::Served => return self.deliver(),
            Fate::Unreachable => ("503", TEXT, "no healthy upstream".to_owned()),
            Fate::TimedOut => ("504", TEXT, "upstream request timeout".to_owned()),
            Fate::Crashed => ("500", JSON, self.server.jobs.pop().unwrap().failure("Crashed")),
        };
        self.trace.note(kind, &self.calls[number]);
        let head = Some(Head { status: kind.parse().unwrap(), media_type });
        // This takes the place of the response that the server began.
        self.server.outbox.clear();
        self.relay(&Frame { connection, origin: Some(number), head, body, is_last: true })?;
        self.calls[number].state = State::Over;
        Ok(())
    }

    /// Sends a notification or a response, through any proxy that the transport allows.
    pub(super) fn tell(&mut self, client: usize, body: &str) -> Verdict {
        let Client { home, stream, .. } = self.clients[client];
        let proxy = if stream.is_some() { home } else { self.dice.below(self.proxies.len()) };
        self.post(client, proxy, self.clients[client].address.clone(), body).map(drop)
    }

    /// Returns the call that the message stopped, if any.
    pub(super) fn post(
        &mut self,
        client: usize,
        proxy: usize,
        address: Address,
        body: &str,
    ) -> Verdict<Option<usize>> {
        let mut request = self.request(client, address, body);
        let connection = self.forward(client, proxy, &mut request, Purpose::Other)?;
        let is_cancellation = Message::parse(body).unwrap().cancelled_id().is_some();
        if self.clients[client].behaves() && !is_cancellation {
            let arrived = connection.and(request.body.as_deref());
            second::is_unchanged(body, arrived.unwrap_or_default())?;
        }
        let Some(connection) = connection else { return Ok(None) };
        let stopped = self.server.take(connection, &request, &mut self.dice);
        if let Some(call) = stopped.map(|call| &self.calls[call]) {
            self.trace.note("call stopped", call);
            if self.clients[call.client].behaves() {
                second::was_not_stopped_by_another(call, client)?;
            }
        }
        self.deliver()?;
        Ok(stopped)
    }

    /// Sends a GET with a `Last-Event-ID`.
    pub(super) fn get_again(
        &mut self,
        client: usize,
        proxy: usize,
        mut request: Request,
        purpose: Purpose,
    ) -> Verdict {
        if let Some(connection) = self.forward(client, proxy, &mut request, purpose)? {
            self.server.resume(connection, &request);
        }
        self.deliver()
    }

    /// Returns the new connection, unless the proxy answered by itself.
    pub(super) fn forward(
        &mut self,
        client: usize,
        proxy: usize,
        request: &mut Request,
        purpose: Purpose,
    ) -> Verdict<Option<usize>> {
        let passage = match self.proxies[proxy].admit(request, &mut self.dice) {
            Ok(passage) => passage,
            Err(reply) => return self.hear_from_proxy(client, purpose, &reply).map(|()| None),
        };
        first::may_reach_server(request.caller, request.body.as_deref().unwrap_or_default())?;
        let number = self.connections_opened;
        self.connections_opened += 1;
        self.connections.insert(number, Connection { passage, client, purpose, is_broken: false });
        if let Purpose::Call(call) | Purpose::Resumption(call) = purpose {
            self.calls[call].connection = Some(number);
        }
        Ok(Some(number))
    }

    fn request(&self, client: usize, address: Address, body: &str) -> Request {
        let caller = self.clients[client].caller;
        Request { caller, address, last_event_id: None, body: Some(body.to_owned()) }
    }
}
