//! All that takes part in one run. `steps` says what can happen next, `unruly` adds what only
//! unruly clients do, `outbound` carries requests to the server, and `inbound` carries what
//! comes back.

mod arrival;
mod inbound;
mod outbound;
mod steps;
mod unruly;

use std::collections::HashMap;

pub use self::outbound::Fate;
use crate::call::{Call, State};
use crate::client::Client;
use crate::dice::Dice;
use crate::laws::{Verdict, second};
use crate::proxy::{Clock, Passage, Proxy};
use crate::scenario::Scenario;
use crate::server::{Endpoints, Server};
use crate::trace::Trace;

const CLIENTS: usize = 4;
const STEPS: usize = 150;
const MICROS_PER_MINUTE: i64 = 60_000_000;
const START_MICROS: i64 = 1_780_000_000_000_000;

pub struct World {
    pub trace: Trace,
    pub dice: Dice,
    scenario: Scenario,
    clock: Clock,
    clients: Vec<Client>,
    active_client: usize,
    calls: Vec<Call>,
    proxies: Vec<Proxy>,
    server: Server,
    connections: HashMap<usize, Connection>,
    connections_opened: usize,
}

/// An HTTP request that a proxy has forwarded, and whose response has not ended.
struct Connection {
    passage: Passage,
    client: usize,
    purpose: Purpose,
    /// The client hears no more, and the proxy does not know it yet.
    is_broken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Call(usize),
    Resumption(usize),
    HttpSseStream,
    /// The client expects nothing of the response.
    Other,
}

impl World {
    pub fn new(scenario: &Scenario, seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let clock = Clock::new(START_MICROS.into());
        Self {
            trace: Trace::default(),
            scenario: *scenario,
            clients: Vec::new(),
            active_client: 0,
            calls: Vec::new(),
            proxies: (0..scenario.proxies).map(|_| Proxy::new(clock.clone())).collect(),
            server: Server::new(dice.pick(&[Endpoints::InPath, Endpoints::InQuery])),
            connections: HashMap::new(),
            connections_opened: 0,
            clock,
            dice,
        }
    }

    pub fn play(&mut self) -> Verdict {
        for _ in 0..CLIENTS {
            let transport = self.dice.pick(self.scenario.transports);
            let conduct = self.dice.pick(self.scenario.conducts);
            self.connect(transport, conduct)?;
        }
        self.take_steps()?;
        self.wind_down()
    }

    /// Only the clients that connected first take part.
    pub fn take_steps(&mut self) -> Verdict {
        (0..STEPS).try_for_each(|_| self.step())
    }

    /// Lets every call end.
    pub fn wind_down(&mut self) -> Verdict {
        for call in self.calls_where(|call| call.state == State::Interrupted) {
            self.resume(call)?;
        }
        while !self.server.jobs.is_empty() {
            self.finish_a_job()?;
        }
        let is_owed =
            |call: &&Call| call.state != State::Over && self.clients[call.client].behaves();
        second::nothing_is_left(self.calls.iter().find(is_owed))
    }

    pub fn move_clock(&mut self, minutes: i64) {
        self.clock.set(self.clock.get() + minutes * MICROS_PER_MINUTE);
        let kind = if minutes > 0 { "clock forwards" } else { "clock back" };
        self.trace.note(kind, format!("by {} minutes", minutes.abs()));
    }

    fn calls_where(&self, test: impl Fn(&Call) -> bool) -> Vec<usize> {
        self.calls.iter().filter(|call| test(call)).map(|call| call.number).collect()
    }

    fn pick_call(&mut self, test: impl Fn(&Call) -> bool) -> Option<usize> {
        let calls = self.calls_where(test);
        self.dice.pick_any(&calls)
    }

    fn close(&mut self, connection: Option<usize>) {
        let Some(connection) = connection else { return };
        self.connections.remove(&connection);
        self.server.hang_up(connection);
    }
}
