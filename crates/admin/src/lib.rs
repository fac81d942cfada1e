//! The requests and answers of the service's admin routes, defined once for both ends.
//!
//! [`routes`] names each route's types, and the service, the command and the [`openapi`]
//! description are all made from it. Entries, exports and trace claims are hashed or signed, so
//! they stay JSON here: a type would drop the members that it does not know.
//!
//! The service refuses a request with an unknown member. An answer may have some, so that an older
//! command can talk to a newer service.

mod approval;
mod audit;
mod caller;
mod catalog;
mod openapi;
mod operator;
pub mod routes;
mod session;
mod time;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use approval::{Approval, ApprovalList, ApprovalQuery, ApprovalStatus, Need, Note, Vote};
pub use audit::{
    EntryList, EntryQuery, ExportQuery, FoundEntry, PublicKey, Summary, SummaryQuery, Tally,
};
pub use caller::{Suspension, SuspensionList, SuspensionRequest};
pub use catalog::{
    DriftBlock, DriftList, Exception, ExceptionList, ExceptionRequest, ExceptionRevoked,
    ExceptionsAdded, Reloaded, ServerIdentity, Warning,
};
pub use openapi::openapi;
pub use operator::{Operator, Role, SignInSettings};
pub use session::{SessionList, SessionQuery, SessionReset, SessionSummary};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub error: String,
    pub error_code: String,
}

/// The request of a route that takes nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Nothing {}

/// Who makes a change, for the audit chain.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Who {
    /// A named operator acts on this person's behalf.
    pub authorized_by: Option<String>,
}

/// cMCP's `status` member, which says what a route did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Revoked,
    Reset,
}
