//! What a schema says about members and elements, as a graph that references have left.

use std::collections::{BTreeMap, HashSet};

use jsonschema::{JsonTypeSet, Validator};
use serde_json::Value;
use toolgate_json::{InPlace, Node, fold_case};

use super::pattern::Pattern;

pub(super) type ShapeId = usize;

pub(super) const ROOT: ShapeId = 0;

/// Up to this many names, a scan is quicker than a search.
const SCANNED_NAMES: usize = 16;

#[derive(Debug)]
pub(super) struct Shapes {
    pub all: Vec<Shape>,
    /// For a wrapper: the member that holds what is otherwise the root, and counts as one.
    pub wrapped_root: Option<&'static str>,
}

#[derive(Debug, Default)]
pub(super) struct Shape {
    pub members: Option<Box<MemberRules>>,
    pub elements: Option<Box<ElementRules>>,
    pub in_place: Option<Box<InPlaceRules>>,
    /// For a shape that applies only where it matches. `None` there means that it matches no
    /// array or object.
    pub matcher: Option<Validator<InPlace>>,
    pub has_format: bool,
    pub says_object: bool,
    pub refuses_objects: bool,
    pub refuses_arrays: bool,
    /// What `type`, `const` and `enum` leave; `None` for anything. `Number` stands for integers
    /// too, and `String` only for [strings that may hold JSON](may_hold_json).
    pub types: Option<JsonTypeSet>,
}

#[derive(Debug, Default)]
pub(super) struct MemberRules {
    /// The names in `properties`, with their shapes, and in `required`; in [`by_length`] order.
    pub named: Vec<(String, Option<ShapeId>)>,
    /// Those names, by their [`loose`] spelling.
    pub spellings: BTreeMap<String, Vec<String>>,
    pub required: Vec<String>,
    /// The properties that have a `const` or an `enum`, with the values allowed.
    pub tags: Vec<(String, Vec<Value>)>,
    pub patterns: Vec<(Pattern, ShapeId)>,
    pub additional: Option<ShapeId>,
    pub unevaluated: Option<ShapeId>,
    /// `propertyNames`, which declares nothing.
    pub names: Option<ShapeId>,
    /// Lists a member or forbids some, so that the object is no free-form map.
    pub closes: bool,
    pub has_properties: bool,
}

#[derive(Debug, Default)]
pub(super) struct ElementRules {
    pub prefix: Vec<ShapeId>,
    pub rest: Option<ShapeId>,
    pub contains: Option<ShapeId>,
    pub unevaluated: Option<ShapeId>,
}

/// Schemas that apply to the same value as the one that holds them.
#[derive(Debug, Default)]
pub(super) struct InPlaceRules {
    /// `allOf` and references.
    pub always: Vec<ShapeId>,
    /// `anyOf` and `oneOf`.
    pub unions: Vec<Vec<ShapeId>>,
    /// The one branch besides null, in a union that spells out `nullable: true`.
    pub beside_null: Option<ShapeId>,
    pub condition: Option<ShapeId>,
    pub then: Option<ShapeId>,
    pub otherwise: Option<ShapeId>,
    pub dependent: Vec<(String, ShapeId)>,
    /// `not`, which declares nothing.
    pub negated: Option<ShapeId>,
}

/// False for text that is plainly no JSON number, boolean, array or object.
pub(super) fn may_hold_json(text: &str) -> bool {
    matches!(text, "true" | "false")
        || text.starts_with(|first: char| first.is_ascii_digit() || "-[{".contains(first))
}

/// Most comparisons in this order are settled without reading the names.
pub(super) fn by_length(name: &str) -> (usize, &str) {
    (name.len(), name)
}

/// Writes a name without case, `_` and `-`.
pub(super) fn loose(name: &str, out: &mut String) {
    out.clear();
    let kept = |character: &char| !matches!(character, '_' | '-');
    if name.is_ascii() {
        out.extend(name.bytes().map(|byte| char::from(byte.to_ascii_lowercase())).filter(kept));
    } else {
        out.extend(fold_case(name).filter(kept));
    }
}

