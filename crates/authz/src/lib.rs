//! Toolgate's authorization service.
//!
//! `server` takes the filter's questions and the operator's commands. `decision` answers them with
//! `policy`, inside a transaction of the `writer`, which keeps sessions, exceptions and the audit
//! chain in a `store`. `evidence` has the formats that an auditor receives.

mod archive;
mod decision;
mod evidence;
mod exception;
mod metrics;
mod policy;
mod report;
mod server;
mod service;
mod sources;
mod store;
mod tls;
mod writer;

pub use evidence::{Verified, verify_export};
pub use policy::{
    Bundle, Callers, ClaimType, Numbers, PolicyOptions, Problem, Problems, Rules, Trial, Verdict,
    cedar_schema, check_without_catalog,
};
pub use server::{ServeConfig, TlsFiles, serve};
pub use sources::Sources;
