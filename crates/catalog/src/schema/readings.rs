//! The ways in which a schema could apply to a value that is yet to be mended.
//!
//! Every doubt adds a reading or widens one. So what no reading admits is certainly invalid.

use jsonschema_value::types::JsonTypeSet;
use toolgate_json::{Kind, Member, Node};

use super::shape::{MemberRules, ROOT, ShapeId, Shapes, may_hold_json};

/// A value with more readings than this is left as it is.
const MAX_READINGS: usize = 1024;

/// The shapes that all apply to a value, for one choice of a branch from each union.
#[derive(Clone, Default)]
pub(super) struct Reading {
    shapes: Vec<ShapeId>,
    /// A keyword that is not followed here, such as `then`, may declare further members.
    open: bool,
}

/// A reading that has references to follow, or branches to choose.
#[derive(Clone)]
struct Partial<'s> {
    reading: Reading,
    pending: Vec<ShapeId>,
    unions: Vec<&'s Vec<ShapeId>>,
}

/// Whether a repair could change the value itself.
pub(super) fn is_suspect(value: Node<'_>) -> bool {
    match value.kind() {
        Kind::Null => true,
        Kind::String => {
            value.spend(1 + value.span().len() / 16)
                && value.as_str().is_some_and(|text| may_hold_json(&text))
        }
        _ => false,
    }
}

impl Reading {
    pub fn of_root() -> Self {
        Self { shapes: vec![ROOT], open: false }
    }

    pub fn admits_anything(&self) -> bool {
        self.shapes.is_empty()
    }

    fn member_rules<'s>(&self, shapes: &'s Shapes) -> impl Iterator<Item = &'s MemberRules> {
        self.shapes.iter().filter_map(|id| shapes.get(*id)?.members.as_deref())
    }

    pub fn requires(&self, shapes: &Shapes, member: Member<'_>) -> bool {
        let mut required = self.member_rules(shapes).flat_map(|rules| &rules.required);
        required.any(|name| member.key.spend(1) && name == member.name)
    }

    /// `None` for a member that this reading leaves undeclared.
    pub fn of_member(&self, shapes: &Shapes, member: Member<'_>, is_root: bool) -> Option<Self> {
        member.key.spend(8 + self.shapes.len());
        let mut inner = Self { shapes: Vec::new(), open: self.open };
        let mut is_named = false;
        let mut is_closed = false;
        for rules in self.member_rules(shapes) {
            let before = inner.shapes.len();
            let found = rules.find(member.name);
            inner.shapes.extend(found.and_then(|named| named.shape));
            let patterns = rules.patterns.iter().filter(|(pattern, _)| pattern.matches(member.key));
            inner.shapes.extend(patterns.map(|(_, id)| id));
            if inner.shapes.len() == before {
                inner.shapes.extend(rules.additional);
            }
            inner.open |= rules.unevaluated.is_some();
            is_named |= found.is_some();
            is_closed |= rules.closes || (is_root && rules.has_properties);
        }
        let is_declared = is_named || inner.open || !inner.shapes.is_empty();
        (is_declared || !is_closed).then_some(inner)
    }

    pub fn of_element(&self, shapes: &Shapes, place: usize, element: Node<'_>) -> Self {
        element.spend(8 + self.shapes.len());
        let mut inner = Self { shapes: Vec::new(), open: self.open };
        for rules in self.shapes.iter().filter_map(|id| shapes.get(*id)?.elements.as_deref()) {
            inner.shapes.extend(rules.of_element(place));
            inner.open |= rules.contains.is_some() || rules.unevaluated.is_some();
        }
        inner
    }

    /// Whether a missing member, or a tag such as `"kind": "file"`, shows that another is meant.
    fn is_ruled_out(&self, shapes: &Shapes, object: Node<'_>) -> bool {
        let find = |name: &str| object.members().find(|m| !m.key.spend(1) || m.name == name);
        let differs = |(name, allowed): &(String, Vec<_>)| {
            find(name).is_some_and(|Member { value, .. }| {
                !value.is_container()
                    && !is_suspect(value)
                    && !allowed.iter().any(|one| value.equals(one))
            })
        };
        self.member_rules(shapes).any(|rules| {
            rules.tags.iter().any(differs) || rules.required.iter().any(|name| find(name).is_none())
        })
    }
}

impl Shapes {
    /// The types that some reading admits, as in [`Shape::kinds`](super::shape::Shape::kinds).
    pub(super) fn admitted_types(&self, readings: &[Reading], payer: Node<'_>) -> JsonTypeSet {
        let each =
            readings.iter().map(|reading| self.common_types(reading.shapes.iter().copied(), payer));
        each.fold(JsonTypeSet::empty(), JsonTypeSet::union)
    }

    fn common_types(&self, shapes: impl Iterator<Item = ShapeId>, payer: Node<'_>) -> JsonTypeSet {
        let each = shapes.map(|id| self.types(id, payer));
        each.fold(JsonTypeSet::all(), JsonTypeSet::intersect)
    }

    fn types(&self, id: ShapeId, payer: Node<'_>) -> JsonTypeSet {
        let Some(shape) = self.get(id) else { return JsonTypeSet::all() };
        if !payer.spend(2) {
            return JsonTypeSet::all();
        }
        let mut types = shape.kinds;
        if let Some(rules) = &shape.in_place {
            types = types.intersect(self.common_types(rules.always(), payer));
            for branches in rules.unions() {
                let each = branches.iter().map(|id| self.types(*id, payer));
                types = types.intersect(each.fold(JsonTypeSet::empty(), JsonTypeSet::union));
            }
        }
        types
    }

    /// Follows references and unions, and keeps the readings that could come to fit `container`.
    pub(super) fn readings_of(&self, container: Node<'_>, given: &[Reading]) -> Vec<Reading> {
        let start = |reading: &Reading| Partial {
            reading: Reading { shapes: Vec::new(), open: reading.open },
            pending: reading.shapes.clone(),
            unions: Vec::new(),
        };
        let mut partials: Vec<_> = given.iter().map(start).collect();
        let mut readings = Vec::new();
        while let Some(mut partial) = partials.pop() {
            if !self.follow(&mut partial, container) {
                continue;
            }
            let Some(branches) = partial.unions.pop() else {
                readings.push(partial.reading);
                if readings.len() > MAX_READINGS {
                    return Vec::new();
                }
                continue;
            };
            let size = partial.reading.shapes.len() + partial.unions.len();
            for branch in branches.iter().take_while(|_| container.spend(8 + 4 * size)) {
                partials.push(Partial { pending: vec![*branch], ..partial.clone() });
            }
        }
        // A sole reading stays even if it cannot fit, so that the refusal names the real fault.
        if container.kind() == Kind::Object && readings.len() > 1 {
            readings.retain(|reading| !reading.is_ruled_out(self, container));
        }
        readings
    }

    /// False if the reading admits no value of the container's type.
    fn follow<'s>(&'s self, partial: &mut Partial<'s>, container: Node<'_>) -> bool {
        let Partial { reading, pending, unions } = partial;
        while let Some(id) = pending.pop() {
            if !container.spend(4 + reading.shapes.len() / 8) {
                return false;
            }
            if reading.shapes.contains(&id) {
                continue;
            }
            let Some(shape) = self.get(id) else { continue };
            if !shape.kinds.contains(container.kind().into()) {
                return false;
            }
            reading.shapes.push(id);
            if let Some(rules) = &shape.in_place {
                pending.extend(rules.always());
                unions.extend(rules.unions());
                reading.open |= rules.condition.is_some() || !rules.dependent.is_empty();
            }
        }
        true
    }
}
