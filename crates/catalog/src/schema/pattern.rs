//! The `pattern` keyword, with its work paid for in fuel.
//!
//! Most patterns run as an automaton. Those with look-around or back-references backtrack, and a
//! limit on each match would not bound a body of many strings. So a match is tried under rising
//! limits, each paid for before it runs.

use std::sync::OnceLock;

use fancy_regex::{Expr, LookAround};
use jsonschema::error::ValidationErrorKind;
use jsonschema::paths::Location;
use jsonschema::{FancyRegex, Keyword, PatternOptions, ValidationError, Validator};
use serde_json::{Map, Value, json};
use toolgate_json::{InPlace, Kind, Node};

use super::automaton::Automaton;
use super::web_syntax::standardized;

const BACKTRACK_LIMITS: [usize; 5] = [16, 128, 1024, 8192, 65536];

/// A backtrack takes about as long as this many looks at a value.
const UNITS_PER_BACKTRACK: usize = 16;
/// It may also scan the whole string; this many bytes of that cost one unit.
const BYTES_PER_UNIT: usize = 16;
/// For each byte, and each place in a counted repetition that it can be tried at.
const UNITS_PER_PLACE: usize = 2;

#[derive(Debug)]
pub(super) struct Pattern {
    source: String,
    engine: Engine,
}

#[derive(Debug)]
enum Engine {
    Linear(Box<Automaton>),
    Backtracking {
        attempts: Box<[OnceLock<Option<Validator<InPlace>>>; BACKTRACK_LIMITS.len()]>,
        /// Between two backtracks, the bytes read are at most the string's length to this power.
        degree: u32,
        /// How many places in the pattern one byte can be tried at.
        width: usize,
    },
}

pub(super) fn keyword<'a>(
    _: &'a Map<String, Value>,
    source: &'a Value,
    _: Location,
) -> Result<Box<dyn for<'i> Keyword<'i, InPlace>>, ValidationError<'a>> {
    match source.as_str().and_then(Pattern::compile) {
        Some(pattern) => Ok(Box::new(pattern)),
        None => Err(ValidationError::schema("the pattern is invalid, or too large")),
    }
}

impl Pattern {
    pub fn compile(source: &str) -> Option<Self> {
        Self::compile_standard(source).or_else(|| Self::compile_standard(&standardized(source)))
    }

    fn compile_standard(source: &str) -> Option<Self> {
        let translated = jsonschema_regex::to_rust_regex(source).ok()?;
        let engine = match Automaton::compile(&translated) {
            Some(automaton) => Engine::Linear(Box::new(automaton)),
            None => {
                build(source, PatternOptions::fancy_regex())?;
                let tree = Expr::parse_tree(&translated).ok()?;
                let degree = 1 + repeated_look_arounds(&tree.expr, false);
                let width = overlapping_counts(&tree.expr, &mut false);
                Engine::Backtracking { attempts: Box::default(), degree, width }
            }
        };
        Some(Self { source: source.to_owned(), engine })
    }

    pub fn is_linear(&self) -> bool {
        matches!(self.engine, Engine::Linear(_))
    }

    pub fn matches(&self, text: Node<'_>) -> bool {
        let (attempts, degree, width) = match &self.engine {
            Engine::Linear(automaton) => return automaton.matches(text),
            Engine::Backtracking { attempts, degree, width } => (attempts, *degree, *width),
        };
        let length = text.span().len();
        let price = UNITS_PER_BACKTRACK + length.saturating_pow(degree) / BYTES_PER_UNIT;
        let scan = length.saturating_mul(width.min(length)).saturating_mul(UNITS_PER_PLACE);
        for (validator, limit) in attempts.iter().zip(BACKTRACK_LIMITS) {
            if !text.spend(limit.saturating_mul(price).saturating_add(scan)) {
                break;
            }
            let options = PatternOptions::fancy_regex().backtrack_limit(limit);
            let Some(validator) = validator.get_or_init(|| build(&self.source, options)) else {
                break;
            };
            match validator.validate(text).as_ref().map_err(ValidationError::kind) {
                Ok(()) => return true,
                Err(ValidationErrorKind::Pattern { .. }) => return false,
                Err(_) => {}
            }
        }
        // A plain "no match" would count as a pass under `not`.
        text.spend(usize::MAX)
    }
}

/// How deeply they nest. One that succeeds can scan the string in every round, with no backtrack.
fn repeated_look_arounds(expr: &Expr, repeated: bool) -> u32 {
    let (own, repeated) = match expr {
        Expr::LookAround(_, LookAround::LookAhead | LookAround::LookBehind) => {
            (repeated.into(), false)
        }
        Expr::Repeat { hi: 2.., .. } => (0, true),
        _ => (0, repeated),
    };
    let inner = expr.children_iter().map(|child| repeated_look_arounds(child, repeated));
    own + inner.max().unwrap_or(0)
}

/// After an open-ended repetition, all the rounds of a counted one can be under way at once.
fn overlapping_counts(expr: &Expr, after_open: &mut bool) -> usize {
    match expr {
        Expr::LookAround(inner, _) => overlapping_counts(inner, &mut false),
        Expr::Repeat { child, lo, hi, .. } => {
            let is_open = *hi == usize::MAX;
            let rounds = if is_open { *lo } else { *hi };
            let overlaps = *after_open && rounds > 1;
            *after_open |= is_open;
            let inner = overlapping_counts(child, after_open);
            if overlaps { rounds.saturating_mul(inner.max(1)) } else { inner }
        }
        _ => expr
            .children_iter()
            .map(|child| overlapping_counts(child, after_open))
            .fold(0, usize::saturating_add),
    }
}

fn build(source: &str, engine: PatternOptions<FancyRegex>) -> Option<Validator<InPlace>> {
    let options = jsonschema::options_for().offline().with_pattern_options(engine);
    options.build(&json!({ "pattern": source })).ok()
}

impl<'i> Keyword<'i, InPlace> for Pattern {
    fn validate(&self, value: Node<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        Err(ValidationError::custom(format!("the value does not match {}", self.source)))
    }

    fn is_valid(&self, value: Node<'i>) -> bool {
        value.kind() != Kind::String || self.matches(value)
    }
}
