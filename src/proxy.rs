//! Every call to Envoy. Several of the SDK's getters panic on what a peer can send, so this
//! module keeps to those that take and give bytes.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, BufferType, ContextType, LogLevel, MapType, MetricType};

use crate::gate::succession::Succession;
use crate::{
    BodyStep, Exchange, Gate, GrpcCall, HeadStep, HeaderEdit, HeaderRewrite, Headers, Host,
    LocalReply, PIN_VARIABLE, Release,
};

const REPORT_PERIOD: Duration = Duration::from_millis(200);
const GRPC_UNAVAILABLE: u32 = 14;

proxy_wasm::main! {{
    proxy_wasm::set_log_level(LogLevel::Info);
    proxy_wasm::set_root_context(|_| Box::new(Root::default()));
}}

thread_local! {
    static GATES: RefCell<Succession> = RefCell::default();
}

struct Envoy;

impl Host for Envoy {
    fn unix_micros(&self) -> i64 {
        let now = hostcalls::get_current_time().unwrap_or(UNIX_EPOCH);
        now.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
    }

    fn property(&self, path: &[&str]) -> Option<Vec<u8>> {
        hostcalls::get_property(path.to_vec()).ok()?
    }

    fn set_state(&self, key: &str, value: &str) {
        let _ = hostcalls::set_property(vec![key], Some(value.as_bytes()));
    }

    fn shared(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        let (value, version) = hostcalls::get_shared_data(key).ok()?;
        Some((value.unwrap_or_default(), version?))
    }

    fn set_shared(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        hostcalls::set_shared_data(key, Some(value), version).is_ok()
    }

    fn define_counter(&self, name: &str) -> Option<u32> {
        hostcalls::define_metric(MetricType::Counter, name).ok()
    }

    fn increment(&self, counter: u32, by: u64) {
        let _ = hostcalls::increment_metric(counter, by as i64);
    }

    fn define_gauge(&self, name: &str) -> Option<u32> {
        hostcalls::define_metric(MetricType::Gauge, name).ok()
    }

    fn add_to_gauge(&self, gauge: u32, by: i64) {
        let _ = hostcalls::increment_metric(gauge, by);
    }

    fn offers_body_again(&self) -> bool {
        true
    }
}

/// `None` unless Envoy hands over all that it announced.
fn buffer(kind: BufferType, size: usize) -> Option<Vec<u8>> {
    if size == 0 {
        return Some(Vec::new());
    }
    hostcalls::get_buffer(kind, 0, size).ok()?.filter(|bytes| bytes.len() == size)
}

fn headers(map: MapType) -> Headers {
    Headers(hostcalls::get_map_bytes(map).unwrap_or_default())
}

/// Returns the token of the callback that will follow.
fn dispatch(call: &GrpcCall) -> Option<u32> {
    let metadata =
        call.metadata.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    let timeout = Duration::from_millis(call.timeout_ms.into());
    let message = Some(call.message.as_slice());
    hostcalls::dispatch_grpc_call(
        &call.upstream,
        call.service,
        call.method,
        metadata,
        message,
        timeout,
    )
    .ok()
}

fn with_grpc_outcome<T>(status: u32, size: usize, take: impl FnOnce(Result<&[u8], u32>) -> T) -> T {
    match status {
        0 => take(buffer(BufferType::GrpcReceiveBuffer, size).as_deref().ok_or(GRPC_UNAVAILABLE)),
        _ => take(Err(status)),
    }
}

fn reply(reply: LocalReply, added: &[HeaderRewrite]) -> Action {
    let added = added.iter().filter_map(|it| Some((it.name.as_str(), it.value.as_deref()?)));
    let mut headers: Vec<(&str, &str)> = reply.headers;
    headers.extend(added);
    let _ =
        hostcalls::send_http_response(reply.status.into(), headers, Some(reply.body.as_bytes()));
    Action::Pause
}

