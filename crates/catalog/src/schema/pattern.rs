//! The `pattern` keyword, with its work paid for in fuel.
//!
//! Most patterns run as an automaton. Those with look-around or back-references backtrack, and a
//! limit on each match would not bound a body of many strings. So a match is tried under rising
//! limits, each paid for before it runs.

use std::sync::OnceLock;

use fancy_regex::{Expr, LookAround, Regex, RegexBuilder};
use jsonschema_regex::{RepeatedClass, Search, search_form, split_leading_lookaheads};
use toolgate_json::Node;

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
    /// `^X{m,n}$`, with a count that is too large for an automaton.
    Counted(Box<RepeatedClass>),
    /// Look-aheads at the start and what follows them, none of which backtracks by itself.
    Parts(Vec<Engine>),
    Backtracking(Box<Backtracking>),
}

#[derive(Debug)]
struct Backtracking {
    translated: String,
    attempts: [OnceLock<Option<Regex>>; BACKTRACK_LIMITS.len()],
    /// Between two backtracks, the bytes read are at most the string's length to this power.
    degree: u32,
    /// How many places in the pattern one byte can be tried at.
    width: usize,
}

impl Pattern {
    pub fn compile(source: &str) -> Option<Self> {
        let engine = Engine::compile(source).or_else(|| Engine::compile(&standardized(source)))?;
        Some(Self { source: source.to_owned(), engine })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn is_linear(&self) -> bool {
        matches!(self.engine, Engine::Linear(_))
    }

    pub fn matches(&self, text: Node<'_>) -> bool {
        self.engine.matches(text)
    }
}

impl Engine {
    fn compile(source: &str) -> Option<Self> {
        let translated = jsonschema_regex::to_rust_regex(source).ok()?;
        if let Some(automaton) = Automaton::compile(&translated) {
            return Some(Self::Linear(Box::new(automaton)));
        }
        let backtracking = |text: &str| Backtracking::compile(text).map(Self::Backtracking);
        Self::in_parts(source).or_else(|| match search_form(source, &translated) {
            Some(Search::RepeatedClass(class)) => Some(Self::Counted(Box::new(class))),
            Some(Search::Collapsed(shorter)) => backtracking(&shorter),
            None => backtracking(&translated),
        })
    }

    fn in_parts(source: &str) -> Option<Self> {
        let compile = |part: &String| {
            Self::compile(part).filter(|engine| !matches!(engine, Self::Backtracking(_)))
        };
        split_leading_lookaheads(source)?
            .iter()
            .map(compile)
            .collect::<Option<_>>()
            .map(Self::Parts)
    }

    fn matches(&self, text: Node<'_>) -> bool {
        match self {
            Self::Linear(automaton) => automaton.matches(text),
            Self::Counted(class) => {
                text.pay_to_read() && text.as_str().is_some_and(|text| class.is_match(&text))
            }
            Self::Parts(parts) => parts.iter().all(|part| part.matches(text)),
            Self::Backtracking(backtracking) => backtracking.matches(text),
        }
    }
}

impl Backtracking {
    fn compile(translated: &str) -> Option<Box<Self>> {
        Regex::new(translated).ok()?;
        let tree = Expr::parse_tree(translated).ok()?;
        Some(Box::new(Self {
            translated: translated.to_owned(),
            attempts: Default::default(),
            degree: 1 + repeated_look_arounds(&tree.expr, false),
            width: overlapping_counts(&tree.expr, &mut false),
        }))
    }

    fn matches(&self, value: Node<'_>) -> bool {
        let Some(text) = value.as_str().filter(|_| value.pay_to_read()) else { return false };
        let length = value.span().len();
        let price = UNITS_PER_BACKTRACK + length.saturating_pow(self.degree) / BYTES_PER_UNIT;
        let scan = length.saturating_mul(self.width.min(length)).saturating_mul(UNITS_PER_PLACE);
        for (regex, limit) in self.attempts.iter().zip(BACKTRACK_LIMITS) {
            if !value.spend(limit.saturating_mul(price).saturating_add(scan)) {
                break;
            }
            let build = || RegexBuilder::new(&self.translated).backtrack_limit(limit).build().ok();
            let Some(regex) = regex.get_or_init(build) else { break };
            if let Ok(matches) = regex.is_match(&*text) {
                return matches;
            }
        }
        // A plain "no match" would count as a pass under `not`.
        value.spend(usize::MAX)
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
