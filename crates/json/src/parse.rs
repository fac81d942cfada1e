//! RFC 8259, without duplicate keys and with bounded depth.

use std::cell::Cell;
use std::collections::HashSet;

use crate::document::{Document, Kind, Token};
use crate::error::{ParseError, Problem};
use crate::printable;
use crate::string::{Escape, plain_run, read_escape, unescape};

/// The deepest nesting that any caller may allow: readers of a document recurse.
pub const MAX_DEPTH: usize = 128;

/// Objects up to this size are searched for duplicate keys pairwise, and larger ones by hashing.
const PAIRWISE_KEYS: usize = 12;

impl<'t> Document<'t> {
    pub fn parse(text: &'t str, max_depth: usize) -> Result<Self, ParseError> {
        if u32::try_from(text.len()).is_err() {
            return Err(ParseError { problem: Problem::TooLong, offset: 0 });
        }
        if text.starts_with('\u{feff}') {
            return Err(ParseError { problem: Problem::ByteOrderMark, offset: 0 });
        }
        let mut parser = Parser {
            bytes: text.as_bytes(),
            max_depth: max_depth.min(MAX_DEPTH),
            error: None,
            document: Document {
                text,
                root: token(Kind::Null, 0, 0, 0, false),
                tape: Vec::with_capacity((text.len() / 6).min(1 << 15) + 4),
                decoded_keys: Vec::new(),
                unportable: None,
                fuel: Cell::new(usize::MAX),
                nesting: Cell::new(0),
                may_have_hidden: Cell::new(false),
            },
        };
        let end = parser.value(parser.skip_space(0), 0).map(|end| parser.skip_space(end));
        let Parser { error, mut document, .. } = parser;
        match (end, document.tape.first()) {
            (Some(end), Some(root)) if end == text.len() => {
                document.root = root.clone();
                Ok(document)
            }
            _ => Err(error.unwrap_or(ParseError {
                problem: Problem::TrailingData,
                offset: end.unwrap_or_default(),
            })),
        }
    }
}

#[inline]
fn token(kind: Kind, start: usize, end: usize, link: usize, elaborate: bool) -> Token {
    Token {
        start: start as u32,
        end: end as u32,
        link: link as u32,
        kind,
        elaborate,
        hidden: Cell::new(false),
    }
}

/// Each step takes an offset and returns the offset after what it read, or `None` after setting
/// `error`. That keeps the hot path in registers.
struct Parser<'t> {
    bytes: &'t [u8],
    max_depth: usize,
    error: Option<ParseError>,
    document: Document<'t>,
}

