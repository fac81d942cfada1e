//! Responses that tell a client where to send its calls.

use crate::gate::Context;

/// A client repeats its call, as it wrote it, wherever a redirect points.
pub(crate) fn may_redirect_to(context: &Context, location: &str) -> bool {
    context.url.resolve(location).is_some_and(|next| {
        next.authority.eq_ignore_ascii_case(&context.url.authority)
            && !context.settings().exempt_paths.covers(&next.path)
    })
}

/// An HTTP+SSE client sends all its calls to the endpoint. It checks the origin itself.
pub(super) fn may_announce(context: &Context, endpoint: &str) -> bool {
    let exempt = &context.settings().exempt_paths;
    exempt.is_empty()
        || context.url.resolve(endpoint).is_some_and(|next| !exempt.covers(&next.path))
}
