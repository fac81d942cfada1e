//! A call's arguments, laid out so that an approver sees every one of their characters.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use toolgate_json::{Document, Kind, MAX_DEPTH, Node};

use crate::server::console::text::counted;

/// Deeper lines would leave a phone no room, so they say their level instead.
const MAX_INDENT: usize = 4;
/// Longer values come last, so that a file's content does not push its path out of sight.
const SHORT_BYTES: usize = 60;
const PREVIEWED_ARGUMENTS: usize = 3;

/// Words of the scripts that are written from right to left, with the spaces between them.
static RIGHT_TO_LEFT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let blocks = r"\x{590}-\x{8ff}\x{fb1d}-\x{fdff}\x{fe70}-\x{fefc}\x{1e900}-\x{1e94b}";
    Regex::new(&format!(r"([\p{{L}}&&[{blocks}]]\p{{M}}* ?)*[\p{{L}}&&[{blocks}]]\p{{M}}*")).ok()
});

pub(super) struct Run<'t> {
    pub text: &'t str,
    pub is_right_to_left: bool,
}

/// One member or element.
#[derive(Debug, PartialEq)]
pub(super) struct Line {
    pub depth: usize,
    pub key: Key,
    pub value: Value,
}

#[derive(Debug, PartialEq)]
pub(super) enum Key {
    Name(String),
    /// From 1.
    Place(usize),
}

#[derive(Debug, PartialEq)]
pub(super) enum Value {
    Text(String),
    /// A number, `true`, `false` or `null`, as it was written.
    Literal(String),
    /// How much is in the lines that follow.
    Contents(String),
}

impl Line {
    pub fn indent(&self) -> usize {
        self.depth.min(MAX_INDENT)
    }

    pub fn level_beyond_indent(&self) -> Option<usize> {
        (self.depth > MAX_INDENT).then_some(self.depth + 1)
    }
}

pub(super) fn lines(json: &str) -> Result<Vec<Line>> {
    let document = Document::parse(json, MAX_DEPTH)?;
    let mut lines = Vec::new();
    match document.root().kind() {
        Kind::Object => add_contents(&mut lines, document.root(), 0),
        _ => add(&mut lines, Key::Name(String::new()), document.root(), 0),
    }
    Ok(lines)
}

/// A few short, plain arguments on one line, with `…` if there are others.
pub(super) fn preview(json: &str) -> Option<String> {
    let document = Document::parse(json, MAX_DEPTH).ok()?;
    let members = || document.root().members();
    let is_plain = |text: &str| text.len() <= SHORT_BYTES && text.is_ascii();
    let plain = members().filter(|it| is_plain(it.key.raw()) && is_plain(it.value.raw()));
    let shown =
        plain.take(PREVIEWED_ARGUMENTS).map(|it| format!("{}: {}", it.name, it.value.raw()));
    let mut parts = Vec::from_iter(shown);
    if parts.is_empty() {
        return None;
    }
    if parts.len() < members().count() {
        parts.push("…".into());
    }
    Some(parts.join(", "))
}

/// A browser would reorder the numbers after one Hebrew letter or sign. So the page draws a text
/// strictly from left to right, but for these runs, which have only letters.
pub(super) fn runs(text: &str) -> Vec<Run<'_>> {
    let run =
        |range, is_right_to_left| Run { text: text.get(range).unwrap_or(""), is_right_to_left };
    let (mut runs, mut end) = (Vec::new(), 0);
    for words in RIGHT_TO_LEFT.iter().flat_map(|pattern| pattern.find_iter(text)) {
        runs.extend([run(end..words.start(), false), run(words.range(), true)]);
        end = words.end();
    }
    runs.push(run(end..text.len(), false));
    runs
}

fn add(lines: &mut Vec<Line>, key: Key, node: Node<'_>, depth: usize) {
    let value = match node.kind() {
        Kind::Object => Value::Contents(counted(node.members().count(), "field")),
        Kind::Array => {
            Value::Contents(format!("list of {}", counted(node.elements().count(), "item")))
        }
        _ => node
            .as_str()
            .map_or_else(|| Value::Literal(node.raw().into()), |it| Value::Text(it.into())),
    };
    lines.push(Line { depth, key, value });
    add_contents(lines, node, depth + 1);
}

fn add_contents(lines: &mut Vec<Line>, node: Node<'_>, depth: usize) {
    let mut members = Vec::from_iter(node.members());
    members.sort_by_key(|member| member.value.raw().len() > SHORT_BYTES);
    for member in members {
        add(lines, Key::Name(member.name.into()), member.value, depth);
    }
    for (place, element) in (1..).zip(node.elements()) {
        add(lines, Key::Place(place), element, depth);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_its_spelling_and_differs_from_a_text() {
        let line = |depth, key, value| Line { depth, key, value };
        assert_eq!(
            lines(r#"{"a":[9007199254740993.10,"1"],"b":{}}"#).unwrap(),
            [
                line(0, Key::Name("a".into()), Value::Contents("list of 2 items".into())),
                line(1, Key::Place(1), Value::Literal("9007199254740993.10".into())),
                line(1, Key::Place(2), Value::Text("1".into())),
                line(0, Key::Name("b".into()), Value::Contents("0 fields".into())),
            ]
        );
    }
}
