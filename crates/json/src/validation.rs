//! Lets `jsonschema` validate a [`Document`] as it stands, within a budget of work.
//!
//! Every look at a value spends fuel. Once none is left, containers read as empty and strings as
//! absent, so that any validation ends soon; [`Node::metered`] then discards its verdict.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::ControlFlow;

use jsonschema_value::types::JsonType;
use jsonschema_value::{self as json, JsonNumber, NodeIdentity};
use serde_json::{Number, Value};

use crate::document::Token;
use crate::{Document, Elements, Kind, Members, Node};

impl From<Kind> for JsonType {
    #[inline]
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Null => Self::Null,
            Kind::Bool => Self::Boolean,
            Kind::Number => Self::Number,
            Kind::String => Self::String,
            Kind::Array => Self::Array,
            Kind::Object => Self::Object,
        }
    }
}

/// The representation to name in `jsonschema::options_for`.
pub struct InPlace;

impl json::Json for InPlace {
    type Node<'a> = Node<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = String;

    // A lookup is itself a pass over the members, so one pass always beats several lookups.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>(buffer: &mut String, string: &str, f: impl FnOnce(Node<'_>) -> T) -> T {
        buffer.clear();
        buffer.extend(["\"", string, "\""]);
        let end = buffer.len() as u32;
        let hidden = Cell::new(false);
        let document = Document {
            text: buffer,
            root: Token { start: 0, end, link: 1, kind: Kind::String, elaborate: false, hidden },
            tape: Vec::new(),
            decoded_keys: Vec::new(),
            unportable: None,
            fuel: Cell::new(usize::MAX),
            nesting: Cell::new(0),
            may_have_hidden: Cell::new(false),
        };
        f(document.root())
    }
}

impl<'a> json::Node<'a, InPlace> for Node<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Self;

    fn as_object(&self) -> Option<Self> {
        (self.spend(1) && self.kind() == Kind::Object).then_some(*self)
    }

    fn as_array(&self) -> Option<Self> {
        (self.spend(1) && self.kind() == Kind::Array).then_some(*self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        if self.pay_to_read() { Node::as_str(*self) } else { None }
    }

    fn as_number(&self) -> Option<Self> {
        (self.kind() == Kind::Number && self.pay_to_read()).then_some(*self)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.spend(1);
        self.as_bool()
    }

    fn is_null(&self) -> bool {
        self.json_type() == JsonType::Null
    }

    fn json_type(&self) -> JsonType {
        self.spend(1);
        self.kind().into()
    }

    fn equals_value(&self, expected: &Value) -> bool {
        self.equals(expected)
    }

    /// Only errors ask for this. They get no value, so they can neither copy a large one nor
    /// quote a secret; an error costs fuel for the memory that it takes.
    fn to_value(&self) -> Cow<'a, Value> {
        self.spend(16);
        Cow::Owned(Value::Null)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::tagged(std::ptr::from_ref(self.document).addr(), self.index))
    }
}

impl JsonNumber for Node<'_> {
    fn as_u64(&self) -> Option<u64> {
        if Node::is_written_as_integer(*self) { self.raw().parse().ok() } else { None }
    }

    fn as_i64(&self) -> Option<i64> {
        if Node::is_written_as_integer(*self) { self.raw().parse().ok() } else { None }
    }

    fn as_f64(&self) -> Option<f64> {
        self.raw().parse().ok().map(|float: f64| float.clamp(f64::MIN, f64::MAX))
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.raw().into()
    }

    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Owned(Node::as_number(*self).unwrap_or_else(|| 0.into()))
    }

    fn is_integer(&self) -> bool {
        Node::is_written_as_integer(*self) || self.as_f64().is_some_and(|f| f.fract() == 0.0)
    }

    fn is_written_as_integer(&self) -> bool {
        Node::is_written_as_integer(*self)
    }
}

impl<'a> json::Object<'a, InPlace> for Node<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter = Metered<Members<'a>>;

    fn len(&self) -> usize {
        let mut members = Node::members(*self);
        let mut count = 0;
        while let Some((key, _)) = members.next_pair() {
            count += usize::from(!key.token.hidden.get());
        }
        self.spend(count);
        count
    }

    fn get(&self, key: &Box<str>) -> Option<Self> {
        let mut members = Node::members(*self);
        std::iter::from_fn(|| members.next_metered())
            .find_map(|(name, value)| (name == &**key).then_some(value))
    }

    fn members(&self) -> Self::MembersIter {
        Metered(Node::members(*self))
    }

    fn try_for_each_name_node<B>(
        &self,
        _: &mut String,
        f: impl FnMut(Node<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        Node::members(*self).map(|member| member.key).take_while(|key| key.spend(1)).try_for_each(f)
    }
}

impl<'a> json::Array<'a, InPlace> for Node<'a> {
    type Node = Self;
    type ElementsIter = Metered<Elements<'a>>;

    fn len(&self) -> usize {
        json::Array::elements(self).count()
    }

    fn elements(&self) -> Self::ElementsIter {
        Metered(Node::elements(*self))
    }

    fn is_unique(&self) -> bool {
        self.has_unique_elements()
    }
}

/// Ends early when the fuel does.
pub struct Metered<I>(I);

impl<'a> Iterator for Metered<Elements<'a>> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        self.0.next().filter(|element| element.spend(1))
    }
}

impl<'a> Iterator for Metered<Members<'a>> {
    type Item = (&'a str, Node<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next_metered()
    }
}

impl<'a> Members<'a> {
    #[inline(always)]
    fn next_metered(&mut self) -> Option<(&'a str, Node<'a>)> {
        let member = self.next_visible()?;
        member.key.spend(1 + member.name.len() / 32).then_some((member.name, member.value))
    }
}
