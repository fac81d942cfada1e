//! A tool's JSON Schema, with Toolgate's rule for members that it does not declare.

mod assertion;
mod automaton;
mod branch;
mod cost;
mod dialect;
mod explain;
mod graph;
mod listed;
mod names;
mod nullable;
mod pattern;
mod pointers;
mod probe;
mod readings;
mod repair;
mod rewrite;
mod scope;
mod shape;
mod site;
mod slips;
mod undeclared;
mod unevaluated;
mod validate;
mod web_syntax;

use referencing::Draft;
use serde_json::Value;
use toolgate_json::{Document, MAX_DEPTH, Node, printable};

pub use self::probe::AtFault;
pub(crate) use self::probe::Fit;
pub use self::repair::{Mended, Repairs};
use self::shape::ROOT;
pub(crate) use self::shape::Shapes;
use self::undeclared::Sweep;
pub(crate) use self::validate::Fault;

/// The work that one check may take: a few milliseconds, and more in step with the value's size.
const BASE_FUEL: usize = 2_000_000;
const FUEL_PER_BYTE: usize = 16;

/// How many fields are named in a [`Removed`] or a [`Mended`].
const FIELDS_NAMED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Redact,
    Strict,
    Log,
}

/// What a schema describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A misspelt member is refused, since dropping it could make the call more dangerous.
    Arguments,
    Result,
}

#[derive(Debug)]
pub struct Schema {
    shapes: Shapes,
    role: Role,
    /// For a schema that is invalid as written: the text that was compiled in its place.
    corrected: Option<String>,
    corrections: Vec<SchemaError>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at `{pointer}`: {problem}")]
pub struct SchemaError {
    /// A JSON Pointer into the schema.
    pub pointer: String,
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Valid,
    /// The members are now hidden in the document; [`Node::rewrite`] gives the text without them.
    Redacted(Removed),
    /// [`Mode::Log`] lets it pass unchanged.
    Tolerated(Violation),
    Refused(Violation),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removed {
    /// JSON Pointers to the first few, safe to print.
    pub fields: Vec<String>,
    pub count: usize,
}

/// Names a field, escaped and bounded, and what is wrong with it; never its value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

impl Schema {
    /// An invalid schema compiles too if its meaning is plain; see [`Self::corrected`].
    pub fn compile(schema: &Value, role: Role) -> Result<Self, SchemaError> {
        cost::check_pointers(schema)?;
        Self::with_nullable(schema, role).or_else(|error| {
            let (corrected, mut corrections) = slips::correct(schema).ok_or(error)?;
            let mut compiled = Self::with_nullable(&corrected, role)?;
            corrections.append(&mut compiled.corrections);
            Ok(Self { corrected: Some(corrected.to_string()), corrections, ..compiled })
        })
    }

    fn with_nullable(schema: &Value, role: Role) -> Result<Self, SchemaError> {
        let Some(spelt_out) = nullable::spelt_out(schema) else {
            return Self::as_written(schema, role);
        };
        // Spelling it out can take a schema past a limit, which must not fail one that is within.
        Self::as_written(&spelt_out, role).or_else(|SchemaError { problem, .. }| {
            let problem = format!("`nullable: true` is ignored, since with it: {problem}");
            let corrections = vec![SchemaError::new("", problem)];
            Ok(Self { corrections, ..Self::as_written(schema, role)? })
        })
    }

    fn as_written(schema: &Value, role: Role) -> Result<Self, SchemaError> {
        let draft = Draft::Draft202012.detect(schema);
        dialect::check(schema, draft)?;
        let shapes = Shapes::compile(schema, draft)?;
        Ok(Self { shapes, role, corrected: None, corrections: Vec::new() })
    }

    /// Where the schema could not be read as it is written, and how it was read there.
    pub(crate) fn corrections(&self) -> &[SchemaError] {
        &self.corrections
    }

    /// For a schema that is invalid as written, the valid one that it was read as.
    pub fn corrected(&self) -> Option<Value> {
        let document = Document::parse(self.corrected.as_deref()?, MAX_DEPTH).ok()?;
        Some(document.root().to_value())
    }

