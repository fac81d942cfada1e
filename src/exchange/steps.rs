//! What an exchange tells the proxy to do.

use crate::authorizer::GrpcCall;
use crate::message::{HeaderEdit, LocalReply};

/// What to do with request or response headers.
#[derive(Debug, PartialEq, Eq)]
pub enum HeadStep {
    Pass(Vec<HeaderEdit>),
    Reply(LocalReply),
}

/// What to do with the request's body so far.
#[derive(Debug, PartialEq, Eq)]
pub enum BodyStep {
    Hold,
    /// Hold it, make this call, and give its outcome to [`on_authorizer_reply`](super::Exchange::on_authorizer_reply).
    Ask(GrpcCall),
    /// Release it, or this text in its place.
    Forward(Option<String>),
    Reply(LocalReply),
}
