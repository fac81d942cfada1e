//! Toolgate's authorization service.
//!
//! `server` takes the filter's questions and the `operators`' commands, and `service` carries them
//! out, within its `capacity`. A `decision` is a pure function of the rules, which are read from `sources`, and of the
//! `state`. The `writer` commits that state and the audit chain to a `store`, where the `archive`
//! reads, seals and deletes them. Cedar is in `toolgate_policy`, and the formats that an auditor
//! receives are in `toolgate_evidence`.

mod archive;
mod capacity;
mod decision;
mod http;
mod metrics;
mod operators;
mod secrets;
mod server;
mod service;
mod sources;
mod state;
mod store;
#[cfg(test)]
mod testing;
mod tls;
mod writer;

pub use operators::{NamedOperator, Oidc, SignIn, check_operators};
pub use server::{
    Answer, ApprovalOptions, ConsoleOptions, Order, ServeConfig, ServeOptions, TlsFiles,
    console_link, console_url, serve, serve_supervised, serve_with, webhook_url,
};
pub use sources::{Bundle, Rules, Sources, check_without_catalog};
pub use store::backup;
pub use toolgate_evidence::{Verified, verify_export};
pub use toolgate_policy::{
    Amount, Callers, ClaimType, Numbers, OfferRule, PolicyOptions, PolicySettings, Problem,
    Problems, Ruling, Suppositions, Trial, Verdict, cedar_schema, cedar_schema_with,
};
