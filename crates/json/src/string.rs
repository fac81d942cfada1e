//! The inside of a JSON string.

use std::ops::Range;

pub(crate) enum Escape {
    Char(char),
    LoneSurrogate(u16),
}

/// How many bytes precede the first quote, backslash or control character.
#[inline(always)]
pub fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the top bit of the first byte below `limit`; bytes after that one may be marked too.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let mut rest = bytes;
    while let Some((chunk, after)) = rest.split_first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        // Flipping bit 1 keeps control characters below 0x20 and moves the quote to 0x20.
        let marks = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
        let marks = marks & (ONES * 0x80);
        if marks != 0 {
            return bytes.len() - rest.len() + marks.trailing_zeros() as usize / 8;
        }
        rest = after;
    }
    let plain = |byte: &&u8| !matches!(byte, b'"' | b'\\' | 0..0x20);
    bytes.len() - rest.len() + rest.iter().take_while(plain).count()
}

/// Reads the escape that `bytes` starts with, and tells its length.
#[inline]
pub(crate) fn read_escape(bytes: &[u8]) -> Option<(Escape, usize)> {
    let short = match bytes.get(1)? {
        b'"' => '"',
        b'\\' => '\\',
        b'/' => '/',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let first = code_unit(bytes)?;
            let second = bytes.get(6..).and_then(code_unit);
            return Some(match char::decode_utf16([first].into_iter().chain(second)).next()? {
                Ok(decoded) => (Escape::Char(decoded), 6 * decoded.len_utf16()),
                Err(_) => (Escape::LoneSurrogate(first), 6),
            });
        }
    };
    Some((Escape::Char(short), 2))
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let mut digits = bytes.strip_prefix(b"\\u")?.get(..4)?.iter();
    digits.try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}

/// Splits a string that the parser accepted into runs of plain text, each with the escape after it.
pub(crate) fn pieces(mut written: &str) -> impl Iterator<Item = (&str, Option<Escape>)> {
    std::iter::from_fn(move || {
        if written.is_empty() {
            return None;
        }
        let (plain, rest) = written.split_at_checked(plain_run(written.as_bytes()))?;
        let (escape, length) = read_escape(rest.as_bytes()).unzip();
        written = length.and_then(|length| rest.get(length..)).unwrap_or_default();
        Some((plain, escape))
    })
}

pub(crate) fn unescape(written: &str) -> String {
    let mut text = String::with_capacity(written.len());
    for (plain, escape) in pieces(written) {
        text.push_str(plain);
        text.extend(escape.map(|escape| match escape {
            Escape::Char(decoded) => decoded,
            Escape::LoneSurrogate(_) => char::REPLACEMENT_CHARACTER,
        }));
    }
    text
}

/// Each valid escape in any text: where it is, and the character that it stands for.
pub fn escapes_in(text: &str) -> impl Iterator<Item = (Range<usize>, char)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + text.get(from..)?.find('\\')?;
            from = start + 1;
            if let Some((Escape::Char(decoded), length)) =
                read_escape(text.get(start..)?.as_bytes())
            {
                from = start + length;
                return Some((start..from, decoded));
            }
        }
    })
}

/// The text as a JSON string.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
