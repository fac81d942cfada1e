//! Searches a message from the server, as it would reach the client.

use toolgate_catalog::Era;
use toolgate_detect::{Action, Direction, Hit, Scan};
use toolgate_json::{Document, Kind, MAX_DEPTH, Member, Node};

use super::result;
use crate::gate::Context;
use crate::matching::Called;
use crate::message::{Refusal, handles};

/// MCP leaves what these hold to the server, so any key or value in them may become a mask.
const FREE_FORM: [&str; 4] = ["structuredContent", "_meta", "data", "input"];
/// Clients parse these as URLs.
const URLS: [&str; 5] = ["uri", "uriTemplate", "url", "src", "websiteUrl"];
/// Clients accept only certain texts here.
const FIXED: [&str; 12] = [
    "type",
    "role",
    "audience",
    "resultType",
    "status",
    "level",
    "mode",
    "blob",
    "protocolVersion",
    "createdAt",
    "lastUpdatedAt",
    "lastModified",
];

pub(super) struct Found {
    pub hits: Vec<Hit>,
    /// The masked text, if there is anything to mask.
    pub outcome: Result<Option<String>, Refusal>,
}

/// `from` is the tool whose result the message may carry.
pub(super) fn search(context: &Context, text: &str, from: Option<(&Called, Era)>) -> Option<Found> {
    let detectors = &context.settings().detectors;
    if !detectors.may_match(Direction::Results, text) {
        return None;
    }
    let Ok(document) = Document::parse(text, MAX_DEPTH) else {
        let refusal = super::withheld::unreadable("it could not be searched");
        return Some(Found { hits: Vec::new(), outcome: Err(refusal) });
    };
    let root = document.root();
    let mut walk = Walk { scan: Scan::new(detectors, Direction::Results), can_mask: true };
    walk.object(root, handles::is_in_envelope);
    let hits = walk.scan.hits(root);
    let first = |action| hits.iter().find(|hit| hit.action == action);
    let outcome = match (first(Action::Refuse), first(Action::Mask)) {
        (Some(hit), _) => Err(withheld(hit, "")),
        (None, None) => Ok(None),
        (None, Some(hit)) => {
            let masked = root.rewrite_owned(&walk.scan.masks);
            if walk.can_mask && is_valid(context, &masked, from, &hits) {
                Ok(Some(masked))
            } else {
                Err(withheld(hit, ", and would not be valid with a mask in its place"))
            }
        }
    };
    (!hits.is_empty()).then_some(Found { hits, outcome })
}

/// The field's name is the server's text, so the client is not told it.
fn withheld(Hit { detector, field, .. }: &Hit, more: &str) -> Refusal {
    let message =
        format!("the server's response was withheld: it holds data of the kind `{detector}`{more}");
    Refusal::sensitive(message).with_private_detail(format!("at `{field}`"))
}

fn is_valid(context: &Context, masked: &str, from: Option<(&Called, Era)>, hits: &[Hit]) -> bool {
    // Two keys may have become one.
    let Ok(document) = Document::parse(masked, MAX_DEPTH) else { return false };
    let Some((called, era)) = from else { return true };
    let root = document.root();
    let body = root.get("result").or_else(|| root.get("params"));
    let in_task = || body?.get("result")?.get("structuredContent");
    let structure = body.and_then(|body| body.get("structuredContent")).or_else(in_task);
    let masks: Vec<_> = hits.iter().map(|hit| format!("[{}]", hit.detector)).collect();
    let has_mask = |text: &str| masks.iter().any(|mask| text.contains(mask));
    let Some(structure) = structure.filter(|it| has_mask(it.raw())) else { return true };
    let fits = result::with_definition(context, called, |definition, _| {
        definition.output_for(structure, era).is_none_or(|schema| {
            schema.validates(structure) && !schema.gives_format_to(structure, &has_mask)
        })
    });
    fits.is_ok_and(|fits| fits.unwrap_or(true))
}

/// Goes through the part of a message whose form MCP defines.
struct Walk<'d, 'a> {
    scan: Scan<'d, 'a>,
    can_mask: bool,
}

impl<'a> Walk<'_, 'a> {
    fn object(&mut self, object: Node<'a>, is_handle: fn(&Member<'_>) -> bool) {
        for member in object.members().filter(|it| !is_handle(it) && !is_image_or_audio(object, it))
        {
            self.can_mask &= self.scan.text(member.key, member.name).is_none();
            if FREE_FORM.contains(&member.name) {
                handles::search_around(&mut self.scan, member);
            } else {
                self.value(member.name, member.value);
            }
        }
    }

    fn value(&mut self, name: &str, value: Node<'a>) {
        match value.kind() {
            Kind::Object => self.object(value, handles::is_in_body),
            Kind::Array => value.elements().for_each(|element| self.value(name, element)),
            kind => {
                let Some(masked) = self.scan.scalar(value) else { return };
                self.can_mask &= kind == Kind::String && !FIXED.contains(&name);
                let masked = if URLS.contains(&name) { "urn:toolgate:masked" } else { &masked };
                self.scan.masks.push((value, toolgate_json::quoted(masked)));
            }
        }
    }
}

fn is_image_or_audio(block: Node<'_>, member: &Member<'_>) -> bool {
    let is_media = |label: &str| label.starts_with("image/") || label.starts_with("audio/");
    matches!(member.name, "data" | "blob")
        && member.value.kind() == Kind::String
        && block.get("mimeType").and_then(Node::as_str).is_some_and(|label| is_media(&label))
}
