//! Which request an answer belongs to.
//!
//! **A result reaches a client only after the check that its own request demands, whichever
//! proxies carry the session's requests and whatever ids the client chooses. No choice of ids,
//! abandoned call or upstream error locks a client out.**
//!
//! Servers route an answer by its id, and clients reuse ids. Two rules make that harmless:
//!
//! 1. Where requests share a server's table of ids, each is forwarded under an [`alias`] that is
//!    never used twice, and that no client can put on a request of its own.
//! 2. A result passes only if a [`Matcher`] gives the [`Pending`] request that was forwarded under
//!    the result's id. The request says what to [`Expect`]; any other result is withheld.
//!
//! Neither rule needs proxies to share anything, and neither refuses a request. A proxy's workers
//! share a [`table`] only to find a request again from another connection: for a resumed stream,
//! an HTTP+SSE stream, a cancellation or a task. A row that is missing withholds a result or
//! leaves a cancellation without effect. It never lets a result pass.

pub(crate) mod alias;
pub(crate) mod cancellation;
mod expect;
mod matcher;
mod pending;
pub(crate) mod round;
mod stream;
mod table;
pub(crate) mod task;

pub(crate) use self::expect::{Called, Expect, Listing, OfferList, Output, ToolSet};
pub(crate) use self::matcher::Matcher;
pub(crate) use self::pending::Pending;
pub(crate) use self::stream::StreamName;
