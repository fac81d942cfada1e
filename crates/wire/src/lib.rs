//! What passes between the filter and the authorization service, defined once for both ends.
//!
//! A [`Check`] and its [`Reply`] travel as Envoy's standard ext_authz messages, so another
//! authorizer can stand in for ours. A [`Report`] has a method of its own, which a stand-in need
//! not implement.

mod cause;
mod check;
mod code;
mod credentials;
mod detected;
mod inquiry;
pub mod proto;
mod remarks;
mod repaired;
mod reply;
mod report;
mod round;
mod scope;

pub use cause::Cause;
pub use check::{Call, Caller, Check, DriftView, MalformedCheck, Subject, ToolFacts};
pub use code::ErrorCode;
pub use credentials::{AttributedEvent, AttributedReport, Credentials};
pub use inquiry::{Inquiry, Offer, Purpose};
pub use remarks::Remarks;
pub use repaired::Repaired;
pub use reply::{Denial, Exception, Grant, Reply, UnusableReply};
pub use report::{DriftChange, Event, Finding, Report, Stage};
pub use round::{TICKET_LENGTH, is_ticket};
pub use scope::is_scope_claim;

/// The gRPC service that answers a [`Check`].
pub const CHECK_SERVICE: &str = "envoy.service.auth.v3.Authorization";
pub const CHECK_METHOD: &str = "Check";

/// The gRPC service that stores a [`Report`].
pub const REPORT_SERVICE: &str = "toolgate.v1.Evidence";
pub const REPORT_METHOD: &str = "Report";
