//! An Envoy with two workers, which drives the filter as `src/proxy.rs` does.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use toolgate_filter::{BodyStep, Exchange, Gate, HeadStep, Headers, Host, LocalReply, Release};

use crate::catalog::configuration;
use crate::dice::Dice;
use crate::message::{Address, Frame, JSON, Request};

static STREAMABLE_HTTP: LazyLock<String> = LazyLock::new(|| configuration("streamable-http"));
static HTTP_SSE: LazyLock<String> = LazyLock::new(|| configuration("http-sse"));

/// Microseconds since 1970.
pub type Clock = Rc<Cell<i64>>;

pub struct Proxy {
    host: SharedHost,
    workers: [Worker; 2],
}

/// Has a listener for each transport, whose filter loads when it is first needed.
#[derive(Default)]
struct Worker {
    streamable_http: OnceCell<Rc<Gate>>,
    http_sse: OnceCell<Rc<Gate>>,
}

impl Proxy {
    pub fn new(clock: Clock) -> Self {
        Self { host: SharedHost { clock, data: Rc::default() }, workers: Default::default() }
    }

    /// Leaves `request` as the server should get it, unless the filter answers it.
    pub fn admit(&self, request: &mut Request, dice: &mut Dice) -> Result<Passage, LocalReply> {
        let gate = self.gate(dice.below(self.workers.len()), &request.address);
        let (mut exchange, step) = Exchange::begin(gate, headers(request), request.body.is_some());
        if let HeadStep::Reply(reply) = step {
            return Err(reply);
        }
        if let Some(body) = &mut request.body {
            match exchange.on_request_body(body.len(), true, || body.clone().into_bytes()) {
                BodyStep::Forward(None) => {}
                BodyStep::Forward(Some(rewritten)) => *body = rewritten,
                BodyStep::Reply(reply) => return Err(reply),
                step => panic!("the filter left a whole request undecided: {step:?}"),
            }
        }
        Ok(Passage(exchange))
    }

    fn gate(&self, worker: usize, address: &Address) -> Rc<Gate> {
        let worker = &self.workers[worker];
        let (gate, config) = match address {
            Address::HttpSse(_) => (&worker.http_sse, &HTTP_SSE),
            _ => (&worker.streamable_http, &STREAMABLE_HTTP),
        };
        let load = || Gate::load(config.as_bytes(), None, Box::new(self.host.clone())).unwrap();
        Rc::clone(gate.get_or_init(|| Rc::new(load())))
    }
}

fn headers(request: &Request) -> Headers {
    let mut headers = vec![(":authority", "proxy"), ("x-caller", request.caller)];
    headers.extend(match &request.address {
        Address::Stateless => vec![(":path", "/mcp"), ("mcp-protocol-version", "2026-07-28")],
        Address::McpSession(id) => vec![(":path", "/mcp"), ("mcp-session-id", id)],
        Address::HttpSse(target) => vec![(":path", target.as_str())],
    });
    headers.extend(match request.body {
        Some(_) => vec![(":method", "POST"), ("content-type", JSON)],
        None => vec![(":method", "GET")],
    });
    headers.extend(request.last_event_id.as_deref().map(|id| ("last-event-id", id)));
    Headers(headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
}

/// A forwarded request's way back through the proxy. Dropping it resets the HTTP stream.
pub struct Passage(Exchange);

impl Passage {
    /// What the proxy sends on for this frame, which reaches it in two chunks.
    pub fn relay(&mut self, frame: &Frame, dice: &mut Dice) -> String {
        if let Some(head) = frame.head {
            let status = head.status.to_string();
            let headers = [(":status", status.as_str()), ("content-type", head.media_type)].into();
            if let HeadStep::Reply(reply) = self.0.on_response_headers(&headers, true) {
                return reply.body;
            }
        }
        let (first, second) = frame.body.as_bytes().split_at(dice.below(frame.body.len() + 1));
        let mut relayed = Vec::new();
        for (chunk, ended) in [(first, false), (second, frame.is_last)] {
            match self.0.on_response_body(chunk, ended) {
                Release::Unchanged => relayed.extend(chunk),
                Release::Replaced(bytes) => relayed.extend(bytes),
                Release::Cut => break,
            }
        }
        String::from_utf8(relayed).unwrap()
    }
}

/// What one proxy's workers have in common.
#[derive(Clone)]
struct SharedHost {
    clock: Clock,
    data: Rc<RefCell<HashMap<String, Versioned>>>,
}

type Versioned = (Vec<u8>, u32);

impl Host for SharedHost {
    fn unix_micros(&self) -> i64 {
        self.clock.replace(self.clock.get() + 1)
    }

    fn shared(&self, key: &str) -> Option<Versioned> {
        self.data.borrow().get(key).cloned()
    }

    /// Like Envoy, creates a missing key under any version.
    fn set_shared(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        let mut data = self.data.borrow_mut();
        let current = data.get(key).map(|(_, version)| *version);
        if current.is_some() && version.is_some() && current != version {
            return false;
        }
        data.insert(key.to_owned(), (value.to_vec(), current.unwrap_or(0) + 1));
        true
    }

    fn property(&self, _: &[&str]) -> Option<Vec<u8>> {
        None
    }

    fn set_state(&self, _: &str, _: &str) {}

    fn define_counter(&self, _: &str) -> Option<u32> {
        None
    }

    fn increment(&self, _: u32, _: u64) {}
}
