//! What the service remembers between calls. The store keeps the controls and each caller's state
//! as JSON, which an older and a newer release must both be able to read.

mod controls;
mod drift;
mod session;

use jiff::Timestamp;

pub(crate) use controls::{Controls, Exception};
pub(crate) use drift::{DriftEffect, observed_at};
pub(crate) use session::{CallerState, Ending, OpenSession, Owner, Regime, Terms};

/// What the service remembers, as one caller's question meets it.
#[derive(Clone, Copy)]
pub(crate) struct State<'a> {
    pub controls: &'a Controls,
    pub labels: &'a [String],
    pub now: Timestamp,
}
