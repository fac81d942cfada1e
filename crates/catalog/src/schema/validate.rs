//! Plain JSON Schema validation of a document as it stands. Hidden members count as absent.
//!
//! Every step spends fuel. Once none is left every check fails at once, and [`Node::metered`]
//! discards the verdict.

use std::collections::BTreeMap;

use jsonschema_value::JsonNumber;
use jsonschema_value::types::{JsonType, JsonTypeSet};
use toolgate_json::{Kind, Member, Node};

use super::assertion::{Assertion, has_member};
use super::shape::{
    Contains, ElementRules, InPlaceRules, MemberRules, ROOT, Shape, ShapeId, Shapes,
};

/// A verdict that took this much fuel is remembered. Where a recursive schema reaches a value in
/// several ways, the work would otherwise double with each level.
const WORTH_REMEMBERING: usize = 256;
/// With a unit for each byte, this is enough for an ordinary value, and adds little to a costly one.
const ONE_WALK_FUEL: usize = 10_000;

pub(crate) struct Fault<'s, 'v> {
    pub value: Node<'v>,
    pub(super) problem: Problem<'s>,
}

pub(super) enum Problem<'s> {
    Type(JsonTypeSet),
    Unmet(&'s Assertion),
    Missing(&'s str),
    /// The value is that of a member or an element which the schema forbids.
    Unexpected,
    Contains(&'s Contains),
    NoAlternative(&'s [ShapeId]),
    SeveralAlternatives,
    Negated,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aim {
    Verdict,
    FirstFault,
    AllFaults,
}

pub(super) struct Validation<'s, 'v> {
    pub shapes: &'s Shapes,
    aim: Aim,
    /// Gives up wherever the sweep for undeclared members could have something to do.
    stands_in_for_sweep: bool,
    faults: Vec<Fault<'s, 'v>>,
    /// By where the value starts.
    verdicts: BTreeMap<(usize, ShapeId), bool>,
}

impl Shapes {
    pub(super) fn matches(&self, id: ShapeId, value: Node<'_>) -> bool {
        Validation::new(self).check(id, value)
    }

    /// Whether one walk shows the value to be valid, with nothing in it for the sweep.
    pub(super) fn plainly_admits(&self, value: Node<'_>) -> bool {
        let mut validation = Validation { stands_in_for_sweep: true, ..Validation::new(self) };
        let fuel = ONE_WALK_FUEL.saturating_add(value.span().len());
        value.metered(fuel, || validation.check(ROOT, value)) == Some(true)
    }
}

/// Each `check` tells whether to go on, which is the verdict unless all faults are wanted.
impl<'s, 'v> Validation<'s, 'v> {
    pub fn new(shapes: &'s Shapes) -> Self {
        Self {
            shapes,
            aim: Aim::Verdict,
            stands_in_for_sweep: false,
            faults: Vec::new(),
            verdicts: BTreeMap::new(),
        }
    }

    pub fn faults(&mut self, id: ShapeId, value: Node<'v>, aim: Aim) -> Vec<Fault<'s, 'v>> {
        self.aim = aim;
        self.check(id, value);
        std::mem::take(&mut self.faults)
    }

    /// Notes no fault.
    pub fn fits(&mut self, id: ShapeId, value: Node<'v>) -> bool {
        let aim = std::mem::replace(&mut self.aim, Aim::Verdict);
        let fits = self.recall_or_check(id, value);
        self.aim = aim;
        fits
    }

    /// Notes the fault, and tells whether to look for more.
    pub fn fail(&mut self, value: Node<'v>, problem: Problem<'s>) -> bool {
        if self.aim != Aim::Verdict && value.spend(16) {
            self.faults.push(Fault { value, problem });
        }
        self.aim == Aim::AllFaults
    }

    /// Gives up by spending all the fuel, since a plain failure would count as a pass under `not`.
    pub fn leave_to_sweep(&self, value: Node<'_>) {
        if self.stands_in_for_sweep {
            value.spend(usize::MAX);
        }
    }

    #[inline(always)]
    pub fn check(&mut self, id: ShapeId, value: Node<'v>) -> bool {
        let Some(shape) = self.shapes.get(id).filter(|_| value.spend(1)) else { return false };
        if !has_type(value, shape.types) {
            return self.fail(value, Problem::Type(shape.types));
        }
        let needs_only_a_type =
            shape.assertions.is_empty() && shape.in_place.is_none() && !value.is_container();
        needs_only_a_type || self.check_beyond_type(shape, value)
    }

    fn check_beyond_type(&mut self, shape: &'s Shape, value: Node<'v>) -> bool {
        for assertion in &shape.assertions {
            if !assertion.holds_of(value) && !self.fail(value, Problem::Unmet(assertion)) {
                return false;
            }
        }
        let (inside_is_valid, has_unevaluated) =
            match (value.kind(), &shape.members, &shape.elements) {
                (Kind::Object, Some(rules), _) => (
                    self.check_members(rules, value),
                    rules.forbids_unevaluated || rules.unevaluated.is_some(),
                ),
                (Kind::Array, _, Some(rules)) => {
                    (self.check_elements(rules, value), rules.unevaluated.is_some())
                }
                _ => (true, false),
            };
        inside_is_valid
            && shape
                .in_place
                .as_ref()
                .is_none_or(|rules| value.nested(|| self.check_in_place(rules, value)))
            && (!has_unevaluated || value.nested(|| self.check_unevaluated(shape, value)))
    }

    fn check_members(&mut self, rules: &'s MemberRules, object: Node<'v>) -> bool {
        // A missing member says most about what was meant, so it is the fault to name.
        if self.aim != Aim::Verdict {
            for name in rules.required.iter().filter(|name| !has_member(object, name)) {
                if !self.fail(object, Problem::Missing(name)) {
                    return false;
                }
            }
        }
        let mut required = 0;
        for member in object.members() {
            let named = rules.find(member.name);
            required += usize::from(named.is_some_and(|named| named.is_required));
            let is_valid = match named.and_then(|named| named.shape) {
                Some(id) if rules.patterns.is_empty() => self.check(id, member.value),
                listed => self.check_member(rules, listed, member),
            };
            if !is_valid || !rules.names.is_none_or(|id| self.check(id, member.key)) {
                return false;
            }
        }
        required == rules.required.len() || self.aim == Aim::AllFaults
    }

    fn check_member(
        &mut self,
        rules: &'s MemberRules,
        listed: Option<ShapeId>,
        member: Member<'v>,
    ) -> bool {
        // Any name is at home in a map.
        let is_map = rules.named.is_empty() && rules.additional.is_some();
        if listed.is_none() && !is_map {
            self.leave_to_sweep(member.key);
        }
        let patterns = rules.patterns.iter().filter(|(pattern, _)| pattern.matches(member.key));
        let mut is_additional = true;
        for id in listed.into_iter().chain(patterns.map(|(_, id)| *id)) {
            is_additional = false;
            if !self.check(id, member.value) {
                return false;
            }
        }
        match rules.additional {
            Some(id) if is_additional => self.check(id, member.value),
            None if is_additional && rules.forbids_additional => {
                self.fail(member.value, Problem::Unexpected)
            }
            _ => member.key.spend(1),
        }
    }

    fn check_elements(&mut self, rules: &'s ElementRules, array: Node<'v>) -> bool {
        for (place, element) in array.elements().enumerate() {
            let Some(id) = rules.of_element(place) else { break };
            if !self.check(id, element) {
                return false;
            }
        }
        let Some(contains) = &rules.contains else { return true };
        self.leave_to_sweep(array);
        let enough = contains.most.map_or(contains.fewest, |most| most.saturating_add(1));
        let elements = array.elements().take_while(|element| element.spend(1));
        let count = elements.filter(|it| self.fits(contains.shape, *it)).take(enough).count();
        (count >= contains.fewest && contains.most.is_none_or(|most| count <= most))
            || self.fail(array, Problem::Contains(contains))
    }

    fn check_in_place(&mut self, rules: &'s InPlaceRules, value: Node<'v>) -> bool {
        // These declare members even of a value that does not fit them.
        if value.is_container() && (rules.condition.is_some() || !rules.idle_references.is_empty())
        {
            self.leave_to_sweep(value);
        }
        for id in rules.applied() {
            if !self.recall_or_check(id, value) {
                return false;
            }
        }
        for (name, id) in &rules.dependent {
            if has_member(value, name) && !self.recall_or_check(*id, value) {
                return false;
            }
        }
        rules.any_of.as_ref().is_none_or(|branches| self.check_any_of(branches, value))
            && rules.one_of.as_ref().is_none_or(|branches| self.check_one_of(branches, value))
            && rules
                .negated
                .is_none_or(|id| !self.fits(id, value) || self.fail(value, Problem::Negated))
            && rules.condition.is_none_or(|condition| {
                let chosen = if self.fits(condition, value) { rules.then } else { rules.otherwise };
                chosen.is_none_or(|id| self.recall_or_check(id, value))
            })
    }

    fn check_any_of(&mut self, branches: &'s [ShapeId], value: Node<'v>) -> bool {
        // The sweep applies every branch that fits.
        let enough = if self.stands_in_for_sweep && value.is_container() { usize::MAX } else { 1 };
        branches.iter().filter(|id| self.fits(**id, value)).take(enough).count() > 0
            || self.fail(value, Problem::NoAlternative(branches))
    }

    fn check_one_of(&mut self, branches: &'s [ShapeId], value: Node<'v>) -> bool {
        match branches.iter().filter(|id| self.fits(**id, value)).take(2).count() {
            0 => self.fail(value, Problem::NoAlternative(branches)),
            1 => true,
            _ => self.fail(value, Problem::SeveralAlternatives),
        }
    }

    fn recall_or_check(&mut self, id: ShapeId, value: Node<'v>) -> bool {
        if !value.is_container() || self.aim != Aim::Verdict {
            return self.check(id, value);
        }
        let key = (value.span().start, id);
        if let Some(verdict) = self.verdicts.get(&key) {
            return value.spend(1) && *verdict;
        }
        let fuel = value.fuel_left();
        let verdict = self.check(id, value);
        if fuel - value.fuel_left() >= WORTH_REMEMBERING {
            self.verdicts.insert(key, verdict);
        }
        verdict
    }
}

#[inline(always)]
fn has_type(value: Node<'_>, types: JsonTypeSet) -> bool {
    types.contains(value.kind().into())
        || (value.kind() == Kind::Number
            && types.contains(JsonType::Integer)
            && (value.is_written_as_integer() || (value.pay_to_read() && value.is_integer())))
}
