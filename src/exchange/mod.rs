//! One HTTP request and its response, from phase to phase.

use std::rc::Rc;

use toolgate_wire::{Caller, ErrorCode, Finding, Reply, Stage};

use crate::authorizer;
use crate::budget::Lease;
use crate::config::RefusalStyle;
use crate::gate::Context;
use crate::matching::{Expect, Pending};
use crate::message::Refusal;
use crate::request::{self, Permit, Question, Ruling, Topic, head};
use crate::response::{Awaited, Framing, Inspector, Release};
use crate::telemetry::Decision;
use crate::{Gate, GrpcCall, HeaderEdit, Headers, LocalReply};

/// What to do with request or response headers.
#[derive(Debug, PartialEq, Eq)]
pub enum HeadStep {
    Pass(Vec<HeaderEdit>),
    Reply(LocalReply),
}

/// What to do with the request's body so far.
#[derive(Debug, PartialEq, Eq)]
pub enum BodyStep {
    Hold,
    /// Hold it, make this call, and give its outcome to [`Exchange::on_authorizer_reply`].
    Ask(GrpcCall),
    /// Release it, or this text in its place.
    Forward(Option<String>),
    Reply(LocalReply),
}

pub struct Exchange {
    context: Context,
    phase: Phase,
    /// Present while the response's body must be read.
    inspector: Option<Box<Inspector>>,
    topic: Topic,
    /// The HTTP+SSE stream on which this request will be answered.
    stream: Option<String>,
    lease: Lease,
}

/// Where the request stands.
enum Phase {
    Reading(Headers),
    Asking(Box<Question>),
    Forwarded(Awaited),
    /// No more of it may leave: we have replied, or the server did before the decision.
    Stopped,
    /// An exempt path, or advisory mode standing aside.
    Unguarded,
}

impl Exchange {
    pub fn begin(gate: Rc<Gate>, headers: Headers, has_body: bool) -> (Self, HeadStep) {
        let settings = &gate.settings;
        let exempt = settings.exempt_paths.covers(headers.path_and_query().0);
        // Browsers send no credentials with a CORS preflight.
        let preflight = !has_body && headers.text(":method") == Some("OPTIONS");
        let caller = match settings.identifier.as_ref().filter(|_| !exempt && !preflight) {
            Some(identifier) => identifier.identify(&*gate.host, &headers),
            None => Ok(Caller::anonymous()),
        };
        let screened = caller
            .as_ref()
            .map_err(Refusal::clone)
            .and_then(|_| head::screen(&headers, has_body, settings.limits));
        let mut exchange = Self {
            lease: Lease::new(settings.limits.held_bytes),
            context: Context::new(gate, &headers, caller.ok()),
            phase: Phase::Unguarded,
            inspector: None,
            topic: Topic::default(),
            stream: None,
        };
        let step = match screened {
            _ if exempt => HeadStep::Pass(Vec::new()),
            Ok(()) => exchange.admit(headers, has_body),
            Err(refusal) => exchange.refuse_head(&refusal, Stage::Request),
        };
        (exchange, step)
    }

    fn admit(&mut self, headers: Headers, has_body: bool) -> HeadStep {
        let edits = head::edits(&headers, has_body);
        self.phase = if has_body { Phase::Reading(headers) } else { self.without_body(&headers) };
        self.pass(edits)
    }

    /// `held` counts all of the body so far, and `read` fetches it.
    pub fn on_request_body(
        &mut self,
        held: usize,
        ended: bool,
        read: impl FnOnce() -> Vec<u8>,
    ) -> BodyStep {
        let limits = self.context.settings().limits;
        match std::mem::replace(&mut self.phase, Phase::Stopped) {
            Phase::Reading(_) if held > limits.request_bytes => {
                self.refuse(&head::too_large(limits), false)
            }
            Phase::Reading(_) if !self.lease.resize(held) => self.refuse(&Refusal::busy(), false),
            Phase::Reading(headers) if ended && held == 0 => {
                self.phase = self.without_body(&headers);
                BodyStep::Forward(None)
            }
            Phase::Reading(headers) if ended => self.decide(&headers, &read()),
            phase @ (Phase::Reading(_) | Phase::Asking(_) | Phase::Stopped) => {
                self.phase = phase;
                BodyStep::Hold
            }
            phase @ (Phase::Forwarded(_) | Phase::Unguarded) => {
                self.phase = phase;
                BodyStep::Forward(None)
            }
        }
    }

