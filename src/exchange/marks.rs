//! Filter state that tells the filters after ours what became of a request's headers. In a mesh
//! they refuse a request without it, so that a missing filter stops traffic.

use crate::gate::Context;

/// Holds [`GUARDED`] or [`EXEMPT`]. Envoy puts `wasm.` before each key.
pub const SEEN: &str = "toolgate.seen";
pub const GUARDED: &str = "guarded";
pub const EXEMPT: &str = "exempt";
/// The catalog URL of a guarded request's server.
pub const SERVER: &str = "toolgate.server";

pub(super) fn mark(context: &Context, is_exempt: bool) {
    set(context, SEEN, if is_exempt { EXEMPT } else { GUARDED });
    if !is_exempt && context.server.is_some() {
        mark_server(context);
    }
}

pub(super) fn mark_server(context: &Context) {
    // Envoy does not take an empty value.
    let url = context.server.as_ref().map_or("none", |server| &server.url);
    set(context, SERVER, url);
}

fn set(context: &Context, key: &str, value: &str) {
    if context.settings().marks_requests {
        context.host().set_state(key, value);
    }
}
