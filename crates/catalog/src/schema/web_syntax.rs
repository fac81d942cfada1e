//! Forms that JavaScript accepts in a pattern for the web's sake (ECMA-262, annex B).

const CLASS_ESCAPES: [&str; 6] = [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"];

/// Rewrites `[\w-.]`, `[^]`, a literal `{` and the range of all surrogate pairs.
pub(super) fn standardized(source: &str) -> String {
    let source = source.replace(r"\uD800\uDC00-\uDBFF\uDFFF", "\u{10000}-\u{10FFFF}");
    let mut out = String::new();
    let mut rest = source.as_str();
    let mut in_class = false;
    let mut previous = "";
    while let Some((token, after)) = next_token(rest) {
        let beside_class = |escape: &&str| previous == *escape || after.starts_with(escape);
        rest = after;
        match token {
            "[" if !in_class && rest.starts_with("^]") => {
                out.push_str(r"[\s\S]");
                rest = rest.get(2..).unwrap_or_default();
            }
            "-" if in_class && CLASS_ESCAPES.iter().any(beside_class) => out.push_str(r"\-"),
            "{" if !in_class && !opens_braces(previous, rest) => out.push_str(r"\{"),
            _ => {
                in_class = token == "[" || (in_class && token != "]");
                out.push_str(token);
            }
        }
        previous = token;
    }
    out
}

/// A character, with the backslash before it.
fn next_token(text: &str) -> Option<(&str, &str)> {
    if text.is_empty() {
        return None;
    }
    let length = text.chars().take(if text.starts_with('\\') { 2 } else { 1 }).map(char::len_utf8);
    text.split_at_checked(length.sum())
}

/// Whether a `{` starts a count, a Unicode property or a code point.
fn opens_braces(previous: &str, rest: &str) -> bool {
    let is_count = |(count, _): (&str, &str)| {
        count.starts_with(|c: char| c.is_ascii_digit())
            && count.chars().all(|c| c.is_ascii_digit() || c == ',')
    };
    matches!(previous, r"\p" | r"\P" | r"\u") || rest.split_once('}').is_some_and(is_count)
}
