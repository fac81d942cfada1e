//! The part of a response that is held back, from the first message that waits for the authorizer.

use std::collections::VecDeque;

use super::judge::Judge;
use super::outgoing::{Deferred, Fate};
use super::sse::Event;
use super::{Release, answers};
use crate::authorizer::{CheckResult, GrpcCall};
use crate::budget::Lease;
use crate::config::Limits;
use crate::gate::Context;
use crate::message::Refusal;

pub(super) struct Backlog {
    /// What goes before all that waits.
    cleared: Vec<u8>,
    waiting: VecDeque<Waiting>,
    /// The labels that were committed since the response began to wait.
    gained: Vec<String>,
    bytes: usize,
    max_bytes: usize,
    lease: Lease,
}

struct Waiting {
    message: Box<Deferred>,
    /// `None` in a JSON body.
    event: Option<Event>,
    /// What comes between this and the next.
    after: Vec<u8>,
}

impl Backlog {
    pub fn new(limits: Limits) -> Self {
        Self {
            cleared: Vec::new(),
            waiting: VecDeque::new(),
            gained: Vec::new(),
            bytes: 0,
            max_bytes: limits.backlog_bytes(),
            lease: Lease::new(limits.held_bytes),
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// `before` is what the reader had ready.
    pub fn defer(&mut self, before: &[u8], message: Box<Deferred>, event: Option<Event>) {
        self.append(before);
        self.bytes += message.bytes();
        self.waiting.push_back(Waiting { message, event, after: Vec::new() });
    }

    /// Takes what the reader made of a chunk, and returns what may leave now.
    pub fn hold(&mut self, context: &Context, chunk: &[u8], release: Release) -> Release {
        match &release {
            _ if !self.is_waiting() => return release,
            Release::Unchanged => self.append(chunk),
            Release::Replaced(bytes) => self.append(bytes),
            Release::Cut => return release,
        }
        if self.bytes > self.max_bytes || !self.lease.resize(self.bytes) {
            answers::record_refusal(context, &context.call_id, None, &Refusal::busy());
            return Release::Cut;
        }
        Release::Replaced(Vec::new())
    }

    pub fn call(&self, context: &Context) -> Option<GrpcCall> {
        self.waiting.front()?.message.call(context)
    }

    /// Takes the outcome of [`call`](Self::call).
    pub fn resume(&mut self, context: &Context, judge: &mut Judge, checked: CheckResult) {
        let Some(first) = self.waiting.front() else { return };
        let permission = checked.permission();
        if permission.is_ok() {
            self.gained.extend(first.message.labels());
        }
        self.settle_first(context, judge, |message| message.resume(context, permission));
        // Messages can come faster than the authorizer commits, so one answer serves all that wait.
        let gained = self.gained.clone();
        while self.settle_first(context, judge, |message| message.follow(context, &gained)) {}
    }

    /// Tells whether a message has stopped waiting.
    fn settle_first(
        &mut self,
        context: &Context,
        judge: &mut Judge,
        fate: impl FnOnce(Box<Deferred>) -> Fate,
    ) -> bool {
        let Some(Waiting { message, event, after }) = self.waiting.pop_front() else {
            return false;
        };
        let text = match fate(message) {
            Fate::Deferred(message) => {
                self.waiting.push_front(Waiting { message, event, after });
                return false;
            }
            Fate::Replaced(text) => Some(text),
            Fate::Withheld(refusal) => Some(judge.fail(context, &refusal)),
            Fate::Unchanged | Fate::Omitted => None,
        };
        let text = text.as_ref().map(String::as_bytes);
        match event {
            Some(event) => event.write(text, &mut self.cleared),
            None => self.cleared.extend_from_slice(text.unwrap_or_default()),
        }
        self.cleared.extend(after);
        true
    }

    /// Everything, once nothing waits.
    pub fn take(&mut self) -> Vec<u8> {
        if self.is_waiting() {
            return Vec::new();
        }
        self.gained.clear();
        self.bytes = 0;
        self.lease.release();
        std::mem::take(&mut self.cleared)
    }

    fn append(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        let end = self.waiting.back_mut().map_or(&mut self.cleared, |last| &mut last.after);
        end.extend_from_slice(bytes);
    }
}
