//! Responses that tell a client where to send its calls.

use std::net::{IpAddr, SocketAddr};

use toolgate_wire::ErrorCode;

use crate::gate::Context;
use crate::message::{HeaderRewrite, Refusal};

/// A client repeats its call, as it wrote it, wherever a redirect points. So that must be a guarded
/// path at the scheme, host and port that the client used. Returns any change that makes it so.
pub(super) fn check(
    context: &Context,
    location: Option<&str>,
) -> Result<Option<HeaderRewrite>, Refusal> {
    let own = &context.url;
    let location = location.ok_or_else(astray)?;
    let next = own.resolve(location).ok_or_else(astray)?;
    let (own_host, own_port) = own.host_and_port();
    let (next_host, next_port) = next.host_and_port();
    if next.scheme != own.scheme
        || !next_host.eq_ignore_ascii_case(own_host)
        || context.settings().exempt_paths.covers(next.path())
    {
        return Err(astray());
    }
    let is_relative =
        !["//", "http://", "https://"].iter().any(|start| location.starts_with(start));
    if is_relative {
        return Ok(None);
    }
    let next_port = next_port.unwrap_or(next.default_port());
    if let Some(own_port) = own_port {
        return if next_port == own_port { Ok(None) } else { Err(astray()) };
    }

    // The client used the default port, or else Envoy has stripped the one that it used.
    let listener = listener_address(context);
    let is_listeners = listener.is_some_and(|listener| listener.port().to_string() == next_port);
    if listener.is_some_and(|listener| names(own_host, listener.ip())) {
        return if is_listeners { Ok(None) } else { Err(astray()) };
    }
    if !is_listeners && next_port != own.default_port() {
        return Err(astray());
    }
    // Either port may be the client's, and a relative location keeps whichever is.
    Ok(Some(HeaderRewrite { name: "location".into(), value: Some(next.path_and_query().into()) }))
}

/// An HTTP+SSE client sends all its calls to the endpoint. It checks the origin itself.
pub(super) fn may_announce(context: &Context, endpoint: &str) -> bool {
    let exempt = &context.settings().exempt_paths;
    exempt.is_empty()
        || context.url.resolve(endpoint).is_some_and(|next| !exempt.covers(next.path()))
}

fn listener_address(context: &Context) -> Option<SocketAddr> {
    String::from_utf8(context.host().property(&["destination", "address"])?).ok()?.parse().ok()
}

/// Whether a client that used this host came straight to this address, and so to its port.
fn names(host: &str, address: IpAddr) -> bool {
    if host.eq_ignore_ascii_case("localhost") {
        return address.is_loopback();
    }
    host.trim_matches(['[', ']']).parse() == Ok(address)
}

fn astray() -> Refusal {
    let reason = "the server redirected the request to where this proxy would not check it";
    Refusal::new(ErrorCode::ResponseUnreadable, reason)
}
