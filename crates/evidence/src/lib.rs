//! What an auditor receives, in cMCP's formats: chained entries, and signed trace claims.
//!
//! There is no I/O here: times, ids and the key are passed in.

mod chain;
mod entry;
mod key;
mod seal;
mod verify;

pub use entry::{
    ApproverNote, Decision, Detail, DetectionNote, Entry, EntryType, ExceptionNote, GENESIS, Link,
    timestamp,
};
pub use key::{KeyError, Signer};
pub use seal::{Seal, TraceClaim, export};
pub use verify::{Verified, verify_export};
