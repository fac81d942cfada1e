//! How text goes into columns: as ASCII, which a database in any encoding can hold, or as a hash,
//! which keeps an index small whatever a client has written.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// The same JSON, with escapes for whatever is not ASCII.
pub(super) fn ascii_json(json: &str) -> Cow<'_, str> {
    if json.is_ascii() {
        return json.into();
    }
    let mut ascii = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii.into()
}

/// What stands between the quotes of this text as a JSON string.
pub(super) fn escaped(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    ascii_json(json.get(1..json.len() - 1).unwrap_or_default()).into_owned()
}

pub(super) fn unescaped(stored: String) -> String {
    serde_json::from_str(&format!("\"{stored}\"")).unwrap_or(stored)
}

/// Nobody can find a second text for a given hash, so equal hashes are taken for equal texts.
pub(super) fn hash(text: &str) -> i64 {
    i64::from_be_bytes(Sha256::digest(text).first_chunk().copied().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_from_ascii() {
        for text in ["", "plain", "\"", "\\u00e9\\", "Zoë 😀\0\n"] {
            assert!(escaped(text).bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            assert_eq!(unescaped(escaped(text)), text);
        }
    }

    #[test]
    fn the_hash_is_the_one_that_stores_hold() {
        assert_eq!(hash("abc").to_be_bytes(), [0xba, 0x78, 0x16, 0xbf, 0x8f, 0x01, 0xcf, 0xea]);
    }
}
