use std::fmt;

use serde::Serialize;

/// A fault in a bundle, or a warning about it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    pub file: String,
    pub line: Option<usize>,
    pub policy: Option<String>,
    pub message: String,
}

impl Problem {
    pub fn in_file(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { file: file.to_string(), line: None, policy: None, message: message.to_string() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let policy = self.policy.as_ref().map(|id| format!(" policy `{id}`:")).unwrap_or_default();
        let text = format!("{}{line}:{policy} {}", self.file, self.message);
        text.chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => write!(f, "{c}"),
        })
    }
}

/// Every reason why a bundle does not load.
#[derive(Debug, Serialize)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub(crate) fn check(mut problems: Vec<Problem>) -> Result<(), Self> {
        problems.sort();
        problems.dedup();
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the policy bundle does not load:")?;
        self.0.iter().try_for_each(|problem| write!(f, "\n  {problem}"))
    }
}

impl std::error::Error for Problems {}

/// Cedar's message with its advice.
pub(crate) fn describe(diagnostic: &dyn miette::Diagnostic) -> String {
    let labels = diagnostic.labels().into_iter().flatten();
    let notes = labels.filter_map(|span| span.label().map(str::to_owned));
    let notes = notes.chain(diagnostic.help().map(|help| help.to_string()));
    notes.fold(diagnostic.to_string(), |text, note| format!("{text}; {note}"))
}
