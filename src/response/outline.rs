//! Follows a JSON text without holding or validating it, to find where it ends and whose answer
//! it claims to be. Nothing is let through on its word.

use toolgate_json::plain_run;

/// Enough for the alias of the longest id.
const MAX_KEPT_BYTES: usize = 1536;

#[derive(Debug, Default)]
pub(super) struct Outline {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    /// The top-level member being read, without what is nested in it.
    member: Vec<u8>,
    id: Option<Vec<u8>>,
    has_method: bool,
}

impl Outline {
    /// Once the outermost array or object closes, tells how many of these bytes belong to it.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut rest = bytes;
        loop {
            if self.depth > 1 && !self.in_string {
                rest = skip_to_bracket(rest);
            }
            let (&byte, after) = rest.split_first()?;
            if self.in_string {
                rest = self.skip_string(rest);
                continue;
            }
            rest = after;
            match byte {
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth > 1 => self.depth -= 1,
                b'}' | b']' => {
                    self.end_member();
                    return Some(bytes.len() - rest.len());
                }
                b',' if self.depth == 1 => self.end_member(),
                b' ' | b'\t' | b'\r' | b'\n' => {}
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(&[byte]);
                }
            }
        }
    }

    /// The `id`, as written, of a text that looks like a response.
    pub fn answered_id(&self) -> Option<&str> {
        if self.has_method {
            return None;
        }
        std::str::from_utf8(self.id.as_deref()?).ok()
    }

    fn skip_string<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        let length = if std::mem::take(&mut self.after_backslash) {
            1
        } else if let Some(at) = memchr::memchr2(b'"', b'\\', bytes) {
            self.after_backslash = bytes.get(at) == Some(&b'\\');
            self.in_string = self.after_backslash;
            at + 1
        } else {
            bytes.len()
        };
        let (skipped, rest) = bytes.split_at_checked(length).unwrap_or_default();
        self.keep(skipped);
        rest
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.depth == 1 {
            let room = MAX_KEPT_BYTES - self.member.len();
            self.member.extend_from_slice(bytes.get(..room).unwrap_or(bytes));
        }
    }

    fn end_member(&mut self) {
        self.has_method |= self.member.starts_with(br#""method":"#);
        if let Some(id) = self.member.strip_prefix(br#""id":"#) {
            self.id = Some(id.to_vec());
        }
        self.member.clear();
    }
}

/// Stops, too, at a string that has an escape or that does not end in these bytes.
fn skip_to_bracket(mut bytes: &[u8]) -> &[u8] {
    loop {
        bytes = match bytes {
            [] | [b'{' | b'[' | b'}' | b']', ..] => return bytes,
            [b'"', inside @ ..] => match inside.get(plain_run(inside)..) {
                Some([b'"', after @ ..]) => after,
                _ => return bytes,
            },
            [_, after @ ..] => after,
        };
    }
}
