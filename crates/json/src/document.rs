//! The index of a parsed text, and cheap handles into it.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use serde_json::{Number, Value};

use crate::ParseError;
use crate::string::unescape;

#[derive(Debug)]
pub struct Document<'t> {
    pub(crate) text: &'t str,
    pub(crate) root: Token,
    /// Every value and key, in the order written.
    pub(crate) tape: Vec<Token>,
    /// Keys that were written with escapes, decoded once.
    pub(crate) decoded_keys: Vec<String>,
    pub(crate) unportable: Option<ParseError>,
    pub(crate) fuel: Cell<usize>,
    pub(crate) nesting: Cell<usize>,
    pub(crate) may_have_hidden: Cell<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub start: u32,
    pub end: u32,
    /// For a value, the index after its last descendant. For an escaped key, its place in
    /// `decoded_keys`.
    pub link: u32,
    pub kind: Kind,
    /// A string with escapes, or a number with a fraction or exponent.
    pub elaborate: bool,
    /// Set on the key of a member that is treated as absent.
    pub hidden: Cell<bool>,
}

impl Token {
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl<'t> Document<'t> {
    pub fn root(&self) -> Node<'_> {
        Node { document: self, token: &self.root, index: 0 }
    }

    /// The first value that is valid JSON but that parsers read differently: half a surrogate
    /// pair, or a number outside a double's range.
    pub fn unportable(&self) -> Option<&ParseError> {
        self.unportable.as_ref()
    }

    #[inline]
    pub(crate) fn between_quotes(&self, token: &Token) -> &'t str {
        let span = token.span();
        self.text.get(span.start + 1..span.end - 1).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn key(&self, token: &Token) -> &str {
        if token.elaborate {
            self.decoded_keys.get(token.link as usize).map_or("", String::as_str)
        } else {
            self.between_quotes(token)
        }
    }

    #[inline]
    fn node(&self, index: u32) -> Option<Node<'_>> {
        Some(Node { document: self, token: self.tape.get(index as usize)?, index })
    }
}

/// One value of a [`Document`].
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    pub(crate) document: &'a Document<'a>,
    pub(crate) token: &'a Token,
    pub(crate) index: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub name: &'a str,
    pub key: Node<'a>,
    pub value: Node<'a>,
}

