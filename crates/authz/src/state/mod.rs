//! What the service remembers between calls. The store keeps the controls and each caller's state
//! as JSON, which an older and a newer release must both be able to read.

mod actor;
mod approval;
mod controls;
mod counter;
mod drift;
mod labels;
mod refusals;
mod session;

use std::sync::Arc;

use jiff::Timestamp;

pub(crate) use actor::Actor;
pub(crate) use approval::{Approval, Need, Undecidable};
pub(crate) use controls::{Controls, Exception};
pub(crate) use counter::Counter;
pub(crate) use drift::{DriftEffect, observed_at};
pub(crate) use labels::{Gain, Labels};
pub(crate) use refusals::Refusals;
pub(crate) use session::{CallerState, Ending, OpenSession, Owner, Regime, Terms};

/// What the service remembers, as one caller's question meets it.
#[derive(Clone)]
pub(crate) struct State {
    pub controls: Arc<Controls>,
    pub labels: Labels,
    pub now: Timestamp,
}
