//! An exchange from phase to phase, as an enforcing proxy takes it.

use std::rc::Rc;

use toolgate_wire::{ErrorCode, Finding, Stage};

use super::arrival::Arrival;
use super::marks;
use super::steps::{BodyStep, HeadStep};
use crate::authorizer::CheckResult;
use crate::budget::Lease;
use crate::config::RefusalStyle;
use crate::gate::{Context, Gate, Work};
use crate::matching::{Expect, Matcher, Pending, StreamName};
use crate::message::{HeaderRewrite, Headers, LocalReply, Refusal};
use crate::request::{self, Draft, Permit, Question, Ruling, Topic, head, query};
use crate::response::{self, Inspector, Release};
use crate::sign_in::Challenge;
use crate::telemetry::Decision;

const CHALLENGE_HEADER: &str = "www-authenticate";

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
    lease: Lease,
    _work: Option<Work>,
}

/// Where the request stands.
enum Phase {
    Reading(Headers),
    Asking(Question),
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
        matches!(self.phase, Phase::Reading(_) | Phase::Asking(_))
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
            Phase::Reading(headers) if ended => self.decide(&headers, &read()),
            phase => self.remain(phase),
        }
    }

    pub fn on_authorizer_reply(&mut self, received: Result<&[u8], u32>) -> BodyStep {
        let question = match std::mem::replace(&mut self.phase, Phase::Stopped) {
            Phase::Asking(question) => question,
            // The server answered first, and the exchange is over.
            phase => return self.remain(phase),
        };
        let checked = CheckResult::read(received);
        match question.settle(&self.context, checked.reply, checked.ticket) {
            Ok(permit) => self.forward(permit, true),
            Err(refusal) => self.refuse(&refusal, checked.denial_entered),
        }
    }

    pub fn on_response_headers(&mut self, headers: &Headers, has_body: bool) -> HeadStep {
        let matcher = match &mut self.phase {
            Phase::Forwarded(matcher) => std::mem::take(matcher),
            Phase::Stopped | Phase::Exempt => return HeadStep::Pass(Vec::new()),
            // Without Envoy's buffer filter, a server can answer the headers alone.
            Phase::Reading(_) | Phase::Asking(_) if response::head::succeeded(headers) => {
                let reason = "the server answered before the request was decided";
                let refusal = Refusal::new(ErrorCode::ResponseUnmatched, reason);
                return self.refuse_head(&refusal, Stage::Response);
            }
            Phase::Reading(_) | Phase::Asking(_) => {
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

    pub fn on_unreadable_response_body(&mut self) -> Release {
        match &mut self.inspector {
            Some(inspector) => inspector.lose_track(&self.context),
            None => Release::Unchanged,
        }
    }

    /// Every client begins with a 401 and anybody can cause one, so it is kept out of the chain.
    fn challenge(&mut self, challenge: Challenge) -> HeadStep {
        self.record(Stage::Request, Some(&challenge.refusal.finding()), true);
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
            Phase::Reading(_) | Phase::Asking(_) | Phase::Stopped => BodyStep::Hold,
            Phase::Forwarded(_) | Phase::Exempt => BodyStep::Forward(None),
        }
    }

    fn decide(&mut self, headers: &Headers, body: &[u8]) -> BodyStep {
        match self.rule(headers, body) {
            Ok(Ruling::Permit(permit)) => self.forward(permit, false),
            Ok(Ruling::Ask(question, call)) => {
                self.phase = Phase::Asking(question);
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
        request::rule(&self.context, headers, body, draft?)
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
        self.record(Stage::Request, finding.as_ref(), entered);
        BodyStep::Forward(rewritten)
    }

    fn refuse(&mut self, refusal: &Refusal, entered: bool) -> BodyStep {
        self.lease.release();
        self.record(Stage::Request, Some(&refusal.finding()), entered);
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
        self.record(stage, Some(&refusal.finding()), false);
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

    fn record(&self, stage: Stage, finding: Option<&Finding>, entered: bool) {
        self.context.record(&Decision {
            stage,
            call_id: &self.context.call_id,
            tool: self.topic.tool.as_deref(),
            finding,
            repaired: self.topic.repaired.as_ref(),
            entered,
        });
    }
}

/// Of the requests with a body, only this one lasts for as long as its client likes.
fn ends_by_itself(headers: &Headers, has_body: bool) -> bool {
    has_body && headers.text("mcp-method") != Some("subscriptions/listen")
}
