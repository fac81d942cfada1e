//! The proof that a call is a later round of an allowed call.
//!
//! Most calls have one round, so nothing is stored when a ticket is given. It is signed instead,
//! and the store notes it once it is used.

use jiff::Timestamp;
use toolgate_json::sha256_hex;
use toolgate_wire::TICKET_LENGTH;
use uuid::Uuid;

use crate::secrets::Secrets;

/// For all of a call's rounds. Shorter than the store remembers a used ticket.
const LIFE_SECONDS: i64 = 50 * 60;
/// A client can make a server begin again at each round, so one call cannot have rounds for ever.
const MAX_ROUNDS: u8 = 16;
const TAG_DIGITS: usize = 32;

pub(super) struct Tickets<'a> {
    pub secrets: &'a Secrets,
    /// All that must be the same in each round.
    pub call: String,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Progress {
    round: u8,
    expires_at: i64,
}

impl Tickets<'_> {
    /// For the next round. A first round has no `progress`.
    pub fn issue(&self, progress: Option<Progress>) -> Option<String> {
        let first = Progress { round: 1, expires_at: self.now.as_second() + LIFE_SECONDS };
        let Progress { round, expires_at } = progress.unwrap_or(first);
        let next = Some(round + 1).filter(|next| *next <= MAX_ROUNDS)?;
        let (unique, _) = Uuid::new_v4().as_u64_pair();
        let facts = format!("{next:02x}{expires_at:014x}{unique:016x}");
        Some(format!("{facts}{:.TAG_DIGITS$}", self.tag(&facts)))
    }

    /// `None` unless the ticket was given for this call, and is still good.
    pub fn progress(&self, ticket: &str) -> Option<Progress> {
        let (facts, tag) = ticket.split_at_checked(TICKET_LENGTH - TAG_DIGITS)?;
        let round = u8::from_str_radix(facts.get(..2)?, 16).ok()?;
        let expires_at = i64::from_str_radix(facts.get(2..16)?, 16).ok()?;
        // By their hashes, so that the time it takes tells nothing of the right tag.
        let is_ours = sha256_hex(tag) == sha256_hex(self.tag(facts).get(..TAG_DIGITS)?);
        (is_ours && self.now.as_second() < expires_at).then_some(Progress { round, expires_at })
    }

    fn tag(&self, facts: &str) -> String {
        self.secrets.tag(&["ticket ", facts, &self.call].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::secrets;

    #[test]
    fn a_ticket_is_good_for_its_call_and_its_time_and_cannot_be_changed() {
        let (ours, theirs) = (secrets(1), secrets(2));
        let at = |secrets, call: &str, second| Tickets {
            secrets,
            call: call.into(),
            now: Timestamp::from_second(second).unwrap(),
        };
        let ticket = at(&ours, "a", 0).issue(None).unwrap();
        assert!(toolgate_wire::is_ticket(&ticket));
        let late = at(&ours, "a", LIFE_SECONDS - 1);
        let renewed = late.issue(late.progress(&ticket)).unwrap();
        assert_eq!(late.progress(&renewed), Some(Progress { round: 3, expires_at: LIFE_SECONDS }));
        assert_eq!(at(&ours, "a", LIFE_SECONDS).progress(&ticket), None);
        assert_eq!(at(&ours, "b", 0).progress(&ticket), None);
        assert_eq!(at(&theirs, "a", 0).progress(&ticket), None);
        assert_eq!(at(&ours, "a", 0).progress(&ticket.replacen("02", "01", 1)), None);
        assert_eq!(
            late.issue(Some(Progress { round: MAX_ROUNDS, expires_at: LIFE_SECONDS })),
            None
        );
    }
}