fn take_head_step(map: MapType, exchange: &mut Exchange, step: HeadStep) -> Action {
    let edits = match step {
        HeadStep::Pass(edits) => edits,
        HeadStep::Reply(local) => return reply(local, &exchange.take_header_rewrites()),
    };
    for edit in edits {
        let _ = match edit {
            HeaderEdit::Remove(name) => hostcalls::remove_map_value(map, name),
            HeaderEdit::Set(name, value) => hostcalls::set_map_value(map, name, Some(value)),
        };
    }
    for HeaderRewrite { name, value } in exchange.take_header_rewrites() {
        let _ = match value {
            Some(value) => hostcalls::set_map_value(map, &name, Some(&value)),
            None => hostcalls::remove_map_value(map, &name),
        };
    }
    Action::Continue
}

#[derive(Default)]
struct Root {
    gate: Option<Rc<Gate>>,
    /// The gate whose report is in flight: ours, or a retired one.
    reporting: Option<Rc<Gate>>,
}

impl Root {
    fn send_report(&mut self) {
        if self.reporting.is_some() {
            return;
        }
        let retired = GATES.with_borrow_mut(Succession::next_with_unreported);
        for gate in retired.into_iter().chain(self.gate.clone()) {
            let Some(call) = gate.next_report() else { continue };
            if dispatch(&call).is_some() {
                self.reporting = Some(gate);
                return;
            }
            gate.report_done(Err(GRPC_UNAVAILABLE));
        }
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        if let Some(gate) = &self.reporting {
            gate.abandon_report();
        }
        if let Some(gate) = self.gate.take() {
            GATES.with_borrow_mut(|gates| gates.retire(gate));
        }
    }
}

impl Context for Root {
    fn on_grpc_call_response(&mut self, _: u32, status: u32, size: usize) {
        let Some(gate) = self.reporting.take() else { return };
        if with_grpc_outcome(status, size, |outcome| gate.report_done(outcome)) {
            self.send_report();
        }
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, size: usize) -> bool {
        let config = buffer(BufferType::PluginConfiguration, size).unwrap_or_default();
        let pin = std::env::var(PIN_VARIABLE).ok().filter(|pin| !pin.is_empty());
        match Gate::load(&config, pin.as_deref(), Box::new(Envoy)) {
            Ok(gate) => {
                if gate.reports() {
                    self.set_tick_period(REPORT_PERIOD);
                }
                let gate = self.gate.insert(Rc::new(gate));
                GATES.with_borrow_mut(|gates| gates.note_in_force(gate));
                true
            }
            Err(error) => {
                log::error!("toolgate: {error}");
                false
            }
        }
    }

    fn on_tick(&mut self) {
        self.send_report();
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, _: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Http { gate: self.gate.clone(), ..Http::default() }))
    }
}

#[derive(Default)]
struct Http {
    gate: Option<Rc<Gate>>,
    exchange: Option<Exchange>,
    /// The size of the request body that Envoy holds for us.
    held: usize,
    /// The token of the call on which a part of the response waits.
    response_call: Option<u32>,
    has_paused_response: bool,
}

impl Http {
    fn on_request_progress(&mut self, ended: bool) -> Action {
        let held = self.held;
        // An empty text is not JSON, and is refused.
        let read = || buffer(BufferType::HttpRequestBody, held).unwrap_or_default();
        match self.exchange.as_mut().map(|exchange| exchange.on_request_body(held, ended, read)) {
            Some(step) => self.take_body_step(step),
            None => Action::Pause,
        }
    }

    fn take_body_step(&mut self, step: BodyStep) -> Action {
        match step {
            BodyStep::Hold => Action::Pause,
            BodyStep::Ask(call) if dispatch(&call).is_some() => Action::Pause,
            BodyStep::Ask(_) => self.on_authorizer_reply(Err(GRPC_UNAVAILABLE)),
            BodyStep::Reply(local) => reply(local, &[]),
            BodyStep::Forward(replacement) => {
                if let Some(body) = replacement {
                    self.set_http_request_body(0, self.held, body.as_bytes());
                }
                Action::Continue
            }
        }
    }

    fn on_authorizer_reply(&mut self, outcome: Result<&[u8], u32>) -> Action {
        let Some(exchange) = &mut self.exchange else { return Action::Pause };
        let step = exchange.on_authorizer_reply(outcome);
        if exchange.wants_body_again() {
            return self.on_request_progress(true);
        }
        self.take_body_step(step)
    }

