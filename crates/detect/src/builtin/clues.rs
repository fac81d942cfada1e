//! Finds the parts of a text that could hold a built-in match, far quicker than a search would.
//!
//! Every built-in pattern has a clue in its first word. Its match ends with that word, or else
//! within a block's length of the clue.

use std::ops::Range;
use std::sync::LazyLock;

const BLOCK_BYTES: usize = 64;

/// The capitals are those in `AKIA`, `AIza`, `SG.` and `eyJ`.
const CLUES: &[u8] = b"0123456789_-@GIJ";
static IS_CLUE: LazyLock<[bool; 256]> =
    LazyLock::new(|| std::array::from_fn(|byte| CLUES.contains(&(byte as u8))));

/// No built-in pattern has a character that JSON writes with another kind of escape.
pub(crate) fn escapes_matter(text: &str) -> bool {
    memchr::memmem::find(text.as_bytes(), br"\u").is_some()
}

/// Whole words, in order.
pub(crate) fn stretches(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let table = &*IS_CLUE;
    let is_clue = |byte: &u8| table.get(usize::from(*byte)) == Some(&true);
    let is_space = |place: &usize| bytes.get(*place) == Some(&b' ');
    let mut stretches: Vec<Range<usize>> = Vec::new();
    for (block, start) in bytes.chunks(BLOCK_BYTES).zip((0..).step_by(BLOCK_BYTES)) {
        let covered = stretches.last().map_or(0, |last| last.end);
        let reach = start + 2 * BLOCK_BYTES;
        if reach <= covered || !block.iter().any(is_clue) {
            continue;
        }
        let end = (reach..bytes.len()).find(is_space).unwrap_or(bytes.len());
        match stretches.last_mut() {
            Some(last) if start <= last.end => last.end = end,
            _ => stretches.push((covered..start).rfind(is_space).unwrap_or(covered)..end),
        }
    }
    stretches
}
