//! What a policy names and reads, and which tools it can apply to.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::pst::{BinaryOp, Clause, Expr, Literal, PatternElem, Var};
use cedar_policy::{ActionConstraint, EntityUid, Policy, ResourceConstraint};

use crate::{CALL_TOOL, EXCEPTION, READ, READ_ACTIONS, action_of};

/// A variable and the attributes after it, such as `context.arguments.limit`.
pub(crate) type AttributePath = Vec<String>;

#[derive(Default)]
pub(crate) struct Analysis {
    /// The only actions that the policy can apply to; `None` for all.
    pub actions: Option<BTreeSet<String>>,
    /// The only server that it can apply to.
    pub server: Option<String>,
    /// The root's members are Cedar's variables.
    pub reads: Reads,
    pub paths: BTreeSet<AttributePath>,
    /// Each string that an attribute, or one of its elements, is compared with.
    pub comparisons: Vec<(AttributePath, String)>,
    pub patterns: Vec<(AttributePath, Vec<PatternElem>)>,
    /// For each comparison with a number, the nearest value of the attribute that satisfies it.
    pub thresholds: Vec<(AttributePath, i64)>,
    /// Entity literals, as type and id.
    pub entities: BTreeSet<(String, String)>,
    /// It has an `in` whose left side is no variable, such as `Tool::"b" in Server::"…"`.
    pub places_literals: bool,
    /// Constructs that cannot be checked.
    pub faults: Vec<String>,
}

/// The part of a value that policies look at. A leaf that is not `whole` is only tested by `has`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reads {
    pub whole: bool,
    pub members: BTreeMap<String, Reads>,
}

impl Reads {
    /// What is read of a member; `None` if nothing is.
    pub fn of(&self, name: &str) -> Option<&Self> {
        if self.whole { Some(self) } else { self.members.get(name) }
    }

    pub fn arguments(&self) -> Option<&Self> {
        self.of("context")?.of("arguments")
    }

    pub fn merge(&mut self, other: &Self) {
        self.whole |= other.whole;
        for (name, reads) in &other.members {
            self.members.entry(name.clone()).or_default().merge(reads);
        }
    }
}

impl Analysis {
    pub fn of(policy: &Policy) -> Self {
        let literals = policy.entity_literals();
        let entities = literals.iter().map(|uid| (uid.type_name().to_string(), id(uid))).collect();
        let mut analysis = Self { entities, ..Self::default() };
        analysis.read_head(policy);
        match policy.to_pst() {
            Ok(tree) => tree.body().clauses().iter().for_each(|clause| match clause {
                Clause::When(condition) => {
                    analysis.narrow(actions_satisfying(condition));
                    analysis.visit(condition);
                }
                Clause::Unless(condition) => analysis.visit(condition),
            }),
            Err(error) => analysis.faults.push(error.to_string()),
        }
        analysis
    }

    /// The policy is only for tools that an exception admits, whose names nobody knows.
    pub fn is_only_for_exceptions(&self) -> bool {
        self.names_exception() && self.actions.as_ref().is_some_and(|actions| actions.len() == 1)
    }

    pub fn can_apply_to(&self, action: &str) -> bool {
        self.actions.as_ref().is_none_or(|actions| actions.contains(action))
    }

    fn names_exception(&self) -> bool {
        self.actions.as_ref().is_some_and(|actions| actions.contains(EXCEPTION))
    }

    /// The ids of the entities of this type that the policy names.
    pub fn named<'a>(&'a self, entity_type: &'a str) -> impl Iterator<Item = &'a str> {
        self.entities.iter().filter(move |(t, _)| t == entity_type).map(|(_, id)| id.as_str())
    }

    fn read_head(&mut self, policy: &Policy) {
        self.actions = match policy.action_constraint() {
            ActionConstraint::Any => None,
            ActionConstraint::Eq(action) => Some([id(&action)].into()),
            ActionConstraint::In(actions) => without_group(actions.iter().map(id).collect()),
        };
        if let ResourceConstraint::Eq(uid)
        | ResourceConstraint::In(uid)
        | ResourceConstraint::IsIn(_, uid) = policy.resource_constraint()
        {
            match uid.type_name().basename() {
                "Tool" => self.narrow(Some([action_of(&id(&uid)).to_owned()].into())),
                "Server" => self.server = Some(id(&uid)),
                _ => {}
            }
        }
    }

    fn narrow(&mut self, actions: Option<BTreeSet<String>>) {
        self.actions = both(self.actions.take(), actions);
    }

