//! Finds and hides the members that no applicable schema declares.

use smallvec::SmallVec;
use toolgate_json::{Kind, Member, Node, differs_only_by_case};

use super::Role;
use super::assertion::has_member;
use super::shape::{MemberRules, ROOT, Shape, ShapeId, Shapes, loose};

/// A sweep makes several lists for each value, and nearly all of them are short.
type Few<T> = SmallVec<[T; 6]>;

pub(super) struct Sweep<'s, 'v> {
    shapes: &'s Shapes,
    role: Role,
    pub hidden: Vec<Member<'v>>,
    /// A key that differs from a declared name by case alone, with that name.
    pub case_variant: Option<(Node<'v>, &'s str)>,
    /// An undeclared key that differs from a declared name by case, `_` and `-`, with that name.
    pub near_miss: Option<(Node<'v>, &'s str)>,
    /// A value under a union for which no single branch could be chosen.
    pub undecided: Option<Node<'v>>,
    /// A removed key that a union's other branch declares, and that was probably meant for it.
    pub meant: Option<Node<'v>>,
    /// Whether the value had a say in which schemas apply.
    chose: bool,
    spelling: String,
    /// Where the value of [`Shapes::wrapped_root`] starts.
    wrapped_root: Option<usize>,
}

/// What the schemas of an object say of one member.
#[derive(Default)]
struct Standing {
    named: bool,
    admitted: bool,
}

impl<'s, 'v> Sweep<'s, 'v> {
    pub fn new(shapes: &'s Shapes, role: Role) -> Self {
        Self {
            shapes,
            role,
            hidden: Vec::new(),
            case_variant: None,
            near_miss: None,
            undecided: None,
            meant: None,
            chose: false,
            spelling: String::new(),
            wrapped_root: None,
        }
    }

    pub fn hide_undeclared(&mut self, root: Node<'v>) {
        let wrapped_root = self.shapes.wrapped_root.and_then(|name| root.get(name));
        self.wrapped_root = wrapped_root.map(|value| value.span().start);
        // A removal can change which branches match. Going on until nothing changes is what makes
        // redaction idempotent.
        loop {
            let before = self.hidden.len();
            self.visit(root, &[ROOT], true);
            if !self.chose || self.hidden.len() == before || !root.spend(1) {
                break;
            }
        }
    }

    pub fn restore(&mut self) {
        self.restore_from(0);
    }

    fn restore_from(&mut self, kept: usize) {
        self.hidden.drain(kept..).for_each(|member| member.set_hidden(false));
    }

    fn visit(&mut self, value: Node<'v>, shapes: &[ShapeId], is_root: bool) {
        if !value.is_container() {
            return;
        }
        if shapes.iter().all(|id| self.shapes.get(*id).is_some_and(|s| s.in_place.is_none())) {
            return self.narrow(value, shapes, is_root);
        }
        let mut applied = Few::new();
        self.expand(value, shapes, &mut applied, is_root);
        let kept = self.hidden.len();
        self.narrow(value, &applied, is_root);
        if self.role == Role::Arguments && self.hidden.len() > kept {
            self.check_other_branches(value, &applied);
        }
    }

    /// A misspelt or mistyped member can make a call fit only a branch that lacks it.
    fn check_other_branches(&mut self, object: Node<'v>, applied: &[ShapeId]) {
        let all = self.shapes;
        let removed: Few<_> = object.hidden_members().collect();
        object.spend(4 * removed.len());
        let unions = applied.iter().filter_map(|id| all.get(*id)?.in_place.as_ref());
        let branches = unions.flat_map(|rules| rules.unions().flatten());
        for branch in branches.filter(|id| object.spend(applied.len()) && !applied.contains(id)) {
            for member in removed.iter().take_while(|m| m.key.spend(1 + m.name.len() / 4)) {
                loose(member.name, &mut self.spelling);
                match all.declared_like(*branch, &self.spelling, object) {
                    Some(declared) if declared != member.name => {
                        self.near_miss.get_or_insert((member.key, declared));
                    }
                    Some(_) if !all.rules_out(*branch, object, &removed) => {
                        self.meant.get_or_insert(member.key);
                    }
                    _ => {}
                }
            }
        }
    }

    /// Adds `shapes` to `applied`, with all that they apply to the same value.
    fn expand(
        &mut self,
        value: Node<'v>,
        shapes: &[ShapeId],
        applied: &mut Few<ShapeId>,
        is_root: bool,
    ) {
        let all = self.shapes;
        let mut pending = Few::from_slice(shapes);
        let mut unmatched = Few::new();
        while let Some(id) = pending.pop() {
            if !value.spend(4 + applied.len() / 8) || applied.contains(&id) {
                continue;
            }
            applied.push(id);
            let Some(rules) = all.get(id).and_then(|shape| shape.in_place.as_ref()) else {
                continue;
            };
            pending.extend(rules.always());
            self.chose |= rules.unions().next().is_some()
                || rules.condition.is_some()
                || !rules.dependent.is_empty();
            if let Some(condition) = rules.condition {
                pending.push(condition);
                pending.extend(if all.matches(condition, value) {
                    rules.then
                } else {
                    rules.otherwise
                });
            }
            let dependent = rules.dependent.iter().filter(|(name, _)| has_member(value, name));
            pending.extend(dependent.map(|(_, id)| *id));
            for branches in rules.unions() {
                let before = pending.len();
                pending
                    .extend(branches.iter().copied().filter(|id| !all.rules_out(*id, value, &[])));
                // A sole candidate is left to the validator, so that a tree is validated once.
                if pending.len() > before + 1 {
                    let candidates: Few<_> = pending.drain(before..).collect();
                    pending.extend(candidates.into_iter().filter(|id| all.matches(*id, value)));
                }
                if pending.len() == before {
                    unmatched.push(branches);
                }
            }
        }
        for branches in unmatched {
            let mut fitting = branches.iter().filter(|id| {
                value.nested(|| self.fits_once_narrowed(value, **id, applied, is_root))
            });
            match (fitting.next(), fitting.next()) {
                (Some(only), None) => {
                    value.nested(|| self.expand(value, &[*only], applied, is_root))
                }
                _ => {
                    // The value is refused or logged now. Every branch still counts for spelling.
                    self.undecided.get_or_insert(value);
                    value.nested(|| self.expand(value, branches, applied, is_root));
                }
            }
        }
    }

