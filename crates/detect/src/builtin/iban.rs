//! International bank account numbers: a country's length, and the checksum of ISO 13616.

use std::ops::Range;

use super::stands_alone;

/// The shortest there is. The country says how far it goes on.
pub(super) const PATTERN: &str = r"[A-Z]{2}[0-9]{2}(?:[\x20\xa0]?[0-9A-Z]){11}";

const COUNTRIES_BY_LENGTH: [(usize, &str); 18] = [
    (15, "NO"),
    (16, "BE"),
    (18, "DK FI FK FO GL NL SD"),
    (19, "MK SI"),
    (20, "AT BA EE KZ LT LU MN XK"),
    (21, "CH HR LI LV"),
    (22, "BG BH CR DE GB GE IE ME RS VA"),
    (23, "AE GI IL IQ OM SO TL"),
    (24, "AD CZ ES MD PK RO SA SE SK TN VG"),
    (25, "LY PT ST"),
    (26, "IS TR"),
    (27, "BI DJ FR GR IT MC MR SM"),
    (28, "AL AZ BY CY DO GT HN HU LB NI PL SV"),
    (29, "BR EG PS QA UA"),
    (30, "JO KW MU YE"),
    (31, "MT SC"),
    (32, "LC"),
    (33, "RU"),
];

pub(super) fn confirm(text: &str, Range { start, .. }: Range<usize>) -> Option<usize> {
    let rest = text.get(start..)?;
    let country = rest.get(..2)?;
    let (length, _) = COUNTRIES_BY_LENGTH.iter().find(|(_, all)| all.contains(country))?;
    let written = rest.char_indices().take(2 * length);
    let characters = written.filter(|(_, character)| !matches!(character, ' ' | '\u{a0}'));
    let (places, characters): (Vec<_>, Vec<_>) = characters.take(*length).unzip();
    let end = start + places.get(length - 1)? + 1;
    let (head, account) = characters.split_at_checked(4)?;
    let remainder = account.iter().chain(head).try_fold(0, |remainder, character| {
        let value = character.to_digit(36).filter(|_| !character.is_ascii_lowercase())?;
        Some((remainder * if value < 10 { 10 } else { 100 } + value) % 97)
    })?;
    (remainder == 1 && stands_alone(text, &(start..end), b"")).then_some(end)
}
