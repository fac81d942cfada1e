//! Toolgate's authorization service.
//!
//! `server` takes the filter's questions and the operator's commands. `decision` answers them with
//! `policy`, inside a transaction of the `writer`, which keeps sessions, exceptions and the audit
//! chain in a `store`. `evidence` has the formats that an auditor receives.

mod archive;
mod metrics;
mod server;
mod service;
mod sources;
mod state;
mod store;
#[cfg(test)]
mod testing;
mod tls;
mod writer;

pub use server::{ServeConfig, TlsFiles, serve};
pub use sources::{Bundle, Rules, Sources, check_without_catalog};
pub use toolgate_evidence::{Verified, verify_export};
pub use toolgate_policy::{
    Callers, ClaimType, Numbers, PolicyOptions, Problem, Problems, Trial, Verdict, cedar_schema,
};
