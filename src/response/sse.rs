//! Server-sent events, read as the HTML standard says, and written so that every client reads
//! them alike.

use super::outline::Outline;
use crate::budget::Lease;
use crate::config::Limits;

/// Longer lines, other than data, are dropped.
const MAX_LINE_BYTES: usize = 8 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The longest start of a data line: a byte order mark, the name, the colon and a space.
const DATA_PREFIX_BYTES: usize = BYTE_ORDER_MARK.len() + "data: ".len();

pub(super) enum Item {
    /// A comment, released at once so that it can keep a connection alive.
    Comment(String),
    /// The event being read can no longer be held.
    Overflow(Overflow),
    Event(Event),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Overflow {
    Limit,
    Budget,
}

#[derive(Debug, Default)]
pub(super) struct Event {
    /// `event`, `id` and `retry`, each at most once.
    fields: Vec<(&'static str, String)>,
    pub data: Data,
}

#[derive(Debug, Default)]
pub(super) enum Data {
    #[default]
    Absent,
    Held(Vec<u8>),
    Lost(Overflow, Outline),
}

pub(super) struct EventReader {
    limit: usize,
    lease: Lease,
    event: Event,
    /// The current line, until it turns out to be data.
    line: Vec<u8>,
    in_data: bool,
    after_cr: bool,
    on_first_line: bool,
}

impl EventReader {
    pub fn new(limits: Limits) -> Self {
        Self {
            limit: limits.result_bytes,
            lease: Lease::new(limits.held_bytes),
            event: Event::default(),
            line: Vec::new(),
            in_data: false,
            after_cr: false,
            on_first_line: true,
        }
    }

    pub fn feed(&mut self, mut chunk: &[u8], take: &mut impl FnMut(Item)) {
        while !chunk.is_empty() {
            if std::mem::take(&mut self.after_cr) {
                chunk = chunk.strip_prefix(b"\n").unwrap_or(chunk);
            }
            let end = memchr::memchr2(b'\r', b'\n', chunk).unwrap_or(chunk.len());
            let (text, rest) = chunk.split_at_checked(end).unwrap_or_default();
            self.extend_line(text, take);
            let Some((terminator, rest)) = rest.split_first() else { return };
            self.after_cr = *terminator == b'\r';
            self.end_line(take);
            chunk = rest;
        }
    }

    fn extend_line(&mut self, mut text: &[u8], take: &mut impl FnMut(Item)) {
        if self.line.len() < DATA_PREFIX_BYTES && !self.in_data {
            let length = text.len().min(DATA_PREFIX_BYTES - self.line.len());
            let (start, rest) = text.split_at_checked(length).unwrap_or_default();
            self.line.extend_from_slice(start);
            text = rest;
            if self.line.len() == DATA_PREFIX_BYTES {
                self.start_data(take);
            }
        }
        if self.in_data {
            self.push_data(text, take);
        } else {
            let room = MAX_LINE_BYTES + 1 - self.line.len();
            self.line.extend_from_slice(text.get(..room).unwrap_or(text));
        }
    }

    /// Moves on to data, if that is what the line holds.
    fn start_data(&mut self, take: &mut impl FnMut(Item)) {
        let line = std::mem::take(&mut self.line);
        match split_field(self.without_mark(&line)) {
            (b"data", value) => {
                self.in_data = true;
                match self.event.data {
                    Data::Absent => self.event.data = Data::Held(Vec::new()),
                    _ => self.push_data(b"\n", take),
                }
                self.push_data(value, take);
            }
            _ => self.line = line,
        }
    }

    fn push_data(&mut self, bytes: &[u8], take: &mut impl FnMut(Item)) {
        if let Data::Held(held) = &mut self.event.data {
            let size = held.len() + bytes.len();
            if size <= self.limit && self.lease.resize(size) {
                return held.extend_from_slice(bytes);
            }
            let overflow = if size > self.limit { Overflow::Limit } else { Overflow::Budget };
            let mut outline = Outline::default();
            outline.feed(held);
            self.event.data = Data::Lost(overflow, outline);
            self.lease.release();
            take(Item::Overflow(overflow));
        }
        if let Data::Lost(_, outline) = &mut self.event.data {
            outline.feed(bytes);
        }
    }

    fn end_line(&mut self, take: &mut impl FnMut(Item)) {
        if !self.in_data && self.line.len() < DATA_PREFIX_BYTES {
            self.start_data(take);
        }
        let whole = std::mem::take(&mut self.line);
        let line = self.without_mark(&whole);
        self.on_first_line = false;
        if std::mem::take(&mut self.in_data) || whole.len() > MAX_LINE_BYTES {
            return;
        }
        if line.is_empty() {
            take(Item::Event(std::mem::take(&mut self.event)));
            return self.lease.release();
        }
        let (name, value) = split_field(line);
        let known = ["event", "id", "retry"].into_iter().find(|known| known.as_bytes() == name);
        if let Some((name, value)) = known.zip(plain_line(value)) {
            self.event.fields.retain(|(earlier, _)| *earlier != name);
            self.event.fields.push((name, value.to_owned()));
        } else if name.is_empty()
            && let Some(comment) = plain_line(line)
        {
            take(Item::Comment(comment.to_owned()));
        }
    }

    fn without_mark<'l>(&self, line: &'l [u8]) -> &'l [u8] {
        if self.on_first_line { line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line) } else { line }
    }
}

fn split_field(line: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = line.splitn(2, |byte| *byte == b':');
    let name = parts.next().unwrap_or_default();
    let value = parts.next().unwrap_or_default();
    (name, value.strip_prefix(b" ").unwrap_or(value))
}

/// Python's `splitlines`, on which some clients read streams, also breaks at these.
const UNICODE_BREAKS: [(&str, &str); 3] =
    [("\u{85}", "\\u0085"), ("\u{2028}", "\\u2028"), ("\u{2029}", "\\u2029")];

/// The text, if no client could see a line break in it.
pub(super) fn plain_line(bytes: &[u8]) -> Option<&str> {
    let may_break = |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}');
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains(may_break))
}

impl Event {
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(known, _)| *known == name).map(|(_, value)| value.as_str())
    }

    /// Writes the event with `data`, which must be valid JSON or a [`plain_line`], as its data.
    pub fn write(&self, data: Option<&[u8]>, out: &mut Vec<u8>) {
        for (name, value) in &self.fields {
            out.extend([name, ": ", value, "\n"].into_iter().flat_map(str::bytes));
        }
        if let Some(data) = data {
            out.reserve(data.len() + 16);
            out.extend_from_slice(if data.is_empty() { b"data:" } else { b"data: " });
            write_data(data, out);
            out.push(b'\n');
        }
        out.push(b'\n');
    }
}

/// In JSON the Unicode breaks can stand only inside strings, where an escape means the same.
fn write_data(mut data: &[u8], out: &mut Vec<u8>) {
    while let Some((plain, rest)) =
        memchr::memchr3(b'\n', 0xc2, 0xe2, data).and_then(|at| data.split_at_checked(at))
    {
        out.extend_from_slice(plain);
        let mut breaks = [("\n", "\ndata: ")].into_iter().chain(UNICODE_BREAKS);
        let replaced = breaks
            .find_map(|(old, new)| Some((new.as_bytes(), rest.strip_prefix(old.as_bytes())?)));
        let (written, rest) = replaced.or(rest.split_at_checked(1)).unwrap_or_default();
        out.extend_from_slice(written);
        data = rest;
    }
    out.extend_from_slice(data);
}
