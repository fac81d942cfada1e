//! Why a text could not be read.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at byte {offset}")]
pub struct ParseError {
    pub problem: Problem,
    pub offset: usize,
}

/// Messages name keys, escaped and bounded, and never quote a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("the text ends early")]
    Truncated,
    #[error("data after the JSON value")]
    TrailingData,
    #[error("a comma before the closing bracket")]
    TrailingComma,
    #[error("a comment, which JSON does not allow")]
    Comment,
    #[error("a byte order mark")]
    ByteOrderMark,
    #[error("an unescaped control character in a string")]
    ControlCharacter,
    #[error("an invalid escape")]
    InvalidEscape,
    #[error("half of a surrogate pair")]
    LoneSurrogate,
    #[error("a number too large or too small for a double")]
    NumberOutOfRange,
    #[error("duplicate key `{0}`")]
    DuplicateKey(String),
    #[error("nesting deeper than {0} levels")]
    TooDeep(usize),
    #[error("more than 4 GiB of text")]
    TooLong,
}
