//! What a schema says, as a graph that references have left.

use std::collections::{BTreeMap, HashSet};

use jsonschema_value::types::{JsonType, JsonTypeSet};
use serde_json::Value;
use toolgate_json::fold_case;

use super::assertion::Assertion;
use super::pattern::Pattern;

pub(super) type ShapeId = usize;

pub(super) const ROOT: ShapeId = 0;

/// Up to this many names, a scan is quicker than a search.
const SCANNED_NAMES: usize = 16;

#[derive(Debug)]
pub(crate) struct Shapes {
    pub(super) all: Vec<Shape>,
    /// For a wrapper: the member that holds what is otherwise the root, and counts as one.
    pub(super) wrapped_root: Option<&'static str>,
}

#[derive(Debug)]
pub(super) struct Shape {
    /// What `type` admits.
    pub types: JsonTypeSet,
    /// What `type`, `const` and `enum` leave, for repair. `Number` stands for integers too, and
    /// `String` only for [strings that may hold JSON](may_hold_json).
    pub kinds: JsonTypeSet,
    pub assertions: Vec<Assertion>,
    pub members: Option<Box<MemberRules>>,
    pub elements: Option<Box<ElementRules>>,
    pub in_place: Option<Box<InPlaceRules>>,
    pub has_format: bool,
}

#[derive(Debug, Default)]
pub(super) struct MemberRules {
    /// The names in `properties` and in `required`, in [`by_length`] order.
    pub named: Vec<Named>,
    /// Those names, by their [`loose`] spelling.
    pub spellings: BTreeMap<String, Vec<String>>,
    pub required: Vec<String>,
    /// The properties that have a `const` or an `enum`, with the values allowed.
    pub tags: Vec<(String, Vec<Value>)>,
    pub patterns: Vec<(Pattern, ShapeId)>,
    pub additional: Option<ShapeId>,
    pub forbids_additional: bool,
    pub unevaluated: Option<ShapeId>,
    pub forbids_unevaluated: bool,
    /// `propertyNames`, which declares nothing.
    pub names: Option<ShapeId>,
    /// Lists a member or forbids some, so that the object is no free-form map.
    pub closes: bool,
    pub has_properties: bool,
}

#[derive(Debug)]
pub(super) struct Named {
    pub name: String,
    /// `None` for a name that is only required.
    pub shape: Option<ShapeId>,
    pub is_required: bool,
}

#[derive(Debug)]
pub(super) struct ElementRules {
    pub prefix: Vec<ShapeId>,
    pub rest: Option<ShapeId>,
    pub contains: Option<Contains>,
    pub unevaluated: Option<ShapeId>,
}

#[derive(Debug)]
pub(super) struct Contains {
    pub shape: ShapeId,
    pub fewest: usize,
    pub most: Option<usize>,
    /// Whether `unevaluatedItems` leaves the elements that match.
    pub evaluates: bool,
}

/// Schemas that apply to the same value as the one that holds them.
#[derive(Debug, Default)]
pub(super) struct InPlaceRules {
    pub all_of: Vec<ShapeId>,
    pub references: Vec<ShapeId>,
    /// References into a meta-schema. The value is then a schema itself, and stays whole.
    pub meta_schemas: Vec<ShapeId>,
    /// `"$ref": ""`, and `$recursiveRef` in 2020-12. They declare and evaluate members, and assert
    /// nothing.
    pub idle_references: Vec<ShapeId>,
    pub any_of: Option<Vec<ShapeId>>,
    pub one_of: Option<Vec<ShapeId>>,
    /// The one branch besides null, in a union that spells out `nullable: true`.
    pub beside_null: Option<ShapeId>,
    pub condition: Option<ShapeId>,
    pub then: Option<ShapeId>,
    pub otherwise: Option<ShapeId>,
    pub dependent: Vec<(String, ShapeId)>,
    /// Those of `dependent` that come from `dependencies`, and so evaluate no member.
    pub old_dependent: Vec<ShapeId>,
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

impl Named {
    pub fn new(name: &str, is_required: bool) -> Self {
        Self { name: name.to_owned(), shape: None, is_required }
    }
}

impl MemberRules {
    #[inline(always)]
    pub fn find(&self, name: &str) -> Option<&Named> {
        let mut candidates = self.named.as_slice();
        if candidates.len() > SCANNED_NAMES {
            let place = candidates.partition_point(|it| by_length(&it.name) < by_length(name));
            candidates = candidates.get(place..=place)?;
        }
        candidates.iter().find(|candidate| candidate.name == name)
    }
}

impl ElementRules {
    pub fn of_element(&self, place: usize) -> Option<ShapeId> {
        self.prefix.get(place).copied().or(self.rest)
    }

    pub fn shapes(&self) -> impl Iterator<Item = ShapeId> {
        let contains = self.contains.as_ref().map(|contains| contains.shape);
        self.prefix.iter().copied().chain(self.rest).chain(contains).chain(self.unevaluated)
    }
}

impl InPlaceRules {
    /// Those that every valid value fits.
    pub fn applied(&self) -> impl Iterator<Item = ShapeId> {
        self.all_of.iter().chain(&self.references).chain(&self.meta_schemas).copied()
    }

    /// Those that declare members of every value.
    pub fn always(&self) -> impl Iterator<Item = ShapeId> {
        self.all_of.iter().chain(&self.references).chain(&self.idle_references).copied()
    }

    pub fn unions(&self) -> impl Iterator<Item = &Vec<ShapeId>> {
        self.any_of.iter().chain(&self.one_of)
    }

    /// Those that may come to declare members.
    pub fn declaring(&self) -> impl Iterator<Item = ShapeId> {
        let listed = self.always().chain(self.unions().flatten().copied());
        let conditional = [self.condition, self.then, self.otherwise].into_iter().flatten();
        listed.chain(conditional).chain(self.dependent.iter().map(|(_, shape)| *shape))
    }

    pub fn shapes(&self) -> impl Iterator<Item = ShapeId> {
        self.declaring().chain(self.negated).chain(self.meta_schemas.iter().copied())
    }
}

impl Shape {
    /// The shapes of members and elements, each with its name or `*`.
    pub fn child_shapes(&self) -> impl Iterator<Item = (&str, ShapeId)> {
        let members = self.members.iter().flat_map(|rules| {
            let named = rules.named.iter().filter_map(|it| Some((it.name.as_str(), it.shape?)));
            let rest = [rules.additional, rules.unevaluated, rules.names].into_iter().flatten();
            named.chain(rules.patterns.iter().map(|(_, id)| *id).chain(rest).map(|id| ("*", id)))
        });
        let elements = self.elements.iter().flat_map(|rules| rules.shapes());
        members.chain(elements.map(|id| ("*", id)))
    }

    fn says_object(&self) -> bool {
        self.types != JsonTypeSet::all() && self.types.contains(JsonType::Object)
    }
}

impl Shapes {
    #[inline]
    pub(super) fn get(&self, id: ShapeId) -> Option<&Shape> {
        self.all.get(id)
    }

    pub(super) fn free_form_maps(&self) -> Vec<String> {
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
            if shape.says_object() && !enclosed && shape.in_place.is_none() {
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