    /// Takes the reply's bytes, or the gRPC status of a call that failed.
    pub fn on_authorizer_reply(&mut self, outcome: Result<&[u8], u32>) -> BodyStep {
        let question = match std::mem::replace(&mut self.phase, Phase::Stopped) {
            Phase::Asking(question) => question,
            // The server answered first, and the exchange is over.
            phase => {
                let step = if matches!(phase, Phase::Unguarded) {
                    BodyStep::Forward(None)
                } else {
                    BodyStep::Hold
                };
                self.phase = phase;
                return step;
            }
        };
        let reply = authorizer::read_reply(outcome);
        let denial_entered = matches!(&reply, Ok(Reply::Deny(denial)) if denial.code != Some(ErrorCode::AuthzUnavailable));
        match question.settle(&self.context, reply) {
            Ok(permit) => self.forward(permit, true),
            Err(refusal) => self.refuse(&refusal, denial_entered),
        }
    }

    pub fn on_response_headers(&mut self, headers: &Headers, has_body: bool) -> HeadStep {
        let status = headers.text(":status").and_then(|status| status.parse().ok()).unwrap_or(200);
        let succeeded = (200..300).contains(&status);
        let mut awaited = match &mut self.phase {
            Phase::Forwarded(awaited) => std::mem::take(awaited),
            Phase::Stopped | Phase::Unguarded => return HeadStep::Pass(Vec::new()),
            // Without Envoy's buffer filter, a server can answer the headers alone.
            Phase::Reading(_) | Phase::Asking(_) if succeeded => {
                let reason = "the server answered before the request was decided";
                return self.refuse_head(
                    &Refusal::new(ErrorCode::ResponseUnmatched, reason),
                    Stage::Response,
                );
            }
            Phase::Reading(_) | Phase::Asking(_) => {
                self.phase = if self.context.settings().advisory {
                    Phase::Unguarded
                } else {
                    Phase::Stopped
                };
                Awaited::default()
            }
        };
        if (300..500).contains(&status) {
            awaited.release_claims(&self.context);
        }
        if (300..400).contains(&status) && self.leads_astray(headers) {
            let reason = "the server redirected the request to where this proxy would not check it";
            let refusal = Refusal::new(ErrorCode::ResponseUnreadable, reason);
            return self.refuse_head(&refusal, Stage::Response);
        }
        match Framing::of(headers, succeeded, awaited.is_get).filter(|_| has_body) {
            None => HeadStep::Pass(Vec::new()),
            Some(_) if headers.is_compressed() => {
                let reason = "the server compressed its response, although it was asked not to";
                let refusal = Refusal::new(ErrorCode::ResponseUnreadable, reason);
                self.refuse_head(
                    &if succeeded { refusal } else { refusal.with_status(status) },
                    Stage::Response,
                )
            }
            Some(framing) => {
                self.inspector = Some(Box::new(Inspector::new(&self.context, framing, awaited)));
                self.pass(framing.edits(headers))
            }
        }
    }

    /// Whether [`on_response_body`](Self::on_response_body) needs to see the chunks.
    pub fn inspects_response(&self) -> bool {
        self.inspector.is_some()
    }

    pub fn on_response_body(&mut self, chunk: &[u8], ended: bool) -> Release {
        let Some(inspector) = &mut self.inspector else { return Release::Unchanged };
        let release = inspector.feed(&self.context, chunk, ended);
        if self.context.settings().advisory { Release::Unchanged } else { release }
    }

    fn leads_astray(&self, response: &Headers) -> bool {
        let guarded =
            |location| crate::response::redirect::may_redirect_to(&self.context, location);
        response.has("location") && !response.text("location").is_some_and(guarded)
    }

    fn without_body(&self, headers: &Headers) -> Phase {
        let is_get = headers.text(":method") == Some("GET");
        let resumed =
            headers.text("last-event-id").filter(|_| is_get).and_then(|id| self.context.resume(id));
        let (pending, claims) = resumed.unzip();
        Phase::Forwarded(Awaited { is_get, pending, claims: claims.unwrap_or_default() })
    }

