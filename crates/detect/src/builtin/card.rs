//! Payment card numbers: an issuer's prefix and length, and the Luhn checksum.

use std::ops::Range;

use super::stands_alone;

/// In one run, or grouped as on the card. Half-grouped digits are a UUID's.
pub(super) const PATTERN: &str = r"(?x)
    62[0-9]{17}
  | (?:[45][0-9]{3} | 2[2-7][0-9]{2} | 6[0245][0-9]{2} | 35[0-9]{2})
    (?:[0-9]{12} | (?:[\x20\xa0-][0-9]{4}){3})
  | 3[47][0-9]{2} (?:[0-9]{11} | [\x20\xa0-][0-9]{6}[\x20\xa0-][0-9]{5})
  | 3[068][0-9]{2} (?:[0-9]{10} | [\x20\xa0-][0-9]{6}[\x20\xa0-][0-9]{4})";

pub(super) fn confirm(text: &str, candidate: Range<usize>) -> Option<usize> {
    let number = text.get(candidate.clone())?;
    let is_card = stands_alone(text, &candidate, b".")
        && is_an_issuers(number.get(..4)?.parse().ok()?)
        && has_checksum(number);
    is_card.then_some(candidate.end)
}

fn is_an_issuers(prefix: u16) -> bool {
    let is_visa = matches!(prefix, 4000..=4999);
    let is_mastercard = matches!(prefix, 2221..=2720 | 5100..=5599);
    let is_amex = matches!(prefix, 3400..=3499 | 3700..=3799);
    let is_diners = matches!(prefix, 3000..=3059 | 3600..=3699 | 3800..=3899);
    let is_discover = matches!(prefix, 6011 | 6440..=6599);
    let is_jcb = matches!(prefix, 3528..=3589);
    let is_unionpay = matches!(prefix, 6200..=6299);
    is_visa || is_mastercard || is_amex || is_diners || is_discover || is_jcb || is_unionpay
}

fn has_checksum(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|digit| digit.to_digit(10));
    let weighed = digits.zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    weighed.map(|product| product / 10 + product % 10).sum::<u32>() % 10 == 0
}
