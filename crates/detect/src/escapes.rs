//! Text that holds JSON, as a result's text block does, has escapes of its own.

use std::ops::Range;

use toolgate_json::escapes_in;

/// How often a string is decoded again, after the escapes of its own message.
pub(crate) const INNER_LEVELS: usize = 2;

/// `None` if there is nothing to decode.
pub(crate) fn decoded(text: &str) -> Option<String> {
    let mut escapes = escapes_in(text).peekable();
    escapes.peek()?;
    let mut decoded = String::with_capacity(text.len());
    let mut copied = 0;
    for (place, character) in escapes {
        decoded.push_str(text.get(copied..place.start)?);
        decoded.push(character);
        copied = place.end;
    }
    Some(decoded + text.get(copied..)?)
}

/// Turns places in the [`decoded`] text into places in `text`.
pub(crate) fn restore_places<'p>(text: &str, places: impl Iterator<Item = &'p mut Range<usize>>) {
    let mut offsets: Vec<_> = places.flat_map(|Range { start, end }| [start, end]).collect();
    offsets.sort_unstable();
    let mut escapes = escapes_in(text).peekable();
    let mut shift = 0;
    for offset in offsets {
        while let Some((place, character)) = escapes.next_if(|(it, _)| it.start < *offset + shift) {
            shift += place.len() - character.len_utf8();
        }
        *offset += shift;
    }
}
