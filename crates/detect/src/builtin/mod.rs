//! The built-in detectors. Each would rather miss an odd spelling than match an id or a hash.

mod card;
pub(crate) mod clues;
mod iban;
mod secret;

use std::ops::Range;

use crate::Builtin;
use crate::form::{Confirm, as_found};

const US_SSN: &str = "[0-9]{3}-[0-9]{2}-[0-9]{4}";
/// With accented Latin letters. Other scripts can run on into the address without a space.
const EMAIL: &str = r"[0-9A-Za-zÀ-ɏ._%+-]+@(?:[0-9A-Za-zÀ-ɏ-]+\.)+[A-Za-z]{2,}";

/// A new pattern must keep to what [`clues`] assumes.
pub(crate) fn forms(builtin: Builtin) -> &'static [(&'static str, Confirm)] {
    match builtin {
        Builtin::PaymentCard => &[(card::PATTERN, card::confirm)],
        Builtin::Iban => &[(iban::PATTERN, iban::confirm)],
        Builtin::UsSsn => &[(US_SSN, confirm_ssn)],
        Builtin::Email => &[(EMAIL, as_found)],
        Builtin::Secret => &secret::FORMS,
    }
}

/// No area is 000, 666 or above 899, and no other part is all zeros.
fn confirm_ssn(text: &str, candidate: Range<usize>) -> Option<usize> {
    let number = text.get(candidate.clone())?;
    let is_issued = !number.starts_with('9')
        && !number.starts_with("666")
        && number.split('-').all(|part| part.bytes().any(|digit| digit != b'0'));
    (is_issued && stands_alone(text, &candidate, b"-.")).then_some(candidate.end)
}

/// Whether no letter or digit touches the match, and none of `joiners` ties it to a further digit.
fn stands_alone(text: &str, place: &Range<usize>, joiners: &[u8]) -> bool {
    let goes_on = |next: Option<u8>, then: Option<u8>| {
        next.is_some_and(|next| {
            next.is_ascii_alphanumeric()
                || joiners.contains(&next) && then.is_some_and(|then| then.is_ascii_digit())
        })
    };
    let mut before = text.get(..place.start).unwrap_or_default().bytes().rev();
    let mut after = text.get(place.end..).unwrap_or_default().bytes();
    !goes_on(before.next(), before.next()) && !goes_on(after.next(), after.next())
}
