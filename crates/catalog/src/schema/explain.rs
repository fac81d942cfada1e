//! Tells a model which field to fix, without quoting its value.

use std::fmt;

use jsonschema_value::types::{JsonType, JsonTypeSet};
use toolgate_json::{Node, printable, quoted};

use super::Violation;
use super::assertion::Assertion;
use super::pointers::step;
use super::shape::{Contains, ROOT, ShapeId, Shapes};
use super::validate::{Aim, Fault, Problem, Validation};

/// Finding the fault gets less fuel than the verdict did, since the refusal stands without it.
const FUEL: usize = 500_000;
/// How many branches of a failed union get to say why, apart from their types.
const PROBLEMS_NAMED: usize = 4;

pub(super) fn first_violation(shapes: &Shapes, value: Node<'_>) -> Violation {
    let found = value.metered(FUEL, || causes(&mut Validation::new(shapes), ROOT, value));
    let found = found.unwrap_or_default();
    let Some(first) = found.first() else {
        return Violation("it does not match the schema".into());
    };
    let field = field_name(&printable(&value.pointer_to(first.value), 200));
    Violation(format!("{field}: {}", printable(&describe(&found), 300)))
}

/// The JSON Pointer of the first fault, and what is wrong there.
pub(super) fn first_fault(shapes: &Shapes, value: Node<'_>) -> Option<(String, String)> {
    let found = causes(&mut Validation::new(shapes), ROOT, value);
    Some((value.pointer_to(found.first()?.value), describe(&found)))
}

/// The JSON Pointer of a wrong or missing member. Of a failed union, that of the branch which got
/// furthest into the value. `None` too if finding it takes too much work.
pub(super) fn field_at_fault(shapes: &Shapes, value: Node<'_>) -> Option<String> {
    let fault = value.metered(FUEL, || deepest(&mut Validation::new(shapes), ROOT, value))??;
    let pointer = value.pointer_to(fault.value);
    Some(fault.missing_member().map_or_else(|| pointer.clone(), |name| step(&pointer, name)))
}

pub(super) fn field_name(pointer: &str) -> String {
    if pointer.is_empty() { "the top level".into() } else { format!("`{pointer}`") }
}

/// Faults of one value. Of a failed union, those of the meant branches that got furthest into it.
fn causes<'s, 'v>(
    validation: &mut Validation<'s, 'v>,
    id: ShapeId,
    value: Node<'v>,
) -> Vec<Fault<'s, 'v>> {
    let own = validation.faults(id, value, Aim::FirstFault);
    let Some(&Fault { value, problem: Problem::NoAlternative(branches) }) = own.first() else {
        return own;
    };
    let branches = match meant_branches(validation, branches, value) {
        Ok(meant) => meant,
        Err(wrong_tag) => return wrong_tag,
    };
    let mut furthest: Vec<_> =
        branches.iter().flat_map(|id| value.nested(|| causes(validation, *id, value))).collect();
    let deepest = furthest.iter().map(|cause| depth(value, cause.value)).max();
    furthest.retain(|cause| Some(depth(value, cause.value)) == deepest);
    match furthest.split_first() {
        Some((first, rest)) if rest.iter().all(|it| it.value.span() == first.value.span()) => {
            furthest
        }
        _ => own,
    }
}

/// Leaves out the branches that a tag such as `"kind": "card"` speaks against, so that no model is
/// told to change a tag that it meant. The error has the faults of a tag that no branch allows.
fn meant_branches<'s, 'v>(
    validation: &mut Validation<'s, 'v>,
    branches: &[ShapeId],
    value: Node<'v>,
) -> Result<Vec<ShapeId>, Vec<Fault<'s, 'v>>> {
    let shapes = validation.shapes;
    let mut meant = branches.to_vec();
    for member in value.members().take_while(|member| member.key.spend(1)) {
        let tag_of = |id: &ShapeId| shapes.tag_of(*id, member.name, value);
        let tags: Vec<_> = meant.iter().filter_map(tag_of).collect();
        if tags.len() < 2 {
            continue;
        }
        if !tags.iter().any(|tag| validation.fits(*tag, member.value)) {
            let faults = |tag: &ShapeId| validation.faults(*tag, member.value, Aim::FirstFault);
            return Err(tags.iter().flat_map(faults).collect());
        }
        meant.retain(|id| tag_of(id).is_none_or(|tag| validation.fits(tag, member.value)));
    }
    Ok(meant)
}

