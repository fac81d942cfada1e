//! Keeps text from catalogs and servers from acting as anything but text.

use std::fmt::Write;

/// For a terminal or a one-line comment.
pub fn shown(text: &str) -> String {
    toolgate_json::printable(text, 300)
}

pub fn is_invisible(c: char) -> bool {
    let mut buffer = [0; 4];
    let text = c.encode_utf8(&mut buffer);
    !c.is_ascii() && toolgate_json::printable(text, 1) != *text || c == '\x7f'
}

/// The same JSON value, written so that a reviewer sees every character.
pub fn escape_invisible(json: &str) -> String {
    escape(json, is_invisible)
}

/// The same JSON value in printable ASCII, which every YAML reader takes alike.
pub fn escape_non_ascii(json: &str) -> String {
    escape(json, |c| c >= '\x7f')
}

fn escape(json: &str, wanted: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if wanted(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Lower-case letters, digits and hyphens: safe in a path, a host name and a resource's name.
pub fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(32);
    match slug.trim_end_matches('-') {
        "" => "server".into(),
        slug => slug.into(),
    }
}

/// `1 tool`, `2 tools`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_keeps_the_value() {
        let json = "\"é\u{200b}\u{e0041}\u{7f}\\\\\"";
        assert_eq!(escape_invisible(json), r#""é\u200b\udb40\udc41\u007f\\""#);
        assert_eq!(escape_non_ascii(json), r#""\u00e9\u200b\udb40\udc41\u007f\\""#);
    }

    #[test]
    fn slugs_are_plain() {
        assert_eq!(slug("Internal CRM (\"prod\")\n"), "internal-crm-prod");
        assert_eq!(slug("東京"), "server");
        assert_eq!(slug(&"abcdefg ".repeat(9)), "abcdefg-abcdefg-abcdefg-abcdefg");
    }
}
