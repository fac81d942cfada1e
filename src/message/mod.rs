//! The words that requests and responses share.

mod headers;
mod refusal;

pub use self::headers::{HeaderEdit, Headers};
pub use self::refusal::LocalReply;
pub(crate) use self::refusal::{Addressee, HEADER_MISMATCH, INVALID_PARAMS, Refusal};
