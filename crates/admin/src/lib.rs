//! The requests and answers of the service's admin routes, defined once for both ends.
//!
//! | Route | Takes | Answers |
//! |---|---|---|
//! | `POST /catalog/exception` | [`ExceptionRequest`] | [`ExceptionsAdded`] |
//! | `GET /catalog/exception` | | [`ExceptionList`] |
//! | `DELETE /catalog/exception/{id}` | [`Who`] | [`ExceptionRevoked`] |
//! | `GET /catalog/drift` | | [`DriftList`] |
//! | `GET /sessions` | [`SessionQuery`] | [`SessionList`] |
//! | `POST /sessions/{id}/reset` | [`Who`] | [`SessionReset`] |
//! | `POST /sessions/{id}/close` | | A trace claim |
//! | `GET /sessions/{id}/trace-claim` | | A trace claim |
//! | `GET /audit/export` | [`ExportQuery`] | An export |
//! | `GET /audit/entries` | [`EntryQuery`] | [`EntryList`] |
//! | `GET /audit/public-key` | | [`PublicKey`] |
//! | `POST /reload` | | [`Reloaded`] |
//!
//! An [`ExceptionRequest`] is a JSON body, and the other requests are query strings. Any route can
//! answer with a [`Failure`]. Entries, exports and trace claims are hashed or signed, so they stay
//! JSON here: a type would drop the members that it does not know.
//!
//! The service refuses a request with an unknown member. An answer may have some, so that an older
//! command can talk to a newer service.

mod audit;
mod catalog;
mod session;

use serde::{Deserialize, Serialize};

pub use audit::{EntryList, EntryQuery, ExportQuery, FoundEntry, PublicKey};
pub use catalog::{
    DriftBlock, DriftList, Exception, ExceptionList, ExceptionRequest, ExceptionRevoked,
    ExceptionsAdded, Reloaded, ServerIdentity, Warning,
};
pub use session::{SessionList, SessionQuery, SessionReset, SessionSummary};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
    pub error_code: String,
}

/// The operator whom the audit chain names for a change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Who {
    pub authorized_by: Option<String>,
}

/// cMCP's `status` member, which says what a route did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Revoked,
    Reset,
}