impl MemberRules {
    /// `Some(None)` for a name that is only required.
    pub fn find(&self, name: &str) -> Option<Option<ShapeId>> {
        let mut candidates = self.named.as_slice();
        if candidates.len() > SCANNED_NAMES {
            let place = candidates.partition_point(|(other, _)| by_length(other) < by_length(name));
            candidates = candidates.get(place..=place)?;
        }
        for (candidate, shape) in candidates {
            if candidate.len() == name.len() && candidate == name {
                return Some(*shape);
            }
        }
        None
    }
}

impl InPlaceRules {
    /// Those that may come to declare members.
    pub fn declaring(&self) -> impl Iterator<Item = ShapeId> {
        let listed = self.always.iter().chain(self.unions.iter().flatten()).copied();
        let conditional = [self.condition, self.then, self.otherwise].into_iter().flatten();
        listed.chain(conditional).chain(self.dependent.iter().map(|(_, shape)| *shape))
    }
}

impl Shape {
    pub fn same_value_shapes(&self) -> impl Iterator<Item = ShapeId> {
        self.in_place.iter().flat_map(|rules| rules.declaring().chain(rules.negated))
    }

    /// The shapes of members and elements, each with its name or `*`.
    pub fn child_shapes(&self) -> impl Iterator<Item = (&str, ShapeId)> {
        let members = self.members.iter().flat_map(|rules| {
            let named = rules.named.iter().filter_map(|(name, id)| Some((name.as_str(), (*id)?)));
            let rest = [rules.additional, rules.unevaluated, rules.names].into_iter().flatten();
            named.chain(rules.patterns.iter().map(|(_, id)| *id).chain(rest).map(|id| ("*", id)))
        });
        let elements = self.elements.iter().flat_map(|rules| {
            let rest = [rules.rest, rules.contains, rules.unevaluated].into_iter().flatten();
            rules.prefix.iter().copied().chain(rest).map(|id| ("*", id))
        });
        members.chain(elements)
    }

    /// The shapes that need a [`matcher`](Self::matcher).
    pub fn tested_shapes(&self) -> impl Iterator<Item = ShapeId> {
        let in_place = self.in_place.iter();
        let in_place = in_place.flat_map(|r| r.unions.iter().flatten().copied().chain(r.condition));
        in_place.chain(self.elements.as_ref().and_then(|rules| rules.contains))
    }
}

impl Shapes {
    #[inline]
    pub fn get(&self, id: ShapeId) -> Option<&Shape> {
        self.all.get(id)
    }

    pub fn matches(&self, id: ShapeId, container: Node<'_>) -> bool {
        let matcher = self.get(id).and_then(|shape| shape.matcher.as_ref());
        matcher.is_some_and(|matcher| container.spend(8) && matcher.is_valid(container))
    }

    pub fn free_form_maps(&self) -> Vec<String> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = vec![(ROOT, String::new(), false)];
        while let Some((id, path, enclosed)) = pending.pop() {
            let Some(shape) = self.get(id) else { continue };
            if !seen.insert(id) {
                continue;
            }
            let closes = |shape: &Shape| {
                let rules = shape.members.as_ref();
                rules.is_some_and(|rules| rules.closes || (rules.has_properties && path.is_empty()))
            };
            let enclosed = enclosed || closes(shape);
            if shape.says_object && !enclosed && shape.in_place.is_none() {
                found.push(path.clone());
            }
            let same_value = shape.in_place.iter().flat_map(|rules| rules.declaring());
            pending.extend(same_value.map(|id| (id, path.clone(), enclosed)));
            pending.extend(
                shape.child_shapes().map(|(name, id)| (id, format!("{path}/{name}"), false)),
            );
        }
        found.sort();
        found.dedup();
        found
    }
}
