//! Removing and replacing values, and writing the rest back as it was.

use std::ops::Range;

use crate::{Kind, Member, Node};

/// A part of the text, and what replaces it. `None` removes a member.
type Edit<'a> = (Range<usize>, Option<&'a str>);

impl Member<'_> {
    /// Treats the member as absent, or as present again, for every reader of the document.
    pub fn set_hidden(&self, hidden: bool) {
        self.key.token.hidden.set(hidden);
        self.key.document.may_have_hidden.set(true);
    }
}

impl Node<'_> {
    /// This value's text without its hidden members, and with each given node's text replaced.
    pub fn rewrite(self, replacements: &[(Node<'_>, &str)]) -> String {
        self.splice(replacements.iter().map(|(node, text)| (node.span(), Some(*text))).collect())
    }

    /// As [`rewrite`](Self::rewrite), for texts that were made for it.
    pub fn rewrite_owned(self, replacements: &[(Node<'_>, String)]) -> String {
        self.splice(replacements.iter().map(|(node, text)| (node.span(), Some(&**text))).collect())
    }

    fn splice(self, mut edits: Vec<Edit<'_>>) -> String {
        let text = self.document.text;
        let slice = |from: usize, to: usize| text.get(from..to).unwrap_or_default();
        self.add_removals(&mut edits);
        edits.sort_by_key(|(span, _)| span.start);

        let mut out = String::with_capacity(self.span().len());
        let mut copied = self.span().start;
        for (span, replacement) in edits {
            if span.start < copied || span.end > self.span().end {
                continue;
            }
            out.push_str(slice(copied, span.start));
            copied = span.end;
            if let Some(replacement) = replacement {
                out.push_str(replacement);
                continue;
            }
            // One comma goes with the member: the next, or else the previous.
            match slice(copied, text.len()).trim_ascii_start().strip_prefix(',') {
                Some(after) => copied = text.len() - after.trim_ascii_start().len(),
                None => {
                    if let Some(before) = out.trim_ascii_end().strip_suffix(',') {
                        out.truncate(before.len());
                    }
                }
            }
        }
        out.push_str(slice(copied, self.span().end));
        out
    }

    fn add_removals(self, edits: &mut Vec<Edit<'_>>) {
        if !self.document.may_have_hidden.get() {
            return;
        }
        let tokens = self.document.tape.get(self.index as usize..self.token.link as usize);
        for [key, value] in tokens.unwrap_or_default().array_windows() {
            if key.hidden.get() {
                edits.push((key.span().start..value.span().end, None));
            }
        }
    }

    /// This value without white space; keys, strings and numbers keep their order and spelling.
    pub fn compact(self) -> String {
        let mut out = String::new();
        self.write_compact(&mut out);
        out
    }

    fn write_compact(self, out: &mut String) {
        match self.kind() {
            Kind::Array => write_list(out, ['[', ']'], self.elements(), Node::write_compact),
            Kind::Object => write_list(out, ['{', '}'], self.members(), |member, out| {
                out.push_str(member.key.raw());
                out.push(':');
                member.value.write_compact(out);
            }),
            _ => out.push_str(self.raw()),
        }
    }
}

pub(crate) fn write_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(T, &mut String),
) {
    out.push(open);
    for (place, item) in items.into_iter().enumerate() {
        if place > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(close);
}
