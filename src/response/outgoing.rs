//! The last steps of a message that the catalog's checks have passed: the detectors, and the
//! authorizer where the message reveals a label or lists resources or prompts.

use toolgate_catalog::Era;
use toolgate_detect::Hit;
use toolgate_wire::{Inquiry, Remarks, Stage, Subject};

use super::detection::{self, Found};
use super::withheld::not_cleared;
use super::{answers, offers};
use crate::authorizer::{GrpcCall, Notes};
use crate::gate::Context;
use crate::matching::{Called, Expect, OfferList, Pending};
use crate::message::Refusal;
use crate::telemetry::Detection;

/// Why a message was sent.
pub(super) enum Occasion {
    Answer(Box<Pending>),
    /// With the tool whose task it tells of.
    Notification(Option<Called>),
    /// A request of the server's, or an error that answers no known request.
    Other,
}

pub(super) enum Fate {
    Unchanged,
    Replaced(String),
    Omitted,
    Deferred(Box<Deferred>),
    /// Nobody knows whose answer an error would be.
    Withheld(Refusal),
}

/// A message that waits for the authorizer.
pub(super) struct Deferred {
    text: String,
    occasion: Occasion,
    awaited: Awaited,
}

enum Awaited {
    List(OfferList, Vec<String>),
    Labels(Vec<Hit>),
}

pub(super) fn defer_list(
    text: String,
    occasion: Occasion,
    list: OfferList,
    names: Vec<String>,
) -> Fate {
    Fate::Deferred(Box::new(Deferred { text, occasion, awaited: Awaited::List(list, names) }))
}

/// `rewritten` is the message, if the checks have changed the `original`.
pub(super) fn search(
    context: &Context,
    original: &str,
    rewritten: Option<String>,
    occasion: Occasion,
) -> Fate {
    let text = rewritten.as_deref().unwrap_or(original);
    let Some(Found { hits, outcome }) = detection::search(context, text, occasion.tool()) else {
        return rewritten.map_or(Fate::Unchanged, Fate::Replaced);
    };
    let text = match outcome {
        Ok(masked) => masked.or(rewritten),
        Err(refusal) => {
            context.count_hits(&hits);
            return occasion.refuse(context, refusal);
        }
    };
    // An advisory proxy holds nothing back, so its labels go with its next report.
    if hits.iter().any(|hit| hit.label.is_some()) && !context.settings().advisory {
        let text = text.unwrap_or_else(|| original.to_owned());
        return Fate::Deferred(Box::new(Deferred {
            text,
            occasion,
            awaited: Awaited::Labels(hits),
        }));
    }
    occasion.record(context, &hits, false);
    text.map_or(Fate::Unchanged, Fate::Replaced)
}

impl Deferred {
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Those that the caller must gain before it sees the message.
    pub fn labels(&self) -> Vec<String> {
        let Awaited::Labels(hits) = &self.awaited else { return Vec::new() };
        hits.iter().filter_map(|hit| hit.label.clone()).collect()
    }

    /// Lets the message go without a question of its own, if it needs only the labels `gained`.
    pub fn follow(self: Box<Self>, context: &Context, gained: &[String]) -> Fate {
        match &self.awaited {
            Awaited::Labels(hits) if self.labels().iter().all(|it| gained.contains(it)) => {
                self.occasion.record(context, hits, false);
                Fate::Replaced(self.text)
            }
            _ => Fate::Deferred(self),
        }
    }

    /// `None` if there is nobody to ask.
    pub fn call(&self, context: &Context) -> Option<GrpcCall> {
        let (inquiry, detected) = match &self.awaited {
            Awaited::List(list, names) => {
                (Inquiry::List { offer: list.offer(), names: names.clone() }, &[][..])
            }
            Awaited::Labels(hits) => {
                (Inquiry::Label { tool: self.occasion.tool_name().map(Into::into) }, &hits[..])
            }
        };
        let mut check = context.check(Subject::List).ok()?;
        self.occasion.call_id(context).clone_into(&mut check.call_id);
        let client_id = context.client_id.as_deref();
        let notes = Notes { inquiry: Some(&inquiry), detected, client_id, ..Notes::default() };
        Some(context.settings().authorizer.as_ref()?.check(check, &notes))
    }

    pub fn resume(self, context: &Context, permission: Result<Remarks, Refusal>) -> Fate {
        let Self { text, occasion, awaited } = self;
        let hidden = match permission {
            Ok(remarks) => remarks.hidden,
            Err(refusal) => return occasion.refuse(context, not_cleared(refusal)),
        };
        match (awaited, &occasion) {
            (Awaited::List(list, _), Occasion::Answer(pending)) => {
                match offers::without(list, &text, &hidden, &pending.to) {
                    Ok(shown) => search(context, &text, Some(shown), occasion),
                    Err(refusal) => occasion.refuse(context, refusal),
                }
            }
            (Awaited::List(..), _) => Fate::Omitted,
            (Awaited::Labels(hits), _) => {
                occasion.record(context, &hits, true);
                Fate::Replaced(text)
            }
        }
    }
}

impl Occasion {
    fn tool(&self) -> Option<(&Called, Era)> {
        match self {
            Self::Answer(pending) => match &pending.expect {
                Expect::ToolResult(called) => Some((called, pending.era())),
                Expect::TaskState(called) => Some((called.as_ref()?, Era::Bare)),
                _ => None,
            },
            Self::Notification(called) => Some((called.as_ref()?, Era::Bare)),
            Self::Other => None,
        }
    }

    fn tool_name(&self) -> Option<&str> {
        self.tool().map(|(called, _)| called.name.as_str())
    }

    fn call_id<'a>(&'a self, context: &'a Context) -> &'a str {
        if let Self::Answer(pending) = self { &pending.call_id } else { &context.call_id }
    }

    fn record(&self, context: &Context, hits: &[Hit], entered: bool) {
        let (call_id, tool) = (self.call_id(context), self.tool_name());
        context.record_detection(&Detection {
            stage: Stage::Response,
            call_id,
            tool,
            hits,
            entered,
        });
    }

    fn refuse(self, context: &Context, refusal: Refusal) -> Fate {
        match &self {
            Self::Answer(pending) => Fate::Replaced(answers::refuse(context, pending, &refusal)),
            Self::Notification(_) => {
                answers::record_refusal(context, &context.call_id, self.tool_name(), &refusal);
                Fate::Omitted
            }
            Self::Other => Fate::Withheld(refusal),
        }
    }
}
