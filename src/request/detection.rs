//! Searches what a client sends, as it would be forwarded.

use toolgate_detect::{Action, Direction, Hit, Scan};
use toolgate_json::Node;

use super::envelope::Envelope;
use crate::gate::Context;
use crate::message::{Refusal, handles};

/// With another value, the request would be about something else.
const NAMING_PARAMS: [&str; 4] = ["name", "uri", "ref", "notifications"];

#[derive(Default)]
pub(super) struct Found<'a> {
    pub hits: Vec<Hit>,
    pub masks: Vec<(Node<'a>, String)>,
    masks_a_name: bool,
}

pub(super) fn search<'a>(context: &Context, message: &Envelope<'a>) -> Found<'a> {
    let detectors = &context.settings().detectors;
    if !detectors.may_match(Direction::Arguments, message.root.raw()) {
        return Found::default();
    }
    let mut scan = Scan::new(detectors, Direction::Arguments);
    let mut masks_a_name = false;
    for member in message.root.members().filter(|member| !handles::is_in_envelope(member)) {
        if member.name != "params" {
            scan.member(member);
            continue;
        }
        for param in member.value.members().filter(|param| !handles::is_in_body(param)) {
            let before = scan.masks.len();
            handles::search_around(&mut scan, param);
            masks_a_name |= NAMING_PARAMS.contains(&param.name) && scan.masks.len() > before;
        }
    }
    Found { hits: scan.hits(message.root), masks: scan.masks, masks_a_name }
}

impl Found<'_> {
    /// `is_valid` tells whether a masked text would pass the checks that the original has passed.
    pub fn admit(
        &self,
        root: Node<'_>,
        is_valid: impl FnOnce(&str) -> bool,
    ) -> Result<(), Refusal> {
        let first = |action| self.hits.iter().find(|hit| hit.action == action);
        if let Some(hit) = first(Action::Refuse) {
            return Err(refusal(hit, "which may not be sent"));
        }
        let Some(hit) = first(Action::Mask) else { return Ok(()) };
        if self.masks_a_name || !is_valid(&root.rewrite_owned(&self.masks)) {
            return Err(refusal(
                hit,
                "and the request would not be valid with a mask in its place",
            ));
        }
        Ok(())
    }
}

fn refusal(Hit { detector, field, .. }: &Hit, why: &str) -> Refusal {
    let field = field.strip_prefix("/params/arguments").unwrap_or(field);
    Refusal::sensitive(format!(
        "`{field}` holds data of the kind `{detector}`, {why}. Nothing ran; leave that data out"
    ))
}
