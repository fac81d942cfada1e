//! What a response's headers alone decide.

use toolgate_detect::Direction;
use toolgate_wire::ErrorCode;

use super::withheld::after_call;
use super::{Inspector, redirect};
use crate::gate::Context;
use crate::matching::Matcher;
use crate::message::{HeaderEdit, HeaderRewrite, Headers, Refusal};

#[derive(Default)]
pub(crate) struct Admission {
    pub edits: Vec<HeaderEdit>,
    pub location: Option<HeaderRewrite>,
    /// `None` if the body passes unread.
    pub inspector: Option<Box<Inspector>>,
}

pub(crate) fn admit(
    context: &Context,
    headers: &Headers,
    has_body: bool,
    is_get: bool,
    mut matcher: Matcher,
) -> Result<Admission, Refusal> {
    let status = status(headers);
    let succeeded = succeeded(headers);
    if !succeeded {
        matcher.note_failure(context);
    }
    let mut admission = Admission::default();
    if (300..400).contains(&status) && headers.has("location") {
        admission.location = redirect::check(context, headers.text("location"))?;
    }
    if !has_body {
        return Ok(admission);
    }
    let page = context.settings().detectors.watch(Direction::Results).then_some(Framing::Page);
    let Some(framing) = Framing::of(headers, succeeded, is_get).or(page) else {
        return Ok(admission);
    };
    if headers.is_compressed() {
        let reason = "the server compressed its response, although it was asked not to";
        let refusal = Refusal::new(ErrorCode::ResponseUnreadable, reason);
        if !succeeded {
            return Err(refusal.with_status(status));
        }
        let answers_a_call = matcher.awaited().is_some_and(|it| it.tool_name().is_some());
        return Err(if answers_a_call { after_call(&refusal) } else { refusal });
    }
    admission.edits = framing.edits(headers);
    admission.inspector = Some(Box::new(Inspector::new(context, framing, is_get, matcher)));
    Ok(admission)
}

pub(crate) fn succeeded(headers: &Headers) -> bool {
    (200..300).contains(&status(headers))
}

fn status(headers: &Headers) -> u16 {
    headers.text(":status").and_then(|status| status.parse().ok()).unwrap_or(200)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Json,
    Events,
    /// An error page, which only detectors read.
    Page,
}

impl Framing {
    /// `None` for a body that no client reads a result from, such as a proxy's error page.
    fn of(headers: &Headers, succeeded: bool, is_get: bool) -> Option<Self> {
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
    fn edits(self, headers: &Headers) -> Vec<HeaderEdit> {
        let parameters =
            headers.text("content-type").and_then(|value| value.strip_prefix(self.media_type()));
        let plain = self == Self::Page || matches!(parameters, Some("" | "; charset=utf-8"));
        let label = (!plain).then_some(HeaderEdit::Set("content-type", self.media_type()));
        let length = headers.has("content-length").then_some(HeaderEdit::Remove("content-length"));
        label.into_iter().chain(length).collect()
    }

    fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Events => "text/event-stream",
            Self::Page => "text/plain",
        }
    }
}