    fn decide(&mut self, headers: &Headers, body: &[u8]) -> BodyStep {
        // Envoy chooses the route again after our edits to the headers.
        self.context.server = self.context.settings().binding.server(self.context.host());
        let ruling = request::rule(&self.context, headers, body, &mut self.topic);
        if self.context.is_http_sse() && self.topic.to.id.is_some() {
            let (path, query) = headers.path_and_query();
            match self.context.stream_of(path, query) {
                Ok(stream) => self.stream = stream,
                Err(refusal) => return self.refuse(&refusal, false),
            }
        }
        match ruling {
            Ok(Ruling::Permit(permit)) => self.forward(permit, false),
            Ok(Ruling::Ask(question, subject)) => {
                let authorizer = self.context.settings().authorizer.as_ref();
                let context = &self.context;
                let call = authorizer.zip(context.caller.clone()).map(|(authorizer, caller)| {
                    authorizer.check(toolgate_wire::Check {
                        call_id: context.call_id.clone(),
                        catalog_hash: context.settings().catalog.hash().to_owned(),
                        server: context.server_url().to_owned(),
                        caller,
                        advisory: context.settings().advisory,
                        host: context.url.authority.clone(),
                        path: context.url.path.clone(),
                        headers: authorizer.headers_to_forward(headers),
                        subject,
                    })
                });
                self.phase = Phase::Asking(Box::new(question));
                call.map_or_else(|| self.on_authorizer_reply(Ok(&[])), BodyStep::Ask)
            }
            Err(refusal) => self.refuse(&refusal, false),
        }
    }

    fn forward(
        &mut self,
        Permit { rewritten, expect, finding }: Permit,
        entered: bool,
    ) -> BodyStep {
        if let Err(refusal) = self.await_answer(expect) {
            return self.refuse(&refusal, false);
        }
        self.record(Stage::Request, finding.as_ref(), entered);
        BodyStep::Forward(rewritten.filter(|_| !self.context.settings().advisory))
    }

    fn await_answer(&mut self, expect: Expect) -> Result<(), Refusal> {
        self.lease.release();
        let pending =
            Pending { to: self.topic.to.clone(), call_id: self.context.call_id.clone(), expect };
        let (pending, claim) = match &self.stream {
            _ if pending.to.id.is_none() => (None, None),
            Some(stream) => (None, Some(self.context.await_on_stream(stream, &pending)?)),
            None => {
                let claim = self.context.claim_request_id(&pending)?;
                (Some(pending), claim)
            }
        };
        self.phase =
            Phase::Forwarded(Awaited { is_get: false, pending, claims: Vec::from_iter(claim) });
        Ok(())
    }

    fn refuse(&mut self, refusal: &Refusal, entered: bool) -> BodyStep {
        self.lease.release();
        self.record(Stage::Request, Some(&refusal.finding()), entered);
        let (advisory, style) =
            (self.context.settings().advisory, self.context.settings().refusals);
        if advisory {
            // The stream that carries the answer must not take it for a stray one.
            let _ = self.await_answer(Expect::Anything);
            self.phase = Phase::Unguarded;
            return BodyStep::Forward(None);
        }
        if self.stream.is_none() {
            self.phase = Phase::Stopped;
            return BodyStep::Reply(refusal.reply(&self.topic.to, &self.context.call_id, style));
        }
        // On HTTP+SSE a client reads answers only from its stream, so we have the server put one
        // there, and swap it for the refusal.
        let answer = refusal.answer(&self.topic.to, &self.context.call_id);
        if style == RefusalStyle::Mcp && self.await_answer(Expect::Refusal(answer)).is_ok() {
            let id = self.topic.to.id.as_deref().unwrap_or_default();
            return BodyStep::Forward(Some(format!(
                r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#
            )));
        }
        self.phase = Phase::Stopped;
        BodyStep::Reply(refusal.reply(&self.topic.to, &self.context.call_id, RefusalStyle::Http))
    }

    fn refuse_head(&mut self, refusal: &Refusal, stage: Stage) -> HeadStep {
        self.lease.release();
        self.record(stage, Some(&refusal.finding()), false);
        if self.context.settings().advisory {
            self.phase = Phase::Unguarded;
            return HeadStep::Pass(Vec::new());
        }
        self.phase = Phase::Stopped;
        let style = if self.stream.is_some() {
            RefusalStyle::Http
        } else {
            self.context.settings().refusals
        };
        HeadStep::Reply(refusal.reply(&self.topic.to, &self.context.call_id, style))
    }

    fn pass(&self, edits: Vec<HeaderEdit>) -> HeadStep {
        HeadStep::Pass(if self.context.settings().advisory { Vec::new() } else { edits })
    }

    fn record(&self, stage: Stage, finding: Option<&Finding>, entered: bool) {
        let (call_id, tool) = (self.context.call_id.as_str(), self.topic.tool.as_deref());
        self.context.record(&Decision { stage, call_id, tool, finding, entered });
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some(inspector) = &self.inspector {
            inspector.close(&self.context);
        }
    }
}
