//! Who has come, and whether the request is one to guard.

use std::sync::Arc;

use toolgate_catalog::Server;
use toolgate_wire::Caller;

use crate::gate::Gate;
use crate::identity::{Token, client_id};
use crate::message::{Headers, LocalReply, Refusal};
use crate::sign_in::Challenge;

pub(super) enum Arrival {
    Exempt,
    /// The request is for sign-in metadata.
    Answered(LocalReply),
    /// It lacks a valid token.
    Challenged(Challenge),
    /// It does not say all that `identity` asks for.
    Unidentified(Refusal),
    Verified {
        caller: Caller,
        client_id: Option<String>,
    },
    Anonymous,
}

impl Arrival {
    pub fn of(
        gate: &Gate,
        headers: &Headers,
        has_body: bool,
        server: Option<&Arc<Server>>,
    ) -> Self {
        let settings = &gate.settings;
        let host = &*gate.host;
        let sign_in = settings.sign_in.as_ref();
        let is_exempt = settings.exempt_paths.covers(headers.path());
        if let Some(reply) =
            sign_in.and_then(|sign_in| sign_in.metadata(headers, server, is_exempt))
        {
            return Self::Answered(reply);
        }
        if is_exempt {
            return Self::Exempt;
        }
        // Browsers send no credentials with a CORS preflight.
        if !has_body && headers.text(":method") == Some("OPTIONS") {
            return Self::Anonymous;
        }
        let identifier = settings.identifier.as_ref();
        let identity_is_a_token = identifier.is_some_and(|identifier| identifier.reads_tokens());
        let mut token = Token::default();
        if sign_in.is_some_and(|sign_in| sign_in.leaves_tokens_to(server)) {
            if identity_is_a_token {
                return Self::Anonymous;
            }
        } else if sign_in.is_some() || identity_is_a_token {
            token = Token::read(host, identifier.and_then(|identifier| identifier.payload_key()));
            if let Some(sign_in) = sign_in
                && let Err(challenge) = sign_in.check(host, headers, server, &token)
            {
                return Self::Challenged(challenge);
            }
        }
        match identifier.map(|identifier| identifier.identify(host, headers, &token)) {
            Some(Ok(caller)) => Self::Verified { caller, client_id: client_id(&token) },
            Some(Err(refusal)) => Self::Unidentified(refusal),
            None => Self::Anonymous,
        }
    }

    pub fn verified(&self) -> Option<&Caller> {
        match self {
            Self::Verified { caller, .. } => Some(caller),
            _ => None,
        }
    }

    pub fn client_id(&self) -> Option<String> {
        match self {
            Self::Verified { client_id, .. } => client_id.clone(),
            _ => None,
        }
    }

    /// `None` if identity is required and missing.
    pub fn caller(&self) -> Option<Caller> {
        match self {
            Self::Verified { caller, .. } => Some(caller.clone()),
            Self::Exempt | Self::Answered(_) | Self::Anonymous => Some(Caller::anonymous()),
            Self::Challenged(_) | Self::Unidentified(_) => None,
        }
    }
}
