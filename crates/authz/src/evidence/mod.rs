//! What an auditor receives, in cMCP's formats: chained entries, and signed claims about them.

mod chain;
mod claim;
mod entry;
mod key;
mod verify;

pub(crate) use claim::{Seal, export};
pub(crate) use entry::{
    Decision, Detail, Entry, EntryType, ExceptionNote, GENESIS, Link, timestamp,
};
pub(crate) use key::Signer;
pub use verify::{Verified, verify_export};
