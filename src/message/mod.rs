//! The words that requests and responses share.

mod headers;
mod keys;
mod refusal;
mod url;

pub use self::headers::{HeaderEdit, Headers};
pub(crate) use self::keys::{ENVELOPE_KEYS, case_variant, is_valid_id};
pub use self::refusal::LocalReply;
pub(crate) use self::refusal::{Addressee, HEADER_MISMATCH, INVALID_PARAMS, Refusal};
pub(crate) use self::url::RequestUrl;
