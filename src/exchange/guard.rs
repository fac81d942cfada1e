//! An exchange from phase to phase, as an enforcing proxy takes it.

use std::rc::Rc;

use toolgate_wire::{ErrorCode, Stage};

use super::arrival::Arrival;
use super::marks;
use super::steps::{BodyStep, HeadStep};
use crate::authorizer::{CheckResult, GrpcCall};
use crate::budget::Lease;
use crate::config::RefusalStyle;
use crate::gate::{Context, Gate, Work};
use crate::matching::{Expect, Matcher, Pending, StreamName};
use crate::message::{HeaderRewrite, Headers, LocalReply, Refusal};
use crate::request::{self, Draft, Permit, Question, Ruling, Topic, head, query};
use crate::response::{self, Inspector, Release};
use crate::sign_in::Challenge;
use crate::telemetry::{Decision, Detection};

const CHALLENGE_HEADER: &str = "www-authenticate";
const MAX_WAIT_MS: u32 = 60_000;

pub(super) struct Guard {
    pub header_rewrites: Vec<HeaderRewrite>,
    /// Gives the request its server's approved query.
    pub path_rewrite: Option<HeaderRewrite>,
    /// Present if the reply is sign-in's, with the headers to add to it.
    pub sign_in_headers: Option<Vec<HeaderRewrite>>,
    context: Context,
    phase: Phase,
    is_get: bool,
    topic: Topic,
    /// The HTTP+SSE stream on which this request will be answered.
    stream: Option<StreamName>,
    /// Present while the response's body must be read.
    inspector: Option<Box<Inspector>>,
    /// Set once the authorizer has said to ask again, and to wait this long for an approver.
    wait_ms: Option<u32>,
    lease: Lease,
    _work: Option<Work>,
}

/// Where the request stands.
enum Phase {
    Reading(Headers),
    Asking(Question, Headers),
    Forwarded(Matcher),
    /// No more of it may leave: we have replied, or the server did before the decision.
    Stopped,
    Exempt,
}

impl Guard {
    pub fn begin(gate: Rc<Gate>, mut headers: Headers, has_body: bool) -> (Self, HeadStep) {
        let settings = &gate.settings;
        let limits = settings.limits;
        let server = settings.binding.server(&*gate.host);
        let arrival = Arrival::of(&gate, &headers, has_body, server.as_ref());
        let header_rewrites = match &settings.caller_header {
            Some(header) => header.replace(&mut headers, arrival.verified()),
            None => Vec::new(),
        };
        let mut guard = Self {
            header_rewrites,
            path_rewrite: None,
            sign_in_headers: None,
            _work: ends_by_itself(&headers, has_body).then(|| Work::begin(&gate)).flatten(),
            lease: Lease::new(limits.held_bytes),
            context: Context {
                client_id: arrival.client_id(),
                ..Context::new(gate, &headers, arrival.caller(), server)
            },
            phase: Phase::Stopped,
            is_get: false,
            topic: Topic::default(),
            stream: None,
            inspector: None,
            wait_ms: None,
        };
        marks::mark(&guard.context, matches!(arrival, Arrival::Exempt));
        let step = match arrival {
            Arrival::Exempt => {
                guard.phase = Phase::Exempt;
                HeadStep::Pass(Vec::new())
            }
            Arrival::Answered(reply) => {
                guard.sign_in_headers = Some(Vec::new());
                HeadStep::Reply(reply)
            }
            Arrival::Challenged(challenge) => guard.challenge(challenge),
            Arrival::Unidentified(refusal) => guard.refuse_head(&refusal, Stage::Request),
            Arrival::Verified { .. } | Arrival::Anonymous => {
                match head::screen(&headers, has_body, limits) {
                    Ok(()) => guard.admit(headers, has_body),
                    Err(refusal) => guard.refuse_head(&refusal, Stage::Request),
                }
            }
        };
        (guard, step)
    }

    /// An HTTP+SSE stream carries the answers to requests that a later gate has admitted.
    pub fn follow(&mut self, gate: Rc<Gate>) {
        if self.is_get && self.context.is_http_sse() {
            self.context.move_to(gate);
        }
    }

