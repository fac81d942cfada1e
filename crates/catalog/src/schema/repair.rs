//! Mends the slips of careless clients in a call's arguments.
//!
//! A value is changed only if no [`Reading`] of the schema admits it, and it can be changed in
//! only one way. So a valid call is never touched, and no choice between meanings is ever made.

use std::borrow::Cow;

use jsonschema_value::types::JsonType;
use toolgate_json::{Document, Kind, MAX_DEPTH, Member, Node, printable};

use super::readings::{Reading, is_suspect};
use super::shape::{ROOT, Shapes, loose};
use super::undeclared::Sweep;
use super::{FIELDS_NAMED, Role, fuel_for};

/// What a string held is mended by the next pass, and the last must find nothing. So strings may
/// lie within strings three deep.
const MAX_PASSES: usize = 4;

/// What may be mended.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Repairs<'a> {
    /// Remove null from an optional member that does not admit it.
    pub nulls: bool,
    /// Read a string as the JSON number, boolean, array or object that the schema wants.
    pub strings: bool,
    /// Undeclared top-level members to remove.
    pub ignore: &'a [String],
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mended {
    /// The arguments. They are never longer than they were, and the rest keeps its text.
    pub text: String,
    /// JSON Pointers to the first few mended fields, safe to print.
    pub fields: Vec<String>,
    pub count: usize,
}

/// Going on until nothing changes is what makes repair idempotent.
pub(super) fn mend(shapes: &Shapes, arguments: &str, repairs: Repairs<'_>) -> Option<Mended> {
    let mut mended = Mended::default();
    // The passes share the fuel of one check, so that nested strings cannot multiply the work.
    let mut fuel = None;
    for _ in 0..MAX_PASSES {
        let text = if mended.count == 0 { arguments } else { &mended.text };
        let Ok(document) = Document::parse(text, MAX_DEPTH) else {
            // What has become too deep is for the next reader to refuse.
            return (mended.count > 0).then_some(mended);
        };
        let root = document.root();
        let mut pass = Pass::new(shapes, repairs);
        let left = root.metered(fuel.unwrap_or_else(|| fuel_for(root)), || {
            pass.remove_ignored(root);
            pass.visit(root, &[Reading::of_root()], true);
            root.fuel_left()
        })?;
        fuel = Some(left);
        if pass.count == 0 {
            return (mended.count > 0).then_some(mended);
        }
        let named = pass.first_fields.iter().take(FIELDS_NAMED - mended.fields.len());
        mended.fields.extend(named.map(|field| printable(&root.pointer_to(*field), 200)));
        mended.count += pass.count;
        mended.text = pass.write(root);
    }
    None
}

/// One walk over the arguments. What it removes is hidden in the document.
struct Pass<'s, 'v> {
    shapes: &'s Shapes,
    repairs: Repairs<'s>,
    /// Strings, each with the JSON text that it holds.
    opened: Vec<(Node<'v>, Cow<'v, str>)>,
    first_fields: Vec<Node<'v>>,
    count: usize,
}

impl<'s, 'v> Pass<'s, 'v> {
    fn new(shapes: &'s Shapes, repairs: Repairs<'s>) -> Self {
        Self { shapes, repairs, opened: Vec::new(), first_fields: Vec::new(), count: 0 }
    }

    fn remove_ignored(&mut self, root: Node<'v>) {
        let ignore = self.repairs.ignore;
        let is_listed = |member: &Member<'_>| ignore.iter().any(|name| name == member.name);
        if !root.members().any(|member| is_listed(&member)) {
            return;
        }
        let mut sweep = Sweep::new(self.shapes, Role::Arguments);
        sweep.hide_undeclared(root);
        let undeclared: Vec<_> = root.hidden_members().filter(is_listed).collect();
        sweep.restore();
        let mut spelling = String::new();
        for member in undeclared {
            // It may have been meant for another branch, or be a declared member misspelt.
            loose(member.name, &mut spelling);
            if self.shapes.declared_like(ROOT, &spelling, root).is_none() {
                self.remove(member);
            }
        }
    }

    fn visit(&mut self, value: Node<'v>, readings: &[Reading], is_root: bool) {
        if readings.is_empty() || readings.iter().any(Reading::admits_anything) {
            return;
        }
        match value.kind() {
            Kind::Object => {
                self.visit_members(value, &self.shapes.readings_of(value, readings), is_root);
            }
            Kind::Array => self.visit_elements(value, &self.shapes.readings_of(value, readings)),
            Kind::String if self.repairs.strings => self.open(value, readings),
            _ => {}
        }
    }

    fn visit_members(&mut self, object: Node<'v>, readings: &[Reading], is_root: bool) {
        let shapes = self.shapes;
        for member in object.members().take_while(|member| member.key.spend(1)) {
            if !member.value.is_container() && !is_suspect(member.value) {
                continue;
            }
            let inner =
                readings.iter().filter_map(|outer| outer.of_member(shapes, member, is_root));
            let inner: Vec<_> = inner.collect();
            if !member.value.is_null() {
                self.visit(member.value, &inner, false);
            } else if self.repairs.nulls
                && !inner.is_empty()
                && !shapes.admitted_types(&inner, object).contains(JsonType::Null)
                && !readings.iter().all(|reading| reading.requires(shapes, member))
            {
                self.remove(member);
            }
        }
    }

    fn visit_elements(&mut self, array: Node<'v>, readings: &[Reading]) {
        let shapes = self.shapes;
        for (place, element) in array.elements().take_while(|e| e.spend(1)).enumerate() {
            if element.is_container() || is_suspect(element) {
                let inner = readings.iter().map(|outer| outer.of_element(shapes, place, element));
                self.visit(element, &inner.collect::<Vec<_>>(), false);
            }
        }
    }

    fn open(&mut self, string: Node<'v>, readings: &[Reading]) {
        let admitted = self.shapes.admitted_types(readings, string);
        if admitted.contains(JsonType::String) || !string.spend(8 + string.span().len() / 4) {
            return;
        }
        let Some(text) = string.as_str() else { return };
        let Some(kind) = kind_held(&text) else { return };
        if admitted.contains(kind.into()) {
            self.opened.push((string, text));
            self.note(string);
        }
    }

    fn remove(&mut self, member: Member<'v>) {
        member.set_hidden(true);
        self.note(member.key);
    }

    fn note(&mut self, field: Node<'v>) {
        self.count += 1;
        if self.first_fields.len() < FIELDS_NAMED {
            self.first_fields.push(field);
        }
    }

    fn write(self, root: Node<'v>) -> String {
        let opened: Vec<_> = self.opened.iter().map(|(string, text)| (*string, &**text)).collect();
        root.rewrite(&opened)
    }
}

/// Only for text that is one whole value and nothing else, so that in its string's place it cannot
/// reach into the rest of the message.
fn kind_held(text: &str) -> Option<Kind> {
    let document = Document::parse(text, MAX_DEPTH).ok()?;
    let value = document.root();
    let is_wanted = !matches!(value.kind(), Kind::Null | Kind::String);
    (is_wanted && value.raw() == text).then_some(value.kind())
}
