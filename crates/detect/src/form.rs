//! One way in which a detector's data is written.

use std::ops::Range;

use regex_automata::Input;
use regex_automata::meta::{BuildError, Regex};

const MAX_AUTOMATON_BYTES: usize = 1 << 20;

/// Checks what a pattern cannot, and tells where the match ends. It refuses only short candidates,
/// since the search goes on inside a refused one.
pub(crate) type Confirm = fn(text: &str, candidate: Range<usize>) -> Option<usize>;

#[derive(Clone)]
pub(crate) struct Form {
    regex: Regex,
    confirm: Confirm,
}

pub(crate) fn as_found(_: &str, candidate: Range<usize>) -> Option<usize> {
    Some(candidate.end)
}

pub(crate) fn compile(patterns: &[&str]) -> Result<Regex, Box<BuildError>> {
    let config = Regex::config().nfa_size_limit(Some(patterns.len() * MAX_AUTOMATON_BYTES));
    Ok(Regex::builder().configure(config).build_many(patterns)?)
}

impl Form {
    /// The pattern must not match the empty text.
    pub fn new(pattern: &str, confirm: Confirm) -> Result<Self, Box<BuildError>> {
        Ok(Self { regex: compile(&[pattern])?, confirm })
    }

    pub fn matches(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let mut from = 0;
        std::iter::from_fn(move || {
            loop {
                let candidate = self.regex.find(Input::new(text).range(from..))?.range();
                let start = candidate.start;
                if let Some(end) = (self.confirm)(text, candidate) {
                    from = end;
                    return Some(start..end);
                }
                // Nothing that needs confirming starts in the middle of a word.
                let word = text.get(start..)?.bytes().take_while(u8::is_ascii_alphanumeric);
                from = start + word.count().max(1);
            }
        })
    }
}