    fn fits_once_narrowed(
        &mut self,
        value: Node<'v>,
        branch: ShapeId,
        beside: &[ShapeId],
        is_root: bool,
    ) -> bool {
        if self.shapes.rules_out(branch, value, &[]) || !value.spend(8 + beside.len()) {
            return false;
        }
        let kept = self.hidden.len();
        let findings = (self.case_variant, self.near_miss, self.meant, self.undecided.take());
        let mut applied = Few::from_slice(beside);
        self.expand(value, &[branch], &mut applied, is_root);
        self.narrow(value, &applied, is_root);
        let fits = self.undecided.is_none() && self.shapes.matches(branch, value);
        self.restore_from(kept);
        (self.case_variant, self.near_miss, self.meant, self.undecided) = findings;
        fits
    }

    fn narrow(&mut self, value: Node<'v>, applied: &[ShapeId], is_root: bool) {
        let all = self.shapes;
        let shapes = applied.iter().filter_map(|id| all.get(*id));
        if value.kind() == Kind::Array {
            self.narrow_elements(value, shapes);
        } else if let [only] = applied {
            let rules = all.get(*only).and_then(|shape| shape.members.as_deref());
            self.narrow_members(value, rules.as_slice(), is_root);
        } else {
            let rules: Few<_> = shapes.filter_map(|shape| shape.members.as_deref()).collect();
            self.narrow_members(value, &rules, is_root);
        }
    }

    fn narrow_elements(&mut self, array: Node<'v>, shapes: impl Iterator<Item = &'s Shape>) {
        let rules: Few<_> = shapes.filter_map(|shape| shape.elements.as_deref()).collect();
        let mut inner = Few::new();
        for (place, element) in array.elements().enumerate() {
            if rules.is_empty() || !element.spend(rules.len()) {
                return;
            }
            if !element.is_container() {
                continue;
            }
            inner.clear();
            for rules in &rules {
                inner.extend(rules.of_element(place));
                let contains = rules.contains.as_ref().map(|contains| contains.shape);
                inner.extend(contains.filter(|id| self.shapes.matches(*id, element)));
                self.chose |= rules.contains.is_some();
            }
            if inner.is_empty() {
                inner.extend(rules.iter().filter_map(|rules| rules.unevaluated));
            }
            self.visit(element, &inner, false);
        }
    }

    fn narrow_members(&mut self, object: Node<'v>, rules: &[&'s MemberRules], is_root: bool) {
        let closed = rules.iter().any(|rules| rules.closes || (is_root && rules.has_properties));
        let mut inner = Few::new();
        for member in object.members() {
            if rules.is_empty() || !member.key.spend(rules.len()) {
                return;
            }
            let is_named = || rules.iter().any(|rules| rules.find(member.name).is_some());
            if !member.value.is_container() && is_named() {
                continue;
            }
            inner.clear();
            let standing = standing(&member, rules, &mut inner);
            let undeclared = closed && !standing.named && !standing.admitted;
            if !standing.named && self.role == Role::Arguments {
                self.check_spelling(member, rules, undeclared);
            }
            if undeclared {
                member.set_hidden(true);
                self.hidden.push(member);
            } else if !inner.is_empty() {
                let is_wrapped_root = self.wrapped_root == Some(member.value.span().start);
                self.visit(member.value, &inner, is_wrapped_root);
            }
        }
    }

    fn check_spelling(&mut self, member: Member<'v>, rules: &[&'s MemberRules], undeclared: bool) {
        member.key.spend(member.name.len() / 4);
        loose(member.name, &mut self.spelling);
        for declared in
            rules.iter().filter_map(|rules| rules.spellings.get(&self.spelling)).flatten()
        {
            if differs_only_by_case(member.name, declared) {
                self.case_variant.get_or_insert((member.key, declared));
            } else if undeclared {
                self.near_miss.get_or_insert((member.key, declared));
            }
        }
    }
}

/// Also collects the shapes of the member's value, if that can have members of its own.
fn standing(member: &Member<'_>, rules: &[&MemberRules], inner: &mut Few<ShapeId>) -> Standing {
    let mut standing = Standing::default();
    let mut admit = |shape: ShapeId| {
        if member.value.is_container() && !inner.contains(&shape) {
            inner.push(shape);
        }
        true
    };
    for rules in rules {
        let found = rules.find(member.name);
        standing.named |= found.is_some();
        let mut listed = found.and_then(|named| named.shape).is_some_and(&mut admit);
        for (pattern, shape) in &rules.patterns {
            listed |= pattern.matches(member.key) && admit(*shape);
        }
        standing.admitted |= listed || rules.additional.is_some_and(&mut admit);
    }
    if !standing.admitted {
        for shape in rules.iter().filter_map(|rules| rules.unevaluated) {
            standing.admitted |= admit(shape);
        }
    }
    standing
}