    fn on_response_call_reply(&mut self, outcome: Result<&[u8], u32>) {
        let Some(exchange) = &mut self.exchange else { return };
        let released = exchange.on_response_call_reply(outcome);
        if !released.is_empty() {
            // Envoy's own buffer has been kept empty.
            self.set_http_response_body(0, 0, &released);
        }
    }

    /// Makes the call on which the response waits, if any, and tells whether it still waits.
    fn awaits_authorizer(&mut self) -> bool {
        while self.response_call.is_none()
            && let Some(exchange) = self.exchange.as_ref().filter(|it| it.holds_response())
        {
            self.response_call = exchange.response_call().as_ref().and_then(dispatch);
            if self.response_call.is_none() {
                self.on_response_call_reply(Err(GRPC_UNAVAILABLE));
            }
        }
        self.response_call.is_some()
    }

    fn after_response_body(&mut self) -> Action {
        if self.awaits_authorizer() {
            self.has_paused_response = true;
        } else if self.has_paused_response {
            // Before 1.39, Envoy loses a chunk that is let through by `Continue` after a resume.
            self.resume_http_response();
        } else {
            return Action::Continue;
        }
        Action::Pause
    }
}

impl Context for Http {
    fn on_grpc_call_response(&mut self, token: u32, status: u32, size: usize) {
        if self.response_call.take_if(|awaited| *awaited == token).is_some() {
            with_grpc_outcome(status, size, |outcome| self.on_response_call_reply(outcome));
            if !self.awaits_authorizer() {
                self.resume_http_response();
            }
        } else if with_grpc_outcome(status, size, |outcome| self.on_authorizer_reply(outcome))
            == Action::Continue
        {
            self.resume_http_request();
        }
    }
}

impl HttpContext for Http {
    fn on_http_request_headers(&mut self, _: usize, ended: bool) -> Action {
        let Some(gate) = self.gate.take() else {
            let body = "Toolgate is not configured".into();
            return reply(LocalReply { status: 503, headers: Vec::new(), body }, &[]);
        };
        GATES.with_borrow_mut(|gates| gates.note_in_force(&gate));
        let (exchange, step) = Exchange::begin(gate, headers(MapType::HttpRequestHeaders), !ended);
        take_head_step(MapType::HttpRequestHeaders, self.exchange.insert(exchange), step)
    }

    fn on_http_request_body(&mut self, held: usize, ended: bool) -> Action {
        self.held = held;
        self.on_request_progress(ended)
    }

    /// With trailers, no body callback is told of the end.
    fn on_http_request_trailers(&mut self, _: usize) -> Action {
        self.on_request_progress(true)
    }

    fn on_http_response_headers(&mut self, _: usize, ended: bool) -> Action {
        let Some(exchange) = &mut self.exchange else { return Action::Continue };
        let step = exchange.on_response_headers(&headers(MapType::HttpResponseHeaders), !ended);
        take_head_step(MapType::HttpResponseHeaders, exchange, step)
    }

    /// What must wait is held in the VM, beyond the reach of Envoy's buffer limit.
    fn on_http_response_body(&mut self, size: usize, ended: bool) -> Action {
        let Some(exchange) = self.exchange.as_mut().filter(|exchange| exchange.inspects_response())
        else {
            return Action::Continue;
        };
        if let Some(gate) = GATES.with_borrow(Succession::current) {
            exchange.follow(gate);
        }
        let release = match buffer(BufferType::HttpResponseBody, size) {
            Some(chunk) => exchange.on_response_body(&chunk, ended),
            None => exchange.on_unreadable_response_body(),
        };
        match release {
            Release::Unchanged => {}
            Release::Replaced(bytes) => self.set_http_response_body(0, size, &bytes),
            Release::Cut => {
                self.set_http_response_body(0, size, &[]);
                self.reset_http_response();
                return Action::Continue;
            }
        }
        self.after_response_body()
    }

    /// Complete messages have left by now, and no body can be added here. This records the rest.
    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        if let Some(exchange) = &mut self.exchange {
            exchange.on_response_body(&[], true);
        }
        if self.response_call.is_some() { Action::Pause } else { Action::Continue }
    }
}
