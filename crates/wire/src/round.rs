//! Ties the rounds of a multi-round-trip call together.
//!
//! The service may give the filter a ticket with its permission. The filter hands the ticket to
//! the client only if the server asks for input, and shows it to the service when it comes back.

use prost_types::value::Kind;

use crate::proto::{CheckRequest, CheckResponse};

const SHOWN: &str = "round_ticket";
const GIVEN: &str = "toolgate.round_ticket";

/// A ticket is this many ASCII letters and digits.
pub const TICKET_LENGTH: usize = 64;

pub fn is_ticket(text: &str) -> bool {
    text.len() == TICKET_LENGTH && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl CheckRequest {
    pub fn show_ticket(&mut self, ticket: &str) {
        self.set_extension(SHOWN, ticket.to_owned());
    }

    pub fn ticket(&self) -> Option<&str> {
        self.extension(SHOWN).filter(|text| is_ticket(text))
    }
}

impl CheckResponse {
    pub fn give_ticket(&mut self, ticket: &str) {
        self.dynamic_metadata.get_or_insert_default().fields.insert(GIVEN.into(), ticket.into());
    }

    pub fn ticket(&self) -> Option<&str> {
        match &self.dynamic_metadata.as_ref()?.fields.get(GIVEN)?.kind {
            Some(Kind::StringValue(text)) if is_ticket(text) => Some(text),
            _ => None,
        }
    }
}
