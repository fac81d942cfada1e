//! A response that is a stream of events, each released as it completes.

use super::Release;
use super::backlog::Backlog;
use super::judge::{Judge, Judgement};
use super::outline::Outline;
use super::sse::{Data, Event, EventReader, Item, Overflow, plain_line};
use super::withheld::{too_large, unmatched};
use crate::config::Limits;
use crate::gate::Context;
use crate::message::Refusal;

pub(super) struct EventStream {
    reader: EventReader,
    /// Why data was dropped that may have been the answer.
    withheld: Option<Refusal>,
}

impl EventStream {
    pub fn new(limits: Limits) -> Self {
        Self { reader: EventReader::new(limits), withheld: None }
    }

    pub fn feed(
        &mut self,
        context: &Context,
        judge: &mut Judge,
        backlog: &mut Backlog,
        chunk: &[u8],
        ended: bool,
    ) -> Release {
        let mut relay =
            Relay { context, judge, backlog, withheld: &mut self.withheld, out: Vec::new() };
        self.reader.feed(chunk, &mut |item| relay.take(item));
        if ended && let Some(refusal) = relay.withheld.take() {
            relay.fail_request(&refusal);
        }
        if relay.out == chunk { Release::Unchanged } else { Release::Replaced(relay.out) }
    }
}

struct Relay<'a> {
    context: &'a Context,
    judge: &'a mut Judge,
    backlog: &'a mut Backlog,
    withheld: &'a mut Option<Refusal>,
    out: Vec<u8>,
}

impl Relay<'_> {
    fn take(&mut self, item: Item) {
        match item {
            Item::Comment(comment) => self.out.extend(comment.bytes().chain([b'\n'])),
            // The event may never end, so the request that waits on this stream hears at once.
            Item::Overflow(overflow) => self.fail_request(&self.refusal(overflow)),
            Item::Event(event) => self.event(event),
        }
    }

    fn event(&mut self, mut event: Event) {
        if let Some(id) = event.field("id").filter(|id| !id.is_empty()) {
            self.judge.matcher.note_event_id(self.context, id);
        }
        let replacement = match &event.data {
            Data::Absent => None,
            Data::Held(data) if data.trim_ascii().is_empty() => Some(String::new()),
            Data::Held(data) if event.field("event") == Some("endpoint") => self.endpoint(data),
            Data::Held(data) => match self.judge.message(self.context, data) {
                Ok(Judgement::Pass) => return event.write(Some(data), &mut self.out),
                Ok(Judgement::Replace(text)) => Some(text),
                Ok(Judgement::Omit) => None,
                Ok(Judgement::Defer(message)) => {
                    event.data = Data::Absent;
                    return self.backlog.defer(
                        &std::mem::take(&mut self.out),
                        message,
                        Some(event),
                    );
                }
                Ok(Judgement::Stray(id)) => {
                    *self.withheld = Some(unmatched());
                    self.judge.fail_stray(self.context, id)
                }
                Err(refusal) => {
                    let mut outline = Outline::default();
                    outline.feed(data);
                    self.withhold(&outline, refusal)
                }
            },
            Data::Lost(overflow, outline) => self.withhold(outline, self.refusal(*overflow)),
        };
        event.write(replacement.as_ref().map(String::as_bytes), &mut self.out);
    }

    fn endpoint(&mut self, data: &[u8]) -> Option<String> {
        // A client that ignores event names must not find a message here.
        let endpoint = plain_line(data)?.trim();
        let is_url = !endpoint.contains(['{', '"']) && endpoint.len() <= 8 << 10;
        (is_url && self.judge.admit_endpoint(self.context, endpoint)).then(|| endpoint.to_owned())
    }

    /// An error in place of data that cannot pass, if it is clear whose answer it was.
    fn withhold(&mut self, outline: &Outline, refusal: Refusal) -> Option<String> {
        let error = self.judge.fail_by_id(self.context, outline.answered_id(), &refusal);
        if error.is_none() {
            *self.withheld = Some(refusal);
        }
        error
    }

    fn fail_request(&mut self, refusal: &Refusal) {
        if self.judge.matcher.awaited().is_some() {
            let error = self.judge.fail(self.context, refusal);
            Event::default().write(Some(error.as_bytes()), &mut self.out);
        }
    }

    fn refusal(&self, overflow: Overflow) -> Refusal {
        match overflow {
            Overflow::Limit => too_large(self.context.settings().limits.result_bytes),
            Overflow::Budget => Refusal::busy(),
        }
    }
}