impl<'a> Node<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        self.token.kind
    }

    #[inline]
    pub fn is_container(self) -> bool {
        matches!(self.kind(), Kind::Array | Kind::Object)
    }

    pub fn is_null(self) -> bool {
        self.kind() == Kind::Null
    }

    /// The value exactly as written.
    pub fn raw(self) -> &'a str {
        self.document.text.get(self.span()).unwrap_or_default()
    }

    /// Whether [`raw`](Self::raw) is this text. In Wasm, `==` would compare byte by byte.
    pub fn is_written_as(self, text: &str) -> bool {
        let (own_words, own_rest) = self.raw().as_bytes().as_chunks::<8>();
        let (words, rest) = text.as_bytes().as_chunks::<8>();
        own_words.len() == words.len()
            && own_rest == rest
            && own_words
                .iter()
                .zip(words)
                .all(|(a, b)| u64::from_le_bytes(*a) == u64::from_le_bytes(*b))
    }

    /// Where the value stands in the text, in bytes.
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.token.span()
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.raw() == "true")
    }

    /// Half a surrogate pair reads as U+FFFD.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        (self.kind() == Kind::String).then(|| {
            let written = self.document.between_quotes(self.token);
            if self.token.elaborate { unescape(written).into() } else { written.into() }
        })
    }

    /// Whether this is a number with neither a fraction nor an exponent.
    #[inline]
    pub fn is_written_as_integer(self) -> bool {
        self.kind() == Kind::Number && !self.token.elaborate
    }

    /// The nearest number that `serde_json` can hold.
    pub fn as_number(self) -> Option<Number> {
        if self.kind() != Kind::Number {
            return None;
        }
        if let Some(integer) = self.as_short_integer() {
            return Some(integer.into());
        }
        let text = self.raw();
        let signed = || text.parse::<i64>().ok().map(Number::from);
        let unsigned = || text.parse::<u64>().ok().map(Number::from);
        let integer = self.is_written_as_integer().then(|| signed().or_else(unsigned)).flatten();
        integer.or_else(|| Number::from_f64(text.parse::<f64>().ok()?.clamp(f64::MIN, f64::MAX)))
    }

    /// Most numbers: those of so few digits that they cannot overflow, and with no sign.
    #[inline]
    pub(crate) fn as_short_integer(self) -> Option<u64> {
        let digits = self.document.text.as_bytes().get(self.span())?;
        let is_short = self.is_written_as_integer() && digits.len() < 20;
        (is_short && !digits.starts_with(b"-"))
            .then(|| digits.iter().fold(0, |sum, digit| 10 * sum + u64::from(digit - b'0')))
    }

    /// An object's members; nothing for other values.
    pub fn members(self) -> Members<'a> {
        Members(self.children(Kind::Object))
    }

    /// The members that [`members`](Self::members) leaves out.
    pub fn hidden_members(self) -> impl Iterator<Item = Member<'a>> {
        let mut members = self.members();
        std::iter::from_fn(move || members.next_even_if_hidden())
            .filter(|member| member.key.token.hidden.get())
    }

    /// An array's elements; nothing for other values.
    pub fn elements(self) -> Elements<'a> {
        self.children(Kind::Array)
    }

    #[inline]
    fn children(self, of: Kind) -> Elements<'a> {
        let end = if self.kind() == of { self.token.link } else { 0 };
        Elements { document: self.document, next: self.index + 1, end }
    }

    pub fn member(self, name: &str) -> Option<Member<'a>> {
        let mut members = self.members();
        std::iter::from_fn(|| members.next_visible()).find(|member| member.name == name)
    }

    pub fn get(self, name: &str) -> Option<Node<'a>> {
        self.member(name).map(|member| member.value)
    }

    /// The JSON Pointer from this value to a value or key inside it.
    pub fn pointer_to(self, target: Node<'_>) -> String {
        let mut pointer = String::new();
        let mut at = self;
        let reaches = |node: Node<'_>| target.index < node.token.link;
        while at.index < target.index {
            let mut members = at.members();
            let member = std::iter::from_fn(|| members.next_even_if_hidden())
                .find(|member| reaches(member.value))
                .map(|member| (member.name.replace('~', "~0").replace('/', "~1"), member.value));
            let element = || {
                let (place, element) = at.elements().enumerate().find(|(_, e)| reaches(*e))?;
                Some((place.to_string(), element))
            };
            let Some((step, child)) = member.or_else(element) else { break };
            pointer.push('/');
            pointer.push_str(&step);
            at = child;
        }
        pointer
    }

    pub fn to_value(self) -> Value {
        match self.kind() {
            Kind::Null => Value::Null,
            Kind::Bool => self.as_bool().into(),
            Kind::Number => self.as_number().into(),
            Kind::String => self.as_str().into(),
            Kind::Array => self.elements().map(Node::to_value).collect(),
            Kind::Object => self.members().map(|m| (m.name, m.value.to_value())).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Elements<'a> {
    document: &'a Document<'a>,
    next: u32,
    end: u32,
}

impl<'a> Iterator for Elements<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        if self.next >= self.end {
            return None;
        }
        let node = self.document.node(self.next)?;
        self.next = node.token.link;
        Some(node)
    }
}

#[derive(Clone, Debug)]
pub struct Members<'a>(Elements<'a>);

impl<'a> Members<'a> {
    #[inline]
    pub(crate) fn next_pair(&mut self) -> Option<(Node<'a>, Node<'a>)> {
        let key_index = self.0.next;
        self.0.next += 1;
        let value = self.0.next()?;
        Some((self.0.document.node(key_index)?, value))
    }

    #[inline(always)]
    pub(crate) fn next_visible(&mut self) -> Option<Member<'a>> {
        loop {
            let member = self.next_even_if_hidden()?;
            if !member.key.token.hidden.get() {
                return Some(member);
            }
        }
    }

    #[inline(always)]
    fn next_even_if_hidden(&mut self) -> Option<Member<'a>> {
        let (key, value) = self.next_pair()?;
        Some(Member { name: self.0.document.key(key.token), key, value })
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline]
    fn next(&mut self) -> Option<Member<'a>> {
        self.next_visible()
    }
}
