//! Why a response was withheld.

use toolgate_wire::ErrorCode;

use crate::message::Refusal;

pub(super) fn unreadable(why: &str) -> Refusal {
    Refusal::new(
        ErrorCode::ResponseUnreadable,
        format!("the server's response was withheld: {why}"),
    )
}

pub(super) fn too_large(limit: usize) -> Refusal {
    let reason =
        format!("the server's response is larger than {limit} bytes (limits.result_bytes)");
    Refusal::new(ErrorCode::ResponseTooLarge, reason)
}

pub(super) fn catalog_changed() -> Refusal {
    let reason = "the catalog changed between the request and its result, so the result could not be checked; reconnect";
    Refusal::new(ErrorCode::ResponseUnmatched, reason)
}

pub(super) fn unmatched() -> Refusal {
    let reason =
        "the result belongs to no request that this proxy expects here, so it could not be checked";
    Refusal::new(ErrorCode::ResponseUnmatched, reason)
}

/// For a result whose request is unknown, as on a stream that is resumed at another proxy.
pub(super) fn stray() -> Refusal {
    let refusal = unmatched();
    let message = format!("{}. If it answers a call, that call ran", refusal.message);
    refusal.with_message(message)
}

pub(super) fn not_cleared(refusal: Refusal) -> Refusal {
    let why =
        refusal.message.replace("the call could not be authorized", "it could not be cleared");
    refusal.with_message(format!("the server's response was withheld: {why}"))
}

/// The refusal as the caller of a tool hears it, who must not take the call for one that never ran.
pub(super) fn after_call(refusal: &Refusal) -> Refusal {
    let why = match refusal.code {
        ErrorCode::ResponseSchemaViolation => return refusal.clone(),
        // The usual words say to try again.
        ErrorCode::ProxyBusy => {
            "the result was withheld: the proxy holds too many messages at once (limits.held_bytes)"
        }
        _ => &refusal.message,
    };
    refusal.clone().with_message(format!(
        "{why}. The server has answered, so assume that the call ran, and check its effect before \
         you repeat it"
    ))
}
