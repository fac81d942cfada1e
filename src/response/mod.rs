//! What comes back: bodies are cut into messages, and each message is judged before it leaves.

mod body;
mod judge;
mod list;
mod outline;
pub(crate) mod redirect;
mod result;
mod sse;
mod stream;

use self::body::JsonBody;
use self::judge::Judge;
use self::stream::EventStream;
use crate::gate::Context;
use crate::matching::Claim;
use crate::matching::Pending;
use crate::{HeaderEdit, Headers};

/// What to send on in place of a chunk of the response.
#[derive(Debug, PartialEq, Eq)]
pub enum Release {
    Unchanged,
    Replaced(Vec<u8>),
    /// End the response: it has been answered for, and shows no sign of ending.
    Cut,
}

/// What a forwarded request leaves for its response.
#[derive(Debug, Default)]
pub(crate) struct Awaited {
    pub is_get: bool,
    pub pending: Option<Pending>,
    pub claims: Vec<Claim>,
}

impl Awaited {
    pub fn release_claims(&mut self, context: &Context) {
        self.claims.drain(..).for_each(|claim| claim.release(context));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Json,
    Events,
}

impl Framing {
    /// `None` for a body that no client reads a result from, such as a proxy's error page.
    pub fn of(headers: &Headers, succeeded: bool, is_get: bool) -> Option<Self> {
        // Clients match these anywhere in the header.
        let mentions = |media_type: &str| {
            let mut windows =
                headers.all("content-type").flat_map(|value| value.windows(media_type.len()));
            windows.any(|window| window.eq_ignore_ascii_case(media_type.as_bytes()))
        };
        if mentions(Self::Events.media_type()) {
            Some(Self::Events)
        } else if mentions(Self::Json.media_type()) {
            Some(Self::Json)
        } else {
            // Some read a GET as events whatever its label.
            succeeded.then_some(if is_get { Self::Events } else { Self::Json })
        }
    }

    /// The client must read the body as we did: one media type, and no other charset.
    pub fn edits(self, headers: &Headers) -> Vec<HeaderEdit> {
        let parameters =
            headers.text("content-type").and_then(|value| value.strip_prefix(self.media_type()));
        let plain = matches!(parameters, Some("" | "; charset=utf-8"));
        let label = (!plain).then_some(HeaderEdit::Set("content-type", self.media_type()));
        let length = headers.has("content-length").then_some(HeaderEdit::Remove("content-length"));
        label.into_iter().chain(length).collect()
    }

    fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Events => "text/event-stream",
        }
    }
}

pub(crate) struct Inspector {
    judge: Judge,
    reader: Reader,
}

enum Reader {
    Json(JsonBody),
    Events(EventStream),
}

impl Inspector {
    pub fn new(context: &Context, framing: Framing, awaited: Awaited) -> Self {
        let limits = context.settings().limits;
        let reader = match framing {
            Framing::Json => Reader::Json(JsonBody::new(limits)),
            Framing::Events => Reader::Events(EventStream::new(limits)),
        };
        Self { judge: Judge::new(awaited), reader }
    }

    pub fn feed(&mut self, context: &Context, chunk: &[u8], ended: bool) -> Release {
        match &mut self.reader {
            Reader::Json(body) => body.feed(context, &mut self.judge, chunk, ended),
            Reader::Events(stream) => stream.feed(context, &mut self.judge, chunk, ended),
        }
    }

    pub fn close(&self, context: &Context) {
        self.judge.close(context);
    }
}
