//! Makes and edits catalogs, and compares them with what servers list.

pub mod changes;
pub mod draft;
pub mod entry;
pub mod import;
pub mod source;
pub mod warnings;
