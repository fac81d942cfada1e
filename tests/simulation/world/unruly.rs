//! What unruly clients try, with the help of all that the server knows.

use super::{Purpose, World};
use crate::call::{Ask, cancellation};
use crate::laws::Verdict;
use crate::message::{Address, Request, loosely};

impl World {
    /// Ids get confused when two or three calls overlap in a young session. Many calls in an old
    /// one mostly get in each other's way, so the client waits, and often starts afresh.
    pub(super) fn make_an_unruly_call(&mut self, client: usize) -> Verdict {
        let address = &self.clients[client].address;
        let running = self.server.jobs_at(address);
        if running.len() >= 2 && !self.dice.one_in(6) {
            let job = self.dice.pick(&running);
            return self.finish(job);
        }
        if running.is_empty() && !self.dice.one_in(4) {
            self.start_afresh(client)?;
        }
        let call = self.draft_any(client);
        self.tamper_with(call);
        self.send_with_any_fate(call)
    }

    fn start_afresh(&mut self, client: usize) -> Verdict {
        match self.clients[client].address {
            Address::Stateless => {}
            Address::McpSession(_) => {
                self.clients[client].address = self.open_mcp_session();
                self.trace.note("new MCP session", &self.clients[client]);
            }
            Address::HttpSse(_) => {
                self.disconnect(client);
                self.open_http_sse(client)?;
            }
        }
        Ok(())
    }

    /// Changes a call that is about to be sent.
    fn tamper_with(&mut self, call: usize) {
        let client = self.calls[call].client;
        let address = self.stray_address(client);
        if self.dice.one_in(8)
            && let Some(id) = self.copied_id(&address)
        {
            self.calls[call].id = id;
            self.calls[call].has_copied_id = true;
        }
        self.calls[call].address = address;

        if let Ask::AboutTask(_, task) = &mut self.calls[call].ask
            && self.dice.one_in(2)
        {
            *task = self.dice.pick(&self.server.bank.tasks);
            if !task.id.contains(self.clients[client].caller) {
                self.trace.note("foreign task", &task.id);
            }
        }

        let call = &self.calls[call];
        let running = self.server.jobs_at(&call.address).into_iter();
        let mut running = running.map(|job| &self.calls[self.server.jobs[job].call]);
        if let Some(other) = running.find(|other| loosely(&other.id) == loosely(&call.id)) {
            self.trace.note("id in use", format!("the next call has the id of {other}"));
        }
    }

    /// Cancels or resumes something, at any proxy.
    pub(super) fn meddle(&mut self, client: usize) -> Verdict {
        let proxy = self.dice.below(self.proxies.len());
        if self.dice.one_in(2) {
            self.cancel_anything(client, proxy)
        } else {
            self.resume_anything(client, proxy)
        }
    }

    fn cancel_anything(&mut self, client: usize, proxy: usize) -> Verdict {
        let address = self.stray_address(client);
        let copied = if self.dice.one_in(2) { self.copied_id(&address) } else { None };
        let id = copied.unwrap_or_else(|| self.clients[client].next_id(&mut self.dice));
        self.trace.note("stray cancel", format!("{} at proxy {proxy}", self.clients[client]));
        self.post(client, proxy, address, &cancellation(&id)).map(drop)
    }

    /// Leaves alone the streams of clients that behave: a server gives a stream to whoever
    /// resumes it first, and no proxy could give it back.
    fn resume_anything(&mut self, client: usize, proxy: usize) -> Verdict {
        let may_intrude = self.scenario.has_intruders;
        let resumable = self.calls_where(|call| {
            let is_in_reach = may_intrude || call.client == client;
            is_in_reach && call.last_event_id.is_some() && !self.clients[call.client].behaves()
        });
        let Some(call) = self.dice.pick_any(&resumable) else { return Ok(()) };
        let call = &self.calls[call];
        let what = format!("{} resumes {call} at proxy {proxy}", self.clients[client]);
        self.trace.note("stray resume", what);
        let request = Request {
            caller: self.clients[client].caller,
            address: call.address.clone(),
            last_event_id: call.last_event_id.clone(),
            body: None,
        };
        self.get_again(client, proxy, request, Purpose::Other)
    }

    /// The client's own address, another's, or a mixture of two endpoints.
    fn stray_address(&mut self, client: usize) -> Address {
        let other = &self.clients[self.dice.below(self.clients.len())];
        let client = &self.clients[client];
        let can_intrude = other.caller != client.caller && other.address != Address::Stateless;
        if self.scenario.has_intruders && can_intrude && self.dice.one_in(4) {
            self.trace.note("intrusion", format!("{client} uses the address of {other}"));
            return other.address.clone();
        }
        if let (Address::HttpSse(real), Address::HttpSse(decoy)) = (&client.address, &other.address)
            && real != decoy
        {
            let target = self.dice.pick(&self.server.endpoints.mixtures(real, decoy));
            self.trace.note("mixed endpoints", format!("{client} posts to {target}"));
            return Address::HttpSse(target);
        }
        client.address.clone()
    }

    /// The id under which the server knows a running call, perhaps spelt with an escape.
    fn copied_id(&mut self, address: &Address) -> Option<String> {
        let job = &self.server.jobs[self.dice.pick_any(&self.server.jobs_at(address))?];
        self.trace.note("copied id", format!("as the server knows {}", self.calls[job.call]));
        if self.dice.one_in(2) {
            return Some(job.id.clone());
        }
        let text = loosely(&job.id);
        let mut letters = text.chars();
        let first = letters.next()?;
        let rest = serde_json::to_string(letters.as_str()).unwrap();
        Some(format!(r#""\u{:04x}{}"#, u32::from(first), rest.strip_prefix('"')?))
    }
}
