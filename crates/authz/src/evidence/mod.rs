//! What an auditor receives, in cMCP's formats: chained entries, and signed trace claims.

mod chain;
mod entry;
mod key;
mod seal;
mod verify;

pub(crate) use entry::{
    Decision, Detail, Entry, EntryType, ExceptionNote, GENESIS, Link, timestamp,
};
pub(crate) use key::Signer;
pub(crate) use seal::{Seal, TraceClaim, export};
pub use verify::{Verified, verify_export};
