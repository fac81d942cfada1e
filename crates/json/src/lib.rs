//! JSON that is read once, strictly and in place.
//!
//! A [`Document`] indexes a text without copying it. It refuses what two parsers could read two
//! ways, can be validated against a JSON Schema as it stands, and can lose or swap values while
//! every other byte stays as written.

mod canonical;
mod document;
mod edit;
mod equality;
mod error;
mod fuel;
mod parse;
mod string;
mod text;
mod validation;

pub use canonical::{canonical, canonical_value, sha256_hex};
pub use document::{Document, Elements, Kind, Member, Members, Node};
pub use equality::whole_number;
pub use error::{ParseError, Problem};
pub use parse::MAX_DEPTH;
pub use string::{escapes_in, plain_run, quoted};
pub use text::{Position, Positions, differs_only_by_case, fold_case, printable};
pub use validation::InPlace;