fn deepest<'s, 'v>(
    validation: &mut Validation<'s, 'v>,
    id: ShapeId,
    value: Node<'v>,
) -> Option<Fault<'s, 'v>> {
    let own = validation.faults(id, value, Aim::FirstFault).pop()?;
    let Fault { value, problem: Problem::NoAlternative(branches) } = own else { return Some(own) };
    let each = branches.iter().filter_map(|id| value.nested(|| deepest(validation, *id, value)));
    each.max_by_key(|it| depth(value, it.value) + usize::from(it.missing_member().is_some()))
        .or(Some(own))
}

/// How many levels below `outer` a value is.
fn depth<'v>(outer: Node<'v>, inner: Node<'v>) -> usize {
    let holder = |parent: &Node<'v>| {
        let children = parent.elements().chain(parent.members().map(|member| member.value));
        let mut children = children.take_while(|child| child.spend(1));
        children.find(|child| child.span().end >= inner.span().end)
    };
    let path = std::iter::successors(Some(outer), holder);
    path.take_while(|node| node.span().start < inner.span().start).count()
}

fn describe(causes: &[Fault<'_, '_>]) -> String {
    if let [only] = causes {
        return only.problem.to_string();
    }
    let mut types = JsonTypeSet::empty();
    let mut problems = Vec::new();
    for cause in causes {
        match &cause.problem {
            Problem::Type(admitted) => types = types.union(*admitted),
            problem if problems.len() < PROBLEMS_NAMED => {
                let problem = problem.to_string();
                if !problems.contains(&problem) {
                    problems.push(problem);
                }
            }
            _ => {}
        }
    }
    let of_types = Problem::Type(types).to_string();
    if problems.is_empty() {
        return of_types;
    }
    if !types.is_empty() {
        problems.push(of_types);
    }
    format!("it fits no alternative: {}", problems.join("; "))
}

impl<'s> Fault<'s, '_> {
    pub fn missing_member(&self) -> Option<&'s str> {
        match self.problem {
            Problem::Missing(name) => Some(name),
            Problem::Unmet(Assertion::Needs { required, .. }) => Some(required),
            _ => None,
        }
    }

    pub fn is_of_type(&self) -> bool {
        matches!(self.problem, Problem::Type(_))
    }

    pub fn is_unexpected(&self) -> bool {
        matches!(self.problem, Problem::Unexpected)
    }
}

impl Shapes {
    pub(crate) fn all_faults<'s, 'v>(&'s self, value: Node<'v>) -> Vec<Fault<'s, 'v>> {
        Validation::new(self).faults(ROOT, value, Aim::AllFaults)
    }
}

impl fmt::Display for Problem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type(types) if !types.is_empty() => {
                let has_numbers = types.contains(JsonType::Number);
                let named = if has_numbers { types.remove(JsonType::Integer) } else { *types };
                let names: Vec<_> = named.iter().map(|name| quoted(name.as_str())).collect();
                write!(f, "the value is not of type {}", names.join(" or "))
            }
            Self::Type(_) | Self::Unexpected => write!(f, "the schema allows no value here"),
            Self::Unmet(assertion) => assertion.fmt(f),
            Self::Missing(name) => write!(f, "{} is a required property", quoted(name)),
            Self::Contains(Contains { fewest, most: None, .. }) => {
                write!(f, "at least {fewest} of the items must fit `contains`")
            }
            Self::Contains(Contains { fewest, most: Some(most), .. }) => {
                write!(f, "from {fewest} to {most} of the items must fit `contains`")
            }
            Self::NoAlternative(_) => write!(f, "the value fits no alternative"),
            Self::SeveralAlternatives => write!(f, "the value fits several branches of `oneOf`"),
            Self::Negated => write!(f, "the value fits what `not` rules out"),
        }
    }
}
