//! The console: pages for approvers, auditors and admins, at `/console/` on the admin port.
//!
//! `sign_in` gives a browser a cookie. `routes` turns a request with that cookie into a `Visit`,
//! checks its role, and hands it to one of the `screens`. A screen changes things only through the
//! admin routes' own handlers.

mod assets;
mod clock;
mod cookies;
mod frame;
mod links;
mod origin;
mod page;
mod routes;
mod screens;
mod sign_in;
mod sign_ins;
mod state;
mod text;
mod visit;

pub(super) use links::approval_url;
pub use links::{console_link, console_url};
pub(super) use routes::router;
pub(super) use state::Console;
