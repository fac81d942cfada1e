//! The search of one message.

use serde::{Deserialize, Serialize};
use toolgate_json::{Kind, Member, Node, printable};

use crate::detectors::masked;
use crate::{Action, Detectors, Direction};

/// A mask can be longer than its match, so a message with more is refused.
const MAX_MASKS: usize = 100_000;

/// A detector has matched in a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hit {
    pub detector: String,
    pub action: Action,
    /// The JSON Pointer of its first match: escaped, bounded, and without what matched.
    pub field: String,
    /// Present if the action is `label`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

pub struct Scan<'d, 'a> {
    detectors: &'d Detectors,
    direction: Direction,
    /// For each detector.
    first_matches: Vec<Option<Node<'a>>>,
    matches_to_mask: usize,
    /// Values and keys, with the JSON to put in their place.
    pub masks: Vec<(Node<'a>, String)>,
}

impl<'d, 'a> Scan<'d, 'a> {
    pub fn new(detectors: &'d Detectors, direction: Direction) -> Self {
        let first_matches = vec![None; detectors.all.len()];
        Self { detectors, direction, first_matches, matches_to_mask: 0, masks: Vec::new() }
    }

    /// Searches every key, string and whole number in a value, and notes their masks.
    pub fn value(&mut self, node: Node<'a>) {
        match node.kind() {
            Kind::Array => node.elements().for_each(|element| self.value(element)),
            Kind::Object => node.members().for_each(|member| self.member(member)),
            _ => {
                if let Some(text) = text_of(node) {
                    self.mask(node, &text);
                }
            }
        }
    }

    pub fn member(&mut self, member: Member<'a>) {
        self.mask(member.key, member.name);
        self.value(member.value);
    }

    /// Searches a string or a whole number, and returns its masked text if that differs.
    pub fn scalar(&mut self, node: Node<'a>) -> Option<String> {
        self.text(node, &text_of(node)?)
    }

    /// As [`scalar`](Self::scalar), for the text of a key.
    pub fn text(&mut self, node: Node<'a>, text: &str) -> Option<String> {
        if !self.detectors.may_match_text(text) {
            return None;
        }
        let mut to_mask = Vec::new();
        for (detector, first_match) in self.detectors.all.iter().zip(&mut self.first_matches) {
            let is_found = match detector.config.action(self.direction) {
                None => false,
                Some(Action::Mask) if self.matches_to_mask <= MAX_MASKS => {
                    let found = detector.find(text, MAX_MASKS + 1);
                    self.matches_to_mask += found.len();
                    to_mask.extend_from_slice(&found);
                    !found.is_empty()
                }
                Some(_) => first_match.is_none() && !detector.find(text, 1).is_empty(),
            };
            if is_found {
                first_match.get_or_insert(node);
            }
        }
        (!to_mask.is_empty() && self.matches_to_mask <= MAX_MASKS).then(|| masked(text, to_mask))
    }

    /// Names fields from `root`.
    pub fn hits(&self, root: Node<'a>) -> Vec<Hit> {
        let hits =
            self.detectors.configs().zip(&self.first_matches).filter_map(|(config, node)| {
                let node = (*node)?;
                let action = match config.action(self.direction)? {
                    Action::Mask if self.matches_to_mask > MAX_MASKS => Action::Refuse,
                    action => action,
                };
                Some(Hit {
                    detector: config.name().to_owned(),
                    action,
                    field: self.field(root, node),
                    label: config.label.clone().filter(|_| action == Action::Label),
                })
            });
        hits.collect()
    }

    fn field(&self, root: Node<'a>, node: Node<'a>) -> String {
        let mut field = String::new();
        for step in root.pointer_to(node).split('/').skip(1) {
            let key = step.replace("~1", "/").replace("~0", "~");
            let hidden = self.detectors.hide(&key);
            field.extend(["/", if hidden == key { step } else { &hidden }]);
        }
        printable(&field, 200)
    }

    fn mask(&mut self, node: Node<'a>, text: &str) {
        if let Some(masked) = self.text(node, text) {
            self.masks.push((node, toolgate_json::quoted(&masked)));
        }
    }
}

fn text_of(node: Node<'_>) -> Option<std::borrow::Cow<'_, str>> {
    // A server with only doubles writes a whole number with `.0`.
    let raw = node.raw();
    let whole = || raw.strip_suffix(".0").or(node.is_written_as_integer().then_some(raw));
    node.as_str().or_else(|| whole().map(Into::into))
}
