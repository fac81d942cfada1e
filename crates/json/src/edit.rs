//! Removing and replacing values, and writing the rest back as it was.

use crate::{Kind, Member, Node};

impl Member<'_> {
    /// Treats the member as absent, or as present again, for every reader of the document.
    pub fn set_hidden(&self, hidden: bool) {
        self.key.token.hidden.set(hidden);
    }
}

impl Node<'_> {
    /// This value's text without its hidden members, and with each given node's text replaced.
    pub fn rewrite(self, replacements: &[(Node<'_>, &str)]) -> String {
        self.splice(replacements.to_vec())
    }

    /// As [`rewrite`](Self::rewrite), for texts that were made for it.
    pub fn rewrite_owned(self, replacements: &[(Node<'_>, String)]) -> String {
        self.splice(replacements.iter().map(|(node, text)| (*node, text.as_str())).collect())
    }

    fn splice(self, mut replacements: Vec<(Node<'_>, &str)>) -> String {
        let text = self.document.text;
        let slice = |from: usize, to: usize| text.get(from..to).unwrap_or_default();
        replacements.sort_by_key(|(node, _)| node.index);
        let mut replacements = replacements.into_iter().peekable();

        let mut out = String::with_capacity(self.span().len());
        let mut copied = self.span().start;
        let tape = &self.document.tape;
        let tokens = tape.iter().enumerate().take(self.token.link as usize);
        for (index, token) in tokens.skip(self.index as usize) {
            let replacement = replacements.next_if(|(node, _)| node.index as usize == index);
            let span = token.span();
            if span.start < copied {
                continue;
            }
            if let Some((_, replacement)) = replacement {
                out.push_str(slice(copied, span.start));
                out.push_str(replacement);
                copied = span.end;
            } else if token.hidden.get() {
                out.push_str(slice(copied, span.start));
                copied = tape.get(index + 1).map_or(span.end, |value| value.span().end);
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
        }
        out.push_str(slice(copied, self.span().end));
        out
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
