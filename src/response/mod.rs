//! What comes back: bodies are cut into messages, and each message is judged before it leaves.

mod answers;
mod backlog;
mod body;
mod checked;
mod detection;
mod events;
mod fields;
pub(crate) mod head;
mod judge;
mod list;
mod offers;
mod outgoing;
mod outline;
mod page;
mod redirect;
mod result;
mod shape;
mod sse;
mod structure;
mod task_state;
mod withheld;

use self::backlog::Backlog;
use self::body::JsonBody;
use self::events::EventStream;
use self::head::Framing;
use self::judge::Judge;
use self::page::ErrorPage;
use crate::authorizer::{CheckResult, GrpcCall};
use crate::gate::Context;
use crate::matching::Matcher;

/// What to send on in place of a chunk of the response.
#[derive(Debug, PartialEq, Eq)]
pub enum Release {
    Unchanged,
    Replaced(Vec<u8>),
    /// End the response, and send no more of it.
    Cut,
}

pub(crate) struct Inspector {
    judge: Judge,
    reader: Reader,
    backlog: Backlog,
}

enum Reader {
    Json(JsonBody),
    Events(EventStream),
    Page(ErrorPage),
    /// A chunk went missing, so nobody knows where the next message starts.
    Lost,
}

impl Inspector {
    fn new(context: &Context, framing: Framing, is_get: bool, matcher: Matcher) -> Self {
        let limits = context.settings().limits;
        let reader = match framing {
            Framing::Json => Reader::Json(JsonBody::new(limits)),
            Framing::Events => Reader::Events(EventStream::new(limits)),
            Framing::Page => Reader::Page(ErrorPage::new(limits)),
        };
        Self { judge: Judge::new(matcher, is_get), reader, backlog: Backlog::new(limits) }
    }

    pub fn feed(&mut self, context: &Context, chunk: &[u8], ended: bool) -> Release {
        let Self { judge, reader, backlog } = self;
        let release = match reader {
            Reader::Json(body) => body.feed(context, judge, backlog, chunk, ended),
            Reader::Events(stream) => stream.feed(context, judge, backlog, chunk, ended),
            Reader::Page(page) => page.feed(context, chunk, ended),
            Reader::Lost => Release::Cut,
        };
        backlog.hold(context, chunk, release)
    }

    pub fn is_waiting(&self) -> bool {
        self.backlog.is_waiting()
    }

    /// The question on which the first held message waits.
    pub fn call(&self, context: &Context) -> Option<GrpcCall> {
        self.backlog.call(context)
    }

    /// Takes the outcome of [`call`](Self::call), and returns what may leave now.
    pub fn resume(&mut self, context: &Context, checked: CheckResult) -> Vec<u8> {
        self.backlog.resume(context, &mut self.judge, checked);
        self.backlog.take()
    }

    pub fn lose_track(&mut self, context: &Context) -> Release {
        if !matches!(std::mem::replace(&mut self.reader, Reader::Lost), Reader::Lost) {
            self.judge
                .fail(context, &withheld::unreadable("the proxy did not hand over all of it"));
        }
        Release::Cut
    }
}
