//! One HTTP request and its response.
//!
//! The `guard` always enforces. Advisory mode is applied here, to the steps that come out of it.

mod arrival;
mod guard;
pub mod marks;
mod steps;

use std::rc::Rc;

use self::guard::Guard;
pub use self::steps::{BodyStep, HeadStep};
use crate::authorizer::GrpcCall;
use crate::gate::Gate;
use crate::message::{HeaderRewrite, Headers};
use crate::response::Release;

pub struct Exchange {
    guard: Guard,
    advisory: bool,
}

impl Exchange {
    pub fn begin(gate: Rc<Gate>, headers: Headers, has_body: bool) -> (Self, HeadStep) {
        let advisory = gate.settings.advisory;
        let (mut guard, step) = Guard::begin(gate, headers, has_body);
        // Advisory mode rehearses the catalog and the policies. It still asks for a token.
        if let Some(headers) = guard.sign_in_headers.take() {
            guard.header_rewrites = headers;
            return (Self { guard, advisory: false }, step);
        }
        if !advisory {
            guard.header_rewrites.extend(guard.path_rewrite.take());
        }
        let mut exchange = Self { guard, advisory };
        let step = exchange.head_step(step);
        (exchange, step)
    }

    /// What else to change in the headers that a [`HeadStep::Pass`] has just let through, or
    /// to add to those of a [`HeadStep::Reply`].
    pub fn take_header_rewrites(&mut self) -> Vec<HeaderRewrite> {
        std::mem::take(&mut self.guard.header_rewrites)
    }

    /// `held` counts all of the body so far, and `read` fetches it.
    pub fn on_request_body(
        &mut self,
        held: usize,
        ended: bool,
        read: impl FnOnce() -> Vec<u8>,
    ) -> BodyStep {
        let step = self.guard.on_request_body(held, ended, read);
        self.body_step(step)
    }

    /// Takes the reply's bytes, or the gRPC status of a call that failed.
    pub fn on_authorizer_reply(&mut self, outcome: Result<&[u8], u32>) -> BodyStep {
        let step = self.guard.on_authorizer_reply(outcome);
        self.body_step(step)
    }

    /// After a reply that led to [`BodyStep::Hold`]: whether the call is to be asked about again.
    /// If so, give the whole body to [`on_request_body`](Self::on_request_body) once more.
    pub fn wants_body_again(&self) -> bool {
        self.guard.wants_body_again()
    }

    pub fn on_response_headers(&mut self, headers: &Headers, has_body: bool) -> HeadStep {
        let step = self.guard.on_response_headers(headers, has_body);
        // Only the response's: servers trust `forward_caller` in advisory mode too.
        if self.advisory {
            self.guard.header_rewrites.clear();
        }
        self.head_step(step)
    }

    /// Whether [`on_response_body`](Self::on_response_body) needs to see the chunks.
    pub fn inspects_response(&self) -> bool {
        self.guard.inspects_response()
    }

    pub fn on_response_body(&mut self, chunk: &[u8], ended: bool) -> Release {
        let release = self.guard.on_response_body(chunk, ended);
        self.release(release)
    }

    /// In place of [`on_response_body`](Self::on_response_body), for a chunk that the proxy
    /// announced and did not hand over.
    pub fn on_unreadable_response_body(&mut self) -> Release {
        let release = self.guard.on_unreadable_response_body();
        self.release(release)
    }

    /// Whether a message waits for the authorizer. Meanwhile, the response must not end.
    pub fn holds_response(&self) -> bool {
        self.guard.holds_response()
    }

    /// The call on which a held message waits. It is the same until its outcome has been given to
    /// [`on_response_call_reply`](Self::on_response_call_reply).
    pub fn response_call(&self) -> Option<GrpcCall> {
        self.guard.response_call()
    }

    /// Returns all that was held, once no message waits any more.
    pub fn on_response_call_reply(&mut self, outcome: Result<&[u8], u32>) -> Vec<u8> {
        self.guard.on_response_call_reply(outcome)
    }

    /// Tells the exchange which gate now takes new requests.
    pub fn follow(&mut self, gate: Rc<Gate>) {
        self.guard.follow(gate);
    }

    fn head_step(&mut self, step: HeadStep) -> HeadStep {
        if self.advisory {
            return HeadStep::Pass(Vec::new());
        }
        if matches!(step, HeadStep::Reply(_)) {
            self.guard.header_rewrites.clear();
        }
        step
    }

    fn body_step(&self, step: BodyStep) -> BodyStep {
        if self.advisory && !self.guard.is_deciding() { BodyStep::Forward(None) } else { step }
    }

    fn release(&self, release: Release) -> Release {
        if self.advisory { Release::Unchanged } else { release }
    }
}
