//! What the service remembers between calls. The store keeps these types as JSON, so an older and
//! a newer release must both be able to read them.

mod controls;
mod session;

pub(crate) use controls::{Controls, Exception};
pub(crate) use session::{CallerState, Ending, OpenSession, Owner, Regime, Terms};
