//! `unevaluatedProperties` and `unevaluatedItems`, which apply to what no other keyword has seen.

use toolgate_json::{Kind, Node};

use super::assertion::has_member;
use super::shape::{InPlaceRules, Shape, ShapeId};
use super::validate::{Problem, Validation};

/// A member with its key, or an element with its place.
enum Part<'v> {
    Member(toolgate_json::Member<'v>),
    Element(usize, Node<'v>),
}

impl<'s, 'v> Validation<'s, 'v> {
    /// For a container that is valid under the shape's other keywords.
    pub(super) fn check_unevaluated(&mut self, shape: &'s Shape, container: Node<'v>) -> bool {
        self.leave_to_sweep(container);
        let mut applied = vec![shape];
        self.add_applied(shape, container, &mut applied);
        if applied.iter().skip(1).any(|inner| takes_the_rest(inner, container)) {
            return true;
        }
        let own = match container.kind() {
            Kind::Object => shape.members.as_ref().and_then(|rules| rules.unevaluated),
            _ => shape.elements.as_ref().and_then(|rules| rules.unevaluated),
        };
        let elements = container.elements().enumerate();
        let elements = elements.map(|(place, element)| Part::Element(place, element));
        for part in container.members().map(Part::Member).chain(elements) {
            let value = match part {
                Part::Member(member) => member.value,
                Part::Element(_, element) => element,
            };
            let is_valid = applied.iter().any(|shape| self.evaluates(shape, &part))
                || match own {
                    Some(id) => self.check(id, value),
                    None => self.fail(value, Problem::Unexpected),
                };
            if !is_valid || !value.spend(applied.len()) {
                return false;
            }
        }
        true
    }

    /// Adds the shapes that `shape` applies to the same value, and that the value fits.
    fn add_applied(&mut self, shape: &'s Shape, value: Node<'v>, applied: &mut Vec<&'s Shape>) {
        let Some(rules) = &shape.in_place else { return };
        for id in self.fitting(rules, value) {
            if let Some(inner) = self.shapes.get(id).filter(|_| value.spend(1)) {
                applied.push(inner);
                value.nested(|| self.add_applied(inner, value, applied));
            }
        }
    }

    fn fitting(&mut self, rules: &InPlaceRules, value: Node<'v>) -> Vec<ShapeId> {
        let mut ids: Vec<_> =
            rules.applied().chain(rules.idle_references.iter().copied()).collect();
        ids.extend(rules.unions().flatten().filter(|id| self.fits(**id, value)));
        let dependent = rules.dependent.iter().filter(|(name, _)| has_member(value, name));
        ids.extend(dependent.map(|(_, id)| id).filter(|id| !rules.old_dependent.contains(id)));
        match rules.condition {
            Some(id) if self.fits(id, value) => ids.extend([id].into_iter().chain(rules.then)),
            _ => ids.extend(rules.otherwise),
        }
        ids
    }

    fn evaluates(&mut self, shape: &Shape, part: &Part<'v>) -> bool {
        match (part, &shape.members, &shape.elements) {
            (Part::Member(member), Some(rules), _) => {
                rules.additional.is_some()
                    || rules.find(member.name).is_some_and(|named| named.shape.is_some())
                    || rules.patterns.iter().any(|(pattern, _)| pattern.matches(member.key))
            }
            (Part::Element(place, element), _, Some(rules)) => {
                let contains = rules.contains.as_ref().filter(|contains| contains.evaluates);
                rules.of_element(*place).is_some()
                    || contains.is_some_and(|contains| self.fits(contains.shape, *element))
            }
            _ => false,
        }
    }
}

/// Whether the shape has such a keyword of its own, and so leaves nothing.
fn takes_the_rest(shape: &Shape, container: Node<'_>) -> bool {
    match container.kind() {
        Kind::Object => shape.members.as_ref().is_some_and(|rules| rules.unevaluated.is_some()),
        _ => shape.elements.as_ref().is_some_and(|rules| rules.unevaluated.is_some()),
    }
}