    /// Mends what no reading of the schema admits, in the JSON text of a call's arguments. `None`
    /// if there is nothing to mend. The result has not been checked.
    pub fn repair(&self, arguments: &str, repairs: Repairs<'_>) -> Option<Mended> {
        repair::mend(&self.shapes, arguments, repairs)
    }

    /// Plain JSON Schema validation, without the rule for undeclared members.
    pub fn validates(&self, value: Node<'_>) -> bool {
        value.metered(fuel_for(value), || self.shapes.matches(ROOT, value)) == Some(true)
    }

    /// Only [`Verdict::Redacted`] leaves the document changed.
    pub fn check(&self, value: Node<'_>, mode: Mode) -> Verdict {
        let mut sweep = Sweep::new(&self.shapes, self.role);
        let valid = self.sweep_and_validate(value, &mut sweep);
        let verdict = self.judge(value, &sweep, valid, mode);
        if !matches!(verdict, Verdict::Redacted(_)) {
            sweep.restore();
        }
        verdict
    }

    /// JSON Pointers, with `*` for any element or member, to objects whose members are all kept.
    pub fn free_form_maps(&self) -> Vec<String> {
        self.shapes.free_form_maps()
    }

    /// `"properties": {}` admits no member at a root, and must not admit more inside a wrapper.
    pub(crate) fn count_as_root(&mut self, member: &'static str) {
        self.shapes.wrapped_root = Some(member);
    }

    fn judge(
        &self,
        value: Node<'_>,
        sweep: &Sweep<'_, '_>,
        valid: Option<bool>,
        mode: Mode,
    ) -> Verdict {
        let field = |node: Node<'_>| printable(&value.pointer_to(node), 200);
        let misspelt = |(key, declared): (Node<'_>, &str)| {
            let declared = printable(declared, 128);
            Violation(format!("`{}` is not a field; write `{declared}`", field(key)))
        };
        // A server may ignore case, and a check that was cut short may have missed such a key.
        // So these two are refused in every mode.
        if let Some(variant) = sweep.case_variant {
            return Verdict::Refused(misspelt(variant));
        }
        let Some(valid) = valid else {
            let violation = Violation("checking it takes more work than the limit allows".into());
            let tolerated = mode == Mode::Log && self.role == Role::Result;
            return if tolerated {
                Verdict::Tolerated(violation)
            } else {
                Verdict::Refused(violation)
            };
        };
        let violation = if let Some(near_miss) = sweep.near_miss {
            misspelt(near_miss)
        } else if !valid {
            explain::first_violation(&self.shapes, value)
        } else if sweep.hidden.is_empty() {
            return Verdict::Valid;
        } else if let Some(key) = sweep.meant {
            Violation(format!(
                "`{}` belongs to an alternative that the value does not fit",
                field(key)
            ))
        } else if let Some(node) = sweep.undecided {
            let field = explain::field_name(&field(node));
            Violation(format!("{field} has undeclared members, and fits no single alternative"))
        } else {
            let named = sweep.hidden.iter().take(FIELDS_NAMED);
            let fields: Vec<_> = named.map(|member| field(member.key)).collect();
            let count = sweep.hidden.len();
            if mode == Mode::Redact {
                return Verdict::Redacted(Removed { fields, count });
            }
            let more = if count > fields.len() { " and more" } else { "" };
            Violation(format!("the schema does not declare `{}`{more}", fields.join("`, `")))
        };
        if mode == Mode::Log { Verdict::Tolerated(violation) } else { Verdict::Refused(violation) }
    }
}

fn fuel_for(value: Node<'_>) -> usize {
    BASE_FUEL.saturating_add(value.span().len().saturating_mul(FUEL_PER_BYTE))
}

impl SchemaError {
    fn new(pointer: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), problem: problem.into() }
    }
}

#[cfg(feature = "jsonschema")]
impl From<jsonschema::ValidationError<'_>> for SchemaError {
    fn from(error: jsonschema::ValidationError<'_>) -> Self {
        let problem = format!("not a usable JSON Schema: {}.", error.masked_with("the value"));
        Self::new(error.instance_path().as_str(), problem)
    }
}

impl From<referencing::Error> for SchemaError {
    fn from(error: referencing::Error) -> Self {
        let remedy = "No reference is fetched: put its target under `$defs`.";
        Self::new("", format!("a reference does not resolve: {error}. {remedy}"))
    }
}