    pub fn is_deciding(&self) -> bool {
        matches!(self.phase, Phase::Reading(_) | Phase::Asking(..))
    }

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
                self.forward_without_body(&headers);
                BodyStep::Forward(None)
            }
            Phase::Reading(headers) if ended => self.decide(headers, &read()),
            phase => self.remain(phase),
        }
    }

    pub fn on_authorizer_reply(&mut self, received: Result<&[u8], u32>) -> BodyStep {
        let (question, headers) = match std::mem::replace(&mut self.phase, Phase::Stopped) {
            Phase::Asking(question, headers) => (question, headers),
            // The server answered first, and the exchange is over.
            phase => return self.remain(phase),
        };
        let checked = CheckResult::read(received);
        if let (None, Some(wait_ms)) = (self.wait_ms, checked.remarks.wait_ms) {
            self.wait_ms = Some(wait_ms.min(MAX_WAIT_MS));
            self.topic = Topic::default();
            return self.remain(Phase::Reading(headers));
        }
        let denial_entered = checked.denial_entered;
        match question.settle(&self.context, checked) {
            Ok(permit) => self.forward(permit, true),
            Err(refusal) => self.refuse(&refusal, denial_entered),
        }
    }

    pub fn wants_body_again(&self) -> bool {
        self.wait_ms.is_some() && matches!(self.phase, Phase::Reading(_))
    }

    pub fn on_response_headers(&mut self, headers: &Headers, has_body: bool) -> HeadStep {
        let matcher = match &mut self.phase {
            Phase::Forwarded(matcher) => std::mem::take(matcher),
            Phase::Stopped | Phase::Exempt => return HeadStep::Pass(Vec::new()),
            // Without Envoy's buffer filter, a server can answer the headers alone.
            Phase::Reading(_) | Phase::Asking(..) if response::head::succeeded(headers) => {
                let reason = "the server answered before the request was decided";
                let refusal = Refusal::new(ErrorCode::ResponseUnmatched, reason);
                return self.refuse_head(&refusal, Stage::Response);
            }
            Phase::Reading(_) | Phase::Asking(..) => {
                self.phase = Phase::Stopped;
                Matcher::default()
            }
        };
        match response::head::admit(&self.context, headers, has_body, self.is_get, matcher) {
            Ok(admission) => {
                self.inspector = admission.inspector;
                self.header_rewrites = Vec::from_iter(admission.location);
                HeadStep::Pass(admission.edits)
            }
            Err(refusal) => self.refuse_head(&refusal, Stage::Response),
        }
    }

    pub fn inspects_response(&self) -> bool {
        self.inspector.is_some()
    }

    pub fn on_response_body(&mut self, chunk: &[u8], ended: bool) -> Release {
        match &mut self.inspector {
            Some(inspector) => inspector.feed(&self.context, chunk, ended),
            None => Release::Unchanged,
        }
    }

    pub fn holds_response(&self) -> bool {
        self.inspector.as_ref().is_some_and(|inspector| inspector.is_waiting())
    }

    pub fn response_call(&self) -> Option<GrpcCall> {
        self.inspector.as_ref()?.call(&self.context)
    }

    pub fn on_response_call_reply(&mut self, received: Result<&[u8], u32>) -> Vec<u8> {
        let Some(inspector) = &mut self.inspector else { return Vec::new() };
        inspector.resume(&self.context, CheckResult::read(received))
    }

    pub fn on_unreadable_response_body(&mut self) -> Release {
        match &mut self.inspector {
            Some(inspector) => inspector.lose_track(&self.context),
            None => Release::Unchanged,
        }
    }

    /// Every client begins with a 401 and anybody can cause one, so it is kept out of the chain.
    fn challenge(&mut self, challenge: Challenge) -> HeadStep {
        self.record_refusal(Stage::Request, &challenge.refusal, true);
        let mut reply = self.stop(&challenge.refusal);
        reply.headers.retain(|(name, _)| *name != CHALLENGE_HEADER);
        let header = HeaderRewrite { name: CHALLENGE_HEADER.into(), value: Some(challenge.header) };
        self.sign_in_headers = Some(vec![header]);
        HeadStep::Reply(reply)
    }

    fn admit(&mut self, headers: Headers, has_body: bool) -> HeadStep {
        let server = self.context.server.as_ref();
        self.path_rewrite = server.and_then(|server| query::rewrite(server, &self.context.url));
        let edits = head::edits(&headers, has_body);
        if has_body {
            self.phase = Phase::Reading(headers);
        } else {
            self.forward_without_body(&headers);
        }
        HeadStep::Pass(edits)
    }

    fn forward_without_body(&mut self, headers: &Headers) {
        self.is_get = headers.text(":method") == Some("GET");
        self.phase = Phase::Forwarded(match headers.text("last-event-id") {
            Some(event_id) if self.is_get => Matcher::resuming(&self.context, event_id),
            _ => Matcher::default(),
        });
    }

    /// The step for an event that changes nothing.
    fn remain(&mut self, phase: Phase) -> BodyStep {
        self.phase = phase;
        match self.phase {
            Phase::Reading(_) | Phase::Asking(..) | Phase::Stopped => BodyStep::Hold,
            Phase::Forwarded(_) | Phase::Exempt => BodyStep::Forward(None),
        }
    }

    fn decide(&mut self, headers: Headers, body: &[u8]) -> BodyStep {
        match self.rule(&headers, body) {
            Ok(Ruling::Permit(permit)) => self.forward(permit, false),
            Ok(Ruling::Ask(question, call)) => {
                self.phase = Phase::Asking(question, headers);
                BodyStep::Ask(call)
            }
            Err(refusal) => self.refuse(&refusal, false),
        }
    }

    fn rule(&mut self, headers: &Headers, body: &[u8]) -> Result<Ruling, Refusal> {
        let first = self.context.server.clone();
        self.context.bind_again()?;
        if self.context.server != first {
            marks::mark_server(&self.context);
        }
        let draft = request::screen(&self.context, headers, body, &mut self.topic);
        // A refusal needs the stream too.
        if self.topic.to.id.is_some() {
            self.stream = StreamName::of_request(&self.context)?;
        }
        request::rule(&self.context, headers, body, draft?, self.wait_ms.unwrap_or(0))
    }

    fn forward(&mut self, permit: Permit, entered: bool) -> BodyStep {
        self.lease.release();
        let Draft { rewritten, expect, finding, ticket, .. } = permit.into_draft();
        let mut pending = Pending::new(&self.context, &self.topic.to, expect);
        if let Some(pending) = &mut pending {
            pending.ticket = ticket;
        }
        let matcher = match (pending, &self.stream) {
            (None, _) => Matcher::default(),
            (Some(pending), None) => Matcher::awaiting(&self.context, pending),
            (Some(pending), Some(stream)) => {
                match Matcher::booking(&self.context, stream, &pending) {
                    Ok(matcher) => matcher,
                    Err(refusal) => return self.refuse(&refusal, false),
                }
            }
        };
        self.phase = Phase::Forwarded(matcher);
        self.context.record(&Decision {
            finding: finding.as_ref(),
            ..self.decision(Stage::Request, entered)
        });
        let (call_id, tool) = (self.context.call_id.as_str(), self.topic.tool.as_deref());
        let hits = &self.topic.hits;
        self.context.record_detection(&Detection {
            stage: Stage::Request,
            call_id,
            tool,
            hits,
            entered,
        });
        BodyStep::Forward(rewritten)
    }

    fn refuse(&mut self, refusal: &Refusal, entered: bool) -> BodyStep {
        self.lease.release();
        self.record_refusal(Stage::Request, refusal, entered);
        self.context.count_hits(&self.topic.hits);
        match self.refuse_on_stream(refusal) {
            Some(ping) => BodyStep::Forward(Some(ping)),
            None => BodyStep::Reply(self.stop(refusal)),
        }
    }

    /// On HTTP+SSE a client reads answers only from its stream. So we have the server answer a
    /// ping there, which this returns, and swap that answer for the refusal.
    fn refuse_on_stream(&mut self, refusal: &Refusal) -> Option<String> {
        let stream = self.stream.as_ref()?;
        if self.context.settings().refusals != RefusalStyle::Mcp {
            return None;
        }
        let answer = refusal.answer(&self.topic.to, &self.context.call_id);
        let pending = Pending::new(&self.context, &self.topic.to, Expect::Refusal(answer))?;
        self.phase = Phase::Forwarded(Matcher::booking(&self.context, stream, &pending).ok()?);
        Some(format!(r#"{{"jsonrpc":"2.0","id":{},"method":"ping"}}"#, pending.forwarded_id()))
    }

    fn refuse_head(&mut self, refusal: &Refusal, stage: Stage) -> HeadStep {
        self.lease.release();
        self.record_refusal(stage, refusal, false);
        HeadStep::Reply(self.stop(refusal))
    }

    fn stop(&mut self, refusal: &Refusal) -> LocalReply {
        self.phase = Phase::Stopped;
        // An HTTP+SSE client would take a 200 for an acknowledgement, and wait.
        let style = if self.stream.is_some() {
            RefusalStyle::Http
        } else {
            self.context.settings().refusals
        };
        refusal.reply(&self.topic.to, &self.context.call_id, style)
    }

    fn record_refusal(&self, stage: Stage, refusal: &Refusal, entered: bool) {
        self.context.record(&Decision {
            finding: Some(&refusal.finding()),
            cause: refusal.cause(),
            ..self.decision(stage, entered)
        });
    }

    fn decision(&self, stage: Stage, entered: bool) -> Decision<'_> {
        let decision = Decision::new(stage, &self.context.call_id, self.topic.tool.as_deref());
        Decision { repaired: self.topic.repaired.as_ref(), entered, ..decision }
    }
}

/// Of the requests with a body, only this one lasts for as long as its client likes.
fn ends_by_itself(headers: &Headers, has_body: bool) -> bool {
    has_body && headers.text("mcp-method") != Some("subscriptions/listen")
}
