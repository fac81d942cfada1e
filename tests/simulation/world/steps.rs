//! What can happen next. A step that finds nothing to act on does nothing.

use super::{CLIENTS, Fate, Purpose, World};
use crate::call::{State, cancellation};
use crate::laws::{Verdict, second};
use crate::message::{Address, Request};
use crate::server::ASIDES;

const STEPS_IN_A_TURN: usize = 10;

const NOTIFICATIONS: [&str; 2] = [
    r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
    r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":5}}"#,
];

impl World {
    pub(super) fn step(&mut self) -> Verdict {
        // One client often acts several times running, so that its calls overlap.
        if self.dice.one_in(STEPS_IN_A_TURN) {
            self.active_client = self.dice.below(CLIENTS);
        }
        let client = self.active_client;
        let behaves = self.clients[client].behaves();
        match self.dice.below(100) {
            0..38 if behaves => self.make_a_call(client),
            0..58 if !behaves => self.make_an_unruly_call(client),
            0..68 => self.finish_a_job(),
            68..74 => self.say_an_aside(),
            74..78 => self.abandon_a_call(),
            78..83 => self.cancel_a_call(),
            83..89 => self.break_a_stream(),
            89..93 => self.resume_a_stream(),
            93..94 => self.notify(client),
            94..96 => self.set_the_clock(),
            _ if behaves => self.make_a_call(client),
            _ => self.meddle(client),
        }
    }

    fn make_a_call(&mut self, client: usize) -> Verdict {
        let open = self.calls_where(|call| call.client == client && call.state != State::Over);
        if open.len() >= self.clients[client].most_open_calls() {
            return Ok(());
        }
        let call = self.draft_any(client);
        self.send_with_any_fate(call)
    }

    pub(super) fn draft_any(&mut self, client: usize) -> usize {
        let methods = self.dice.pick(self.scenario.methods);
        let ask = self.clients[client].pick_ask(self.dice.pick(methods), &mut self.dice);
        self.draft(client, ask)
    }

    pub(super) fn send_with_any_fate(&mut self, call: usize) -> Verdict {
        let fate = if self.dice.one_in(8) { self.dice.pick(&Fate::FAILURES) } else { Fate::Served };
        self.send(call, fate)
    }

    pub(super) fn finish_a_job(&mut self) -> Verdict {
        self.pick_job().map_or(Ok(()), |job| self.finish(job))
    }

    pub(super) fn finish(&mut self, job: usize) -> Verdict {
        let call = &self.calls[self.server.jobs[job].call];
        let succeeds = !self.dice.one_in(10);
        self.trace.note(if succeeds { "server finishes" } else { "server fails" }, call);
        self.server.finish(job, succeeds);
        self.deliver()
    }

    fn say_an_aside(&mut self) -> Verdict {
        let Some(job) = self.pick_job() else { return Ok(()) };
        self.trace.note("server's aside", &self.calls[self.server.jobs[job].call]);
        self.server.say(job, self.dice.pick(&ASIDES));
        self.deliver()
    }

    fn abandon_a_call(&mut self) -> Verdict {
        let Some(call) = self.pick_call(|call| call.state != State::Over) else { return Ok(()) };
        self.trace.note("abandoned", &self.calls[call]);
        self.calls[call].state = State::Over;
        self.close(self.calls[call].connection);
        Ok(())
    }

    /// Clients close the call's connection before they cancel, or after, or leave that to the
    /// server. A stateless client can only abandon.
    fn cancel_a_call(&mut self) -> Verdict {
        let call = self.pick_call(|c| c.state != State::Over && c.address != Address::Stateless);
        let Some(number) = call else { return Ok(()) };
        let call = &mut self.calls[number];
        self.trace.note("cancelled", &call);
        call.state = State::Over;
        let connection = call.connection;
        if self.dice.one_in(2) {
            self.close(connection);
        }

        let running = self.server.jobs.iter().map(|job| job.call).find(|call| *call == number);
        let call = &self.calls[number];
        let (client, proxy) = (call.client, call.proxy);
        let stopped = self.post(client, proxy, call.address.clone(), &cancellation(&call.id))?;
        if self.clients[client].behaves() {
            second::stops_the_right_call(running, stopped)?;
        }
        if self.dice.one_in(2) {
            self.close(connection);
        }
        Ok(())
    }

    /// The proxy may not notice, and go on relaying to nobody.
    fn break_a_stream(&mut self) -> Verdict {
        let call = self.pick_call(|c| c.state == State::Waiting && c.last_event_id.is_some());
        let Some(call) = call else { return Ok(()) };
        self.trace.note("interrupted", &self.calls[call]);
        self.calls[call].state = State::Interrupted;
        let connection = self.calls[call].connection;
        if self.dice.one_in(2) {
            self.close(connection);
        } else if let Some(open) = connection.and_then(|open| self.connections.get_mut(&open)) {
            open.is_broken = true;
        }
        Ok(())
    }

    fn resume_a_stream(&mut self) -> Verdict {
        let call = self.pick_call(|call| call.state == State::Interrupted);
        call.map_or(Ok(()), |call| self.resume(call))
    }

    pub(super) fn resume(&mut self, number: usize) -> Verdict {
        self.close(self.calls[number].connection);
        let call = &mut self.calls[number];
        self.trace.note("resumed", &call);
        call.state = State::Waiting;
        let request = Request {
            caller: self.clients[call.client].caller,
            address: call.address.clone(),
            last_event_id: call.last_event_id.clone(),
            body: None,
        };
        let (client, proxy) = (call.client, call.proxy);
        self.get_again(client, proxy, request, Purpose::Resumption(number))
    }

    fn notify(&mut self, client: usize) -> Verdict {
        let notification = self.dice.pick(&NOTIFICATIONS);
        self.tell(client, notification)?;
        self.trace.note("notification passed", &self.clients[client]);
        Ok(())
    }

    fn set_the_clock(&mut self) -> Verdict {
        if self.scenario.sets_clock {
            let minutes = self.dice.pick(&[-10, -1, 30, 61, 5 * 60, 30 * 60]);
            self.move_clock(minutes);
        }
        Ok(())
    }

    fn pick_job(&mut self) -> Option<usize> {
        let jobs = self.server.jobs.len();
        (jobs > 0).then(|| self.dice.below(jobs))
    }
}
