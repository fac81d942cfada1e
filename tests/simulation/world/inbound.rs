//! From the server, through a proxy, to a client.

use toolgate_filter::LocalReply;

use super::{Connection, Purpose, World};
use crate::call::{Ask, State, Task};
use crate::laws::{Verdict, first, second};
use crate::message::{Frame, Message, event_fields};
use crate::server::ASIDES;

impl World {
    /// Carries all that the server has written.
    pub(super) fn deliver(&mut self) -> Verdict {
        while let Some(frame) = self.server.outbox.pop_front() {
            self.relay(&frame)?;
        }
        Ok(())
    }

    pub(super) fn relay(&mut self, frame: &Frame) -> Verdict {
        let Some(connection) = self.connections.get_mut(&frame.connection) else { return Ok(()) };
        let text = connection.passage.relay(frame, &mut self.dice);
        let Connection { client, purpose, is_broken, .. } = *connection;
        if frame.is_last {
            self.close(Some(frame.connection));
        }
        if let (Purpose::Call(owner) | Purpose::Resumption(owner), Some(origin)) =
            (purpose, frame.origin)
            && owner != origin
        {
            let what =
                format!("{} leaves on the stream of {}", self.calls[origin], self.calls[owner]);
            self.trace.note("misrouted", what);
        }
        first::may_reach_client(self.clients[client].caller, &text)?;
        if !is_broken {
            return self.hear(client, purpose, frame, &text);
        }
        if frame.is_last {
            self.trace
                .note("answer lost", format!("between the proxy and {}", self.clients[client]));
        }
        Ok(())
    }

    pub(super) fn hear_from_proxy(
        &mut self,
        client: usize,
        purpose: Purpose,
        reply: &LocalReply,
    ) -> Verdict {
        first::may_reach_client(self.clients[client].caller, &reply.body)?;
        if let Purpose::Call(call) = purpose {
            return self.take_answer(call, &Message::parse(&reply.body).unwrap(), "answer as JSON");
        }
        self.trace.note("proxy replies", reply.status);
        if self.clients[client].behaves() {
            second::is_accepted(reply.status, &reply.body)?;
        }
        Ok(())
    }

    /// `text` is what the proxy made of `frame`.
    fn hear(&mut self, client: usize, purpose: Purpose, frame: &Frame, text: &str) -> Verdict {
        if let Purpose::Call(call) | Purpose::Resumption(call) = purpose
            && let Some(event_id) = event_fields(text, "id").last()
        {
            self.calls[call].last_event_id = Some(event_id.to_owned());
        }
        if let Some(aside) = ASIDES.iter().find(|aside| frame.body.contains(*aside)) {
            return self.hear_aside(client, aside, text);
        }
        if let (Purpose::Call(call), Some(body)) = (purpose, Message::parse(text)) {
            return self.take_answer(call, &body, "answer as JSON");
        }
        for answer in event_fields(text, "data").filter_map(Message::parse) {
            match purpose {
                Purpose::Call(call) => self.take_answer(call, &answer, "answer as event")?,
                Purpose::Resumption(call) => {
                    self.take_answer(call, &answer, "answer on resuming")?
                }
                Purpose::HttpSseStream => self.hear_on_http_sse(client, frame, &answer)?,
                Purpose::Other => {}
            }
        }
        Ok(())
    }

    fn hear_aside(&mut self, client: usize, aside: &str, text: &str) -> Verdict {
        if self.clients[client].behaves() {
            second::is_unchanged(aside, text)?;
        }
        self.trace.note("aside heard", &self.clients[client]);
        if let Some(id) = Message::parse(aside).unwrap().id() {
            let response =
                format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"action":"accept"}}}}"#);
            self.tell(client, &response)?;
            self.trace.note("response passed", &self.clients[client]);
        }
        Ok(())
    }

    fn hear_on_http_sse(&mut self, client: usize, frame: &Frame, answer: &Message) -> Verdict {
        let origin = &self.calls[frame.origin.unwrap()];
        if origin.client == client && origin.state == State::Waiting {
            return self.take_answer(origin.number, answer, "answer on HTTP+SSE");
        }
        self.trace.note("late answer", format!("{} hears of {origin}", self.clients[client]));
        if !self.clients[client].behaves() {
            return Ok(());
        }
        let waiting = self.calls_where(|call| call.client == client && call.state != State::Over);
        waiting.iter().try_for_each(|call| second::is_harmless(origin, answer, &self.calls[*call]))
    }

    fn take_answer(&mut self, call: usize, answer: &Message, how: &'static str) -> Verdict {
        let call = &mut self.calls[call];
        if call.state == State::Over {
            return Ok(());
        }
        call.state = State::Over;
        match answer.refusal() {
            None => self.trace.note(how, &call),
            due if due == call.ask.due_refusal() => self.trace.note("due refusal", &call),
            Some(code) => self.trace.note("refusal", format!("{call}: {code}")),
        }
        let client = &mut self.clients[call.client];
        if client.behaves() {
            second::is_own_answer(call, answer)?;
        }
        if call.ask.is_shown_redacted_in(answer) {
            self.trace.note("redacted", &call);
        }
        if let (Ask::StartTask(tool), Some(id)) = (&call.ask, answer.started_task()) {
            self.trace.note("task started", id);
            client.tasks.push(Task { id: id.to_owned(), tool: *tool });
        }
        let connection = call.connection;
        self.close(connection);
        Ok(())
    }
}
