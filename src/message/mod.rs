//! The words that requests and responses share.

pub(crate) mod handles;
mod headers;
mod keys;
mod refusal;
mod url;

pub(crate) use self::headers::reads_as;
pub use self::headers::{HeaderEdit, HeaderRewrite, Headers};
pub(crate) use self::keys::{
    ALIAS_PREFIX, ENVELOPE_KEYS, case_variant, is_id, is_valid_id, plain_id,
};
pub use self::refusal::LocalReply;
pub(crate) use self::refusal::{Addressee, HEADER_MISMATCH, INVALID_PARAMS, Refusal};
pub(crate) use self::url::RequestUrl;
