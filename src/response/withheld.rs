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
