//! How text reaches a page. Agents write much of it, so it stays text and hides nothing.

use std::fmt::{self, Write};
use std::sync::LazyLock;

use askama::filters::{Escaper, Html};
use regex::Regex;

/// Controls, direction marks, every space but the plain one, and whatever else draws nothing.
static INVISIBLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"[\p{Other}\p{Separator}\p{Default_Ignorable_Code_Point}\x{2800}\x{fffc}--[ ]]")
        .ok()
});

/// Every expression in a template goes through this; see `askama.toml`.
#[derive(Clone, Copy)]
pub(crate) struct Spelt;

impl Escaper for Spelt {
    fn write_escaped_str<W: Write>(&self, mut page: W, text: &str) -> fmt::Result {
        for piece in pieces(text) {
            match piece {
                Piece::Visible(text) => Html.write_escaped_str(&mut page, text)?,
                Piece::Invisible(space @ ('\n' | '\t')) => page.write_char(space)?,
                // As the evidence writes it.
                Piece::Invisible(other) => write!(page, "{}", other.escape_unicode())?,
            }
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Piece<'t> {
    Visible(&'t str),
    Invisible(char),
}

pub(super) fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    text.split_inclusive(is_invisible).flat_map(|run| {
        let visible = run.strip_suffix(is_invisible).unwrap_or(run);
        let last = run.chars().next_back().filter(|last| is_invisible(*last));
        let visible = (!visible.is_empty()).then_some(Piece::Visible(visible));
        visible.into_iter().chain(last.map(Piece::Invisible))
    })
}

fn is_invisible(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_control();
    }
    INVISIBLE.as_ref().is_none_or(|class| class.is_match(character.encode_utf8(&mut [0; 4])))
}

/// An id such as `https://login.example#ada`, in the parts that a person reads.
pub(super) struct Name<'t> {
    pub own: &'t str,
    pub issuer: &'t str,
}

pub(super) fn name(id: &str) -> Name<'_> {
    match id.split_once('#').filter(|(_, own)| !own.is_empty()) {
        Some((issuer, own)) => {
            Name { own, issuer: issuer.strip_prefix("https://").unwrap_or(issuer) }
        }
        None => Name { own: id, issuer: "" },
    }
}

/// The service's messages are clauses.
pub(super) fn sentence(clause: &str) -> String {
    let mut characters = clause.trim_end_matches('.').chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain(['.']).collect()
}

/// `12,345`
pub(super) fn number(count: impl fmt::Display) -> String {
    let text = count.to_string();
    let digits = text.find('.').unwrap_or(text.len());
    let mut grouped = String::new();
    for (place, character) in text.char_indices() {
        if (1..digits).contains(&place) && (digits - place).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(character);
    }
    grouped
}

/// `1 call`, `2 calls`
pub(super) fn counted(count: impl fmt::Display, noun: &str) -> String {
    let count = number(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// What a person typed into an optional field.
pub(super) fn given(field: &str) -> Option<String> {
    Some(field.trim().replace("\r\n", "\n")).filter(|text| !text.is_empty())
}

pub(super) fn contains(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.trim().to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(text: &str) -> String {
        let mut page = String::new();
        Spelt.write_escaped_str(&mut page, text).unwrap();
        page
    }

    #[test]
    fn what_draws_nothing_is_spelt_out_and_every_script_stays_readable() {
        for hidden in "\u{0}\r\u{a0}\u{ad}\u{200b}\u{202e}\u{2066}\u{3164}\u{fe0f}\u{e0041}".chars()
        {
            assert_eq!(spelt(&format!("a{hidden}b")), format!("a\\u{{{:x}}}b", u32::from(hidden)));
        }
        assert_eq!(spelt("Zoë हिन्दी שלום 😀\n"), "Zoë हिन्दी שלום 😀\n");
        assert_eq!(spelt("<a b='\"&'>"), "&#60;a b=&#39;&#34;&#38;&#39;&#62;");
    }

    #[test]
    fn digits_are_grouped() {
        let grouped = ["0", "999", "1000", "1234567.8901"].map(number);
        assert_eq!(grouped, ["0", "999", "1,000", "1,234,567.8901"]);
    }
}
