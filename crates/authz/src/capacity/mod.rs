//! Memory and threads, shared so that no caller can take another's part.

mod lane;
mod room;

pub(crate) use lane::{Awaited, Lane};
pub(crate) use room::{Room, Share};
