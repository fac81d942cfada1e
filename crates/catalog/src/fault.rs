use std::fmt;

use toolgate_json::{Node, Position, printable};

/// How many faults a [`LoadError`] spells out when displayed.
const FAULTS_SHOWN: usize = 10;

/// Something wrong with a catalog. All of its texts are safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// `None` for a fault that has no place in the text.
    pub position: Option<Position>,
    /// The entry's `tool_name`, or its number if it has none.
    pub entry: Option<String>,
    /// A dotted path within the entry.
    pub field: Option<String>,
    /// The problem, and its remedy.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(position) = self.position {
            write!(f, "{position}: ")?;
        }
        if let Some(entry) = &self.entry {
            write!(f, "entry `{entry}`: ")?;
        }
        if let Some(field) = &self.field {
            write!(f, "{field}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Every fault of a catalog, in the order of the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError {
    pub faults: Vec<Fault>,
}

impl LoadError {
    pub(crate) fn single(position: Option<Position>, message: String) -> Self {
        Self { faults: vec![Fault { position, entry: None, field: None, message }] }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the catalog is invalid")?;
        for (count, fault) in self.faults.iter().take(FAULTS_SHOWN).enumerate() {
            write!(f, "{} {fault}", if count == 0 { ":" } else { " |" })?;
        }
        match self.faults.len().saturating_sub(FAULTS_SHOWN) {
            0 => Ok(()),
            more => write!(f, " | and {more} more; `toolgate catalog check` lists them all"),
        }
    }
}

impl std::error::Error for LoadError {}

/// A fault within one entry or definition, before it has a line and an entry's name.
pub(crate) struct Flaw {
    pub offset: usize,
    pub field: Option<String>,
    pub message: String,
}

impl Flaw {
    /// A flaw at the JSON Pointer `pointer` in `root`, or as near to it as exists.
    pub fn at(root: Node<'_>, pointer: &str, message: impl AsRef<str>) -> Self {
        let steps: Vec<String> =
            pointer.split('/').skip(1).map(|s| s.replace("~1", "/").replace("~0", "~")).collect();
        let mut nearest = root;
        for step in &steps {
            match nearest.get(step).or_else(|| nearest.elements().nth(step.parse().ok()?)) {
                Some(child) => nearest = child,
                None => break,
            }
        }
        Self {
            offset: nearest.span().start,
            field: (!steps.is_empty()).then(|| printable(&steps.join("."), 200)),
            message: printable(message.as_ref(), 600),
        }
    }
}
