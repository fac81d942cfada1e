//! A response that is one JSON message.

use super::Release;
use super::backlog::Backlog;
use super::judge::{Judge, Judgement};
use super::outline::Outline;
use super::withheld::{too_large, unmatched, unreadable};
use crate::budget::Lease;
use crate::config::Limits;
use crate::gate::Context;
use crate::message::Refusal;

/// A client sees our error only once the body ends, so we wait for that up to this many bytes.
const MAX_DISCARDED_BYTES: usize = 256 << 20;

/// The message is released as soon as it closes: with trailers, the end comes too late to write.
pub(super) struct JsonBody {
    limit: usize,
    state: State,
}

enum State {
    Collecting {
        held: Vec<u8>,
        outline: Outline,
        lease: Lease,
    },
    /// White space after the message passes.
    Trailing,
    Discarding(usize),
}

impl JsonBody {
    pub fn new(limits: Limits) -> Self {
        let lease = Lease::new(limits.held_bytes);
        let state = State::Collecting { held: Vec::new(), outline: Outline::default(), lease };
        Self { limit: limits.result_bytes, state }
    }

    pub fn feed(
        &mut self,
        context: &Context,
        judge: &mut Judge,
        backlog: &mut Backlog,
        chunk: &[u8],
        ended: bool,
    ) -> Release {
        let (held, outline, lease) = match &mut self.state {
            State::Collecting { held, outline, lease } => (held, outline, lease),
            State::Trailing => return release(chunk, self.trailing_space(chunk)),
            State::Discarding(discarded) => {
                *discarded = discarded.saturating_add(chunk.len());
                return if *discarded > MAX_DISCARDED_BYTES {
                    Release::Cut
                } else {
                    release(chunk, &[])
                };
            }
        };
        let end = outline.feed(chunk);
        let (own, rest) = end.and_then(|end| chunk.split_at_checked(end)).unwrap_or((chunk, &[]));
        let size = held.len() + own.len();
        if size > self.limit {
            return self.refuse(context, judge, &too_large(self.limit));
        }
        let in_one_chunk = held.is_empty() && end.is_some();
        if !in_one_chunk {
            if !lease.resize(size) {
                return self.refuse(context, judge, &Refusal::busy());
            }
            held.extend_from_slice(own);
        }
        match end {
            None if !ended || size == 0 => return release(chunk, &[]),
            None if judge.matcher.awaited().is_none() => return Release::Replaced(Vec::new()),
            None => {
                return self.refuse(
                    context,
                    judge,
                    &unreadable("it is not a complete JSON message"),
                );
            }
            Some(_) => {}
        }

        let mut held = std::mem::take(held);
        self.state = State::Trailing;
        let space = self.trailing_space(rest);
        match judge.message(context, if in_one_chunk { own } else { &held }) {
            Ok(Judgement::Pass) if in_one_chunk && space.len() == rest.len() => {
                return Release::Unchanged;
            }
            Ok(Judgement::Pass) if in_one_chunk => held = own.to_vec(),
            Ok(Judgement::Pass) => {}
            Ok(Judgement::Replace(text)) => held = text.into_bytes(),
            Ok(Judgement::Defer(message)) => {
                backlog.defer(&[], message, None);
                held.clear();
            }
            Ok(Judgement::Stray(_) | Judgement::Omit) => {
                return self.refuse(context, judge, &unmatched());
            }
            Err(refusal) => {
                return self.refuse(context, judge, &refusal);
            }
        }
        held.extend_from_slice(space);
        Release::Replaced(held)
    }

    fn trailing_space<'c>(&mut self, bytes: &'c [u8]) -> &'c [u8] {
        let length = bytes.iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        if length < bytes.len() {
            self.state = State::Discarding(0);
        }
        bytes.get(..length).unwrap_or_default()
    }

    fn refuse(&mut self, context: &Context, judge: &mut Judge, refusal: &Refusal) -> Release {
        self.state = State::Discarding(0);
        Release::Replaced(judge.fail(context, refusal).into_bytes())
    }
}

fn release(chunk: &[u8], kept: &[u8]) -> Release {
    if kept.len() == chunk.len() { Release::Unchanged } else { Release::Replaced(kept.to_vec()) }
}