    fn visit(&mut self, expr: &Expr) {
        if let Some(path) = path_of(expr) {
            return self.note(path, true);
        }
        match expr {
            Expr::Literal(_) => {}
            Expr::HasAttr { expr, attrs } => match path_of(expr) {
                Some(mut path) => {
                    path.extend(attrs.iter().map(ToString::to_string));
                    self.note(path, false);
                }
                None => self.faults.push(
                    "`has` must follow `principal`, `resource`, `context` or an attribute of \
                     theirs, so that its name can be checked"
                        .into(),
                ),
            },
            Expr::BinaryOp { op, left, right } => {
                use BinaryOp::{Contains, ContainsAll, ContainsAny, Eq, In, NotEq};
                self.places_literals |= *op == In && path_of(left).is_none();
                for (one, other, side) in [(left, right, 1), (right, left, -1)] {
                    if let (Some(path), Some(step), Expr::Literal(Literal::Long(number))) =
                        (path_of(one), step_of(op), &**other)
                    {
                        self.thresholds.push((path, number.saturating_add(step * side)));
                    }
                    if let (Eq | NotEq | Contains | ContainsAll | ContainsAny, Some(path)) =
                        (op, path_of(one))
                    {
                        let texts = literals(other).into_iter().flatten().filter_map(string);
                        self.comparisons.extend(texts.map(|text| (path.clone(), text.to_owned())));
                    }
                    self.visit(one);
                }
            }
            Expr::Like { expr, pattern } => {
                self.patterns.extend(path_of(expr).map(|path| (path, pattern.clone())));
                self.visit(expr);
            }
            Expr::UnaryOp { expr, .. } | Expr::GetAttr { expr, .. } => self.visit(expr),
            Expr::Is { expr, in_expr, .. } => {
                self.places_literals |= in_expr.is_some() && path_of(expr).is_none();
                in_expr.iter().chain([expr]).for_each(|part| self.visit(part));
            }
            Expr::IfThenElse { cond, then_expr, else_expr } => {
                [cond, then_expr, else_expr].into_iter().for_each(|part| self.visit(part));
            }
            Expr::Set(elements) => elements.iter().for_each(|element| self.visit(element)),
            Expr::Record(members) => members.values().for_each(|member| self.visit(member)),
            Expr::VariadicOp { left, rights, .. } => {
                rights.iter().chain([left]).for_each(|part| self.visit(part));
            }
            _ => self.faults.push("Toolgate does not support one of its expressions".into()),
        }
    }

    fn note(&mut self, path: AttributePath, whole: bool) {
        let mut reads = &mut self.reads;
        for name in &path {
            reads = reads.members.entry(name.clone()).or_default();
        }
        // An entity is compared by its id, which reads none of its attributes.
        reads.whole |= whole && (path.len() > 1 || path == ["context"]);
        self.paths.insert(path);
    }
}

/// How far above its right side a comparison's left side first satisfies it.
fn step_of(comparison: &BinaryOp) -> Option<i64> {
    match comparison {
        BinaryOp::Greater => Some(1),
        BinaryOp::Less => Some(-1),
        BinaryOp::Eq | BinaryOp::NotEq | BinaryOp::LessEq | BinaryOp::GreaterEq => Some(0),
        _ => None,
    }
}

/// The only actions for which `condition` can hold, where it plainly says so.
fn actions_satisfying(condition: &Expr) -> Option<BTreeSet<String>> {
    let Expr::BinaryOp { op, left, right } = condition else { return None };
    let (subject, values) = match op {
        BinaryOp::And => return both(actions_satisfying(left), actions_satisfying(right)),
        BinaryOp::Or => return Some(&actions_satisfying(left)? | &actions_satisfying(right)?),
        BinaryOp::Eq | BinaryOp::In => (path_of(left)?, literals(right)?),
        BinaryOp::Contains => (path_of(right)?, literals(left)?),
        _ => return None,
    };
    let action = |value: &Literal| match value {
        Literal::String(tool) if subject == ["resource", "tool_name"] => {
            Some(action_of(tool).to_owned())
        }
        Literal::EntityUID(uid) if subject == ["action"] => Some(uid.eid.to_string()),
        Literal::EntityUID(uid) if subject == ["resource"] && uid.ty.to_string() == "Tool" => {
            Some(action_of(&uid.eid).to_owned())
        }
        _ => None,
    };
    without_group(values.into_iter().map(action).collect::<Option<_>>()?)
}

fn both(a: Option<BTreeSet<String>>, b: Option<BTreeSet<String>>) -> Option<BTreeSet<String>> {
    let (Some(a), Some(b)) = (&a, &b) else { return a.or(b) };
    let mut common = a & b;
    // An excepted tool can have any name, so a test of the name does not rule its action out.
    if a.contains(EXCEPTION) || b.contains(EXCEPTION) {
        common.insert(EXCEPTION.into());
    }
    Some(common)
}

fn without_group(mut actions: BTreeSet<String>) -> Option<BTreeSet<String>> {
    if actions.remove(READ) {
        actions.extend(READ_ACTIONS.map(str::to_owned));
    }
    (!actions.contains(CALL_TOOL)).then_some(actions)
}

fn path_of(expr: &Expr) -> Option<AttributePath> {
    let variable = match expr {
        Expr::Var(Var::Principal) => "principal",
        Expr::Var(Var::Action) => "action",
        Expr::Var(Var::Resource) => "resource",
        Expr::Var(Var::Context) => "context",
        Expr::GetAttr { expr, attr } => {
            let mut path = path_of(expr)?;
            path.push(attr.to_string());
            return Some(path);
        }
        _ => return None,
    };
    Some(vec![variable.to_owned()])
}

/// A literal, or the elements of a set of nothing but literals.
fn literals(expr: &Expr) -> Option<Vec<&Literal>> {
    fn literal(expr: &Expr) -> Option<&Literal> {
        if let Expr::Literal(literal) = expr { Some(literal) } else { None }
    }
    match expr {
        Expr::Set(elements) => elements.iter().map(|element| literal(element)).collect(),
        other => Some(vec![literal(other)?]),
    }
}

fn string(literal: &Literal) -> Option<&str> {
    if let Literal::String(text) = literal { Some(text) } else { None }
}

fn id(uid: &EntityUid) -> String {
    uid.id().unescaped().to_owned()
}
