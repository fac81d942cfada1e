//! Finds secrets and personal data in JSON, in time that is linear in its size.
//!
//! [`Detectors`] holds what an operator configured, and a [`Scan`] applies it to one message.
//! Nothing here returns a value that matched.

mod builtin;
mod config;
mod detectors;
mod escapes;
mod form;
mod pattern;
mod scan;

pub use config::{Action, Builtin, Detector, Direction};
pub use detectors::Detectors;
pub use scan::{Hit, Scan};
