//! A cancellation names a request by the client's id, and the server knows it by its alias.

use super::alias;
use super::table::{Key, Table};
use crate::gate::Context;
use crate::message::plain_id;

/// The id to name to the server in place of `client_id`; `None` leaves the cancellation as it is.
pub(crate) fn forwarded_id(context: &Context, client_id: &str) -> Option<String> {
    let names_nothing = alias::for_request(context, client_id)?;
    let latest = key(context, client_id).get(context.host());
    if latest.as_ref().is_none_or(|row| row.finished) {
        context.count("toolgate.cancellations_unmatched");
    }
    if let Some(row) = latest {
        return String::from_utf8(row.value).ok();
    }
    // It must not reach the request of somebody else, whose alias it may be.
    alias::is_lookalike(client_id).then_some(names_nothing)
}

/// As in the servers, an id names the latest request that had it.
pub(super) fn key(context: &Context, client_id: &str) -> Key {
    let mcp_session = context.mcp_session.as_deref().unwrap_or_default();
    // On HTTP+SSE it is the endpoint that tells one MCP session from another.
    let endpoint = if context.is_http_sse() { context.url.path_and_query() } else { "" };
    Key::new(Table::Aliases, context, &[mcp_session, endpoint, &plain_id(client_id)])
}