impl Parser<'_> {
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Option<usize> {
        match self.byte(at) {
            b'"' => {
                let (end, escaped) = self.string(at, false)?;
                self.push_value(Kind::String, at, end, escaped)
            }
            b'{' => self.object(at, depth + 1),
            b'[' => self.array(at, depth + 1),
            b'-' | b'0'..=b'9' => self.number(at),
            b't' => self.literal(at, "true", Kind::Bool),
            b'f' => self.literal(at, "false", Kind::Bool),
            b'n' => self.literal(at, "null", Kind::Null),
            _ => self.expected("a value", at),
        }
    }

    fn array(&mut self, start: usize, depth: usize) -> Option<usize> {
        let index = self.open(Kind::Array, start, depth)?;
        let mut at = self.skip_space(start + 1);
        if self.byte(at) != b']' {
            loop {
                at = self.value(at, depth)?;
                at = self.skip_space(at);
                match self.byte(at) {
                    b',' => at = self.skip_space(at + 1),
                    b']' => break,
                    _ => return self.expected("`,` or `]`", at),
                }
            }
        }
        self.close(index, at + 1)
    }

    fn object(&mut self, start: usize, depth: usize) -> Option<usize> {
        let index = self.open(Kind::Object, start, depth)?;
        let mut at = self.skip_space(start + 1);
        // One bit a key: while no two keys share a bit, none is a duplicate.
        let mut seen = 0_u64;
        let mut shared = 0_u64;
        if self.byte(at) != b'}' {
            loop {
                let (end, bits) = self.key(at)?;
                shared |= seen & bits;
                seen |= bits;
                at = self.skip_space(end);
                if self.byte(at) != b':' {
                    return self.expected("`:`", at);
                }
                at = self.value(self.skip_space(at + 1), depth)?;
                at = self.skip_space(at);
                match self.byte(at) {
                    b',' => at = self.skip_space(at + 1),
                    b'}' => break,
                    _ => return self.expected("`,` or `}`", at),
                }
            }
        }
        if shared != 0 {
            self.refuse_duplicate_keys(index)?;
        }
        self.close(index, at + 1)
    }

    #[inline(always)]
    fn key(&mut self, start: usize) -> Option<(usize, u64)> {
        if self.byte(start) != b'"' {
            return self.expected("a key in double quotes", start);
        }
        let (end, escaped) = self.string(start, true)?;
        let key = token(Kind::String, start, end, self.document.decoded_keys.len(), escaped);
        let bits = if escaped {
            self.document.decoded_keys.push(unescape(self.document.between_quotes(&key)));
            u64::MAX
        } else {
            let first = self.byte(start + 1);
            let last = self.byte(end - 2);
            1 << (((end - start) % 64 * 11 + usize::from(first) * 5 + usize::from(last)) % 64)
        };
        self.document.tape.push(key);
        Some((end, bits))
    }

    fn refuse_duplicate_keys(&mut self, object: usize) -> Option<()> {
        let document = &self.document;
        let value_after = |key: &usize| document.tape.get(key + 1).map(|value| value.link as usize);
        let keys = std::iter::successors(Some(object + 1), value_after)
            .map_while(|index| document.tape.get(index))
            .map(|token| (document.key(token), token.start));
        let count = keys.clone().count();
        let duplicate = if count <= PAIRWISE_KEYS {
            let repeats = |&(count, (name, _)): &(usize, (&str, u32))| {
                keys.clone().take(count).any(|(earlier, _)| earlier == name)
            };
            keys.clone().enumerate().find(repeats).map(|(_, key)| key)
        } else {
            let mut seen = HashSet::with_capacity(count);
            keys.clone().find(|(name, _)| !seen.insert(*name))
        };
        match duplicate.map(|(name, start)| (printable(name, 64), start)) {
            Some((name, start)) => self.fail(Problem::DuplicateKey(name), start as usize),
            None => Some(()),
        }
    }

    /// Also tells whether the string has escapes.
    #[inline(always)]
    fn string(&mut self, start: usize, is_key: bool) -> Option<(usize, bool)> {
        let at = start + 1 + plain_run(self.rest(start + 1));
        if self.byte(at) == b'"' {
            return Some((at + 1, false));
        }
        Some((self.escaped_string(at, is_key)?, true))
    }

    fn escaped_string(&mut self, mut at: usize, is_key: bool) -> Option<usize> {
        loop {
            match self.bytes.get(at) {
                Some(b'"') => return Some(at + 1),
                Some(b'\\') => {}
                Some(_) => return self.fail(Problem::ControlCharacter, at),
                None => return self.fail(Problem::Truncated, at),
            }
            let Some((escape, length)) = read_escape(self.rest(at)) else {
                return self.fail(Problem::InvalidEscape, at);
            };
            if let Escape::LoneSurrogate(_) = escape {
                // Two such keys could be one key to another parser.
                if is_key {
                    return self.fail(Problem::LoneSurrogate, at);
                }
                self.note_unportable(Problem::LoneSurrogate, at);
            }
            at += length + plain_run(self.rest(at + length));
        }
    }

    #[inline]
    fn number(&mut self, start: usize) -> Option<usize> {
        let mut at = start + usize::from(self.byte(start) == b'-');
        at = if self.byte(at) == b'0' { at + 1 } else { self.digits(at)? };
        let integer_end = at;
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        let mut exponent_digits = 0;
        if matches!(self.byte(at), b'e' | b'E') {
            let exponent = at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
            at = self.digits(exponent)?;
            exponent_digits = at - exponent;
        }
        // A double reaches from 1e-323 to 1e308.
        if exponent_digits > 2 || at - start > 200 {
            self.check_range(start, at);
        }
        self.push_value(Kind::Number, start, at, at != integer_end)
    }

    #[inline]
    fn digits(&mut self, start: usize) -> Option<usize> {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at == start { self.expected("a digit", at) } else { Some(at) }
    }

    #[inline(always)]
    fn literal(&mut self, start: usize, word: &'static str, kind: Kind) -> Option<usize> {
        if !self.rest(start).starts_with(word.as_bytes()) {
            return self.expected("a value", start);
        }
        self.push_value(kind, start, start + word.len(), false)
    }

    #[inline(always)]
    fn push_value(
        &mut self,
        kind: Kind,
        start: usize,
        end: usize,
        elaborate: bool,
    ) -> Option<usize> {
        let tape = &mut self.document.tape;
        tape.push(token(kind, start, end, tape.len() + 1, elaborate));
        Some(end)
    }

    #[inline]
    fn open(&mut self, kind: Kind, start: usize, depth: usize) -> Option<usize> {
        if depth > self.max_depth {
            return self.fail(Problem::TooDeep(self.max_depth), start);
        }
        let index = self.document.tape.len();
        self.push_value(kind, start, start, false).map(|_| index)
    }

    #[inline]
    fn close(&mut self, index: usize, end: usize) -> Option<usize> {
        let link = self.document.tape.len() as u32;
        let token = self.document.tape.get_mut(index)?;
        token.end = end as u32;
        token.link = link;
        Some(end)
    }

    /// Zero past the end: no rule of the grammar accepts that byte.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn rest(&self, at: usize) -> &[u8] {
        self.bytes.get(at..).unwrap_or_default()
    }

    #[inline(always)]
    fn skip_space(&self, mut at: usize) -> usize {
        while self.byte(at) <= b' ' && matches!(self.byte(at), b' ' | b'\n' | b'\r' | b'\t') {
            at += 1;
        }
        at
    }

    #[cold]
    fn check_range(&mut self, start: usize, end: usize) {
        let text = self.document.text.get(start..end).unwrap_or_default();
        let digits = text.split(['e', 'E']).next().unwrap_or_default();
        let is_zero = !digits.contains(|digit| matches!(digit, '1'..='9'));
        if !text.parse().is_ok_and(|float: f64| float.is_finite() && (float != 0.0 || is_zero)) {
            self.note_unportable(Problem::NumberOutOfRange, start);
        }
    }

    #[cold]
    fn note_unportable(&mut self, problem: Problem, offset: usize) {
        self.document.unportable.get_or_insert(ParseError { problem, offset });
    }

    #[cold]
    fn expected<T>(&mut self, what: &'static str, at: usize) -> Option<T> {
        let (before, rest) = self.bytes.split_at_checked(at).unwrap_or_default();
        let problem = match rest {
            [] => Problem::Truncated,
            [b'/', b'/' | b'*', ..] => Problem::Comment,
            [b']' | b'}', ..] if before.trim_ascii_end().ends_with(b",") => Problem::TrailingComma,
            _ => Problem::Expected(what),
        };
        self.fail(problem, at)
    }

    #[cold]
    fn fail<T>(&mut self, problem: Problem, offset: usize) -> Option<T> {
        self.error = Some(ParseError { problem, offset });
        None
    }
}
