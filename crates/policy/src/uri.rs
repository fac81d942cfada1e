//! One spelling for each resource.

use percent_encoding::percent_decode_str;
use url::Url;

/// The URI without what servers may ignore: the case of scheme and host, percent-encoding, a
/// default port, repeated and final slashes, the query and the fragment. The error is for a
/// spelling that servers read in different ways, and follows the words "the URI".
pub(crate) fn normal(uri: &str) -> Result<String, &'static str> {
    let written = uri.split(['?', '#']).next().unwrap_or_default();
    let decoded = decode(written)?;
    if uri.trim() != uri || decoded.contains(|it: char| it.is_control() || it == '\\') {
        return Err("has a control character, a backslash, or a space at its start or end");
    }
    if decode(&decoded).is_ok_and(|again| again != decoded) {
        return Err("is percent-encoded twice");
    }
    // A server may take the query and the fragment for a part of the path.
    let whole = percent_decode_str(uri).decode_utf8_lossy();
    if whole.split(['/', '\\', ':', '?', '#']).any(|segment| matches!(segment.trim(), "." | "..")) {
        return Err("has a `.` or `..` segment");
    }
    // A template or a bare name need not parse.
    let text = match Url::parse(written) {
        Ok(url) => decode(without_user(url).as_str())?,
        Err(_) => decoded,
    };
    let Some((scheme, rest)) = text.split_once("://") else { return Ok(tidy_path(&text)) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let authority = authority.trim_end_matches('.');
    Ok(format!("{scheme}://{authority}").to_lowercase() + &tidy_path(path))
}

/// For a `file:` URI in its [`normal`] spelling.
pub(crate) fn file_path(uri: &str) -> Option<&str> {
    uri.strip_prefix("file://").map(|path| if path.is_empty() { "/" } else { path })
}

/// A URI in its [`normal`] spelling, as a server that routes by the host's name reads it.
pub(crate) fn without_user_and_port(uri: &str) -> Option<String> {
    let (scheme, rest) = uri.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next()?.split(':').next()?;
    Some(format!("{scheme}://{host}{path}"))
}

fn decode(text: &str) -> Result<String, &'static str> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| "is not UTF-8 once it is decoded")
}

/// In a server's own scheme, what stands before `@` can be part of an address.
fn without_user(mut url: Url) -> Url {
    if url.is_special() {
        // They fail only for a URL that can have neither.
        let _ = (url.set_username(""), url.set_password(None));
    }
    url
}

fn tidy_path(path: &str) -> String {
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let root = if path.starts_with('/') && !segments.is_empty() { "/" } else { "" };
    format!("{root}{}", segments.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_that_a_server_may_take_for_one_become_one() {
        for (one, spellings) in [
            (
                "crm://customers/1",
                &[
                    "CRM://Customers/%31",
                    "crm://customers//1/?a=b#c",
                    "crm://%63ustomers./1",
                    "crm://customers%2F1",
                ][..],
            ),
            (
                "https://example.com/é",
                &["HTTPS://ada:pw@EXAMPLE.com:443/%C3%A9", "https:example.com/é"],
            ),
            (
                "file:///etc/pass wd",
                &["file://localhost/etc/pass%20wd", "file:/etc/pass wd", "file:////etc/pass wd"],
            ),
            ("users://ada@example.com/{part}", &["users://Ada%40example.com/{part}/"]),
            ("notes", &["notes/", "note%73"]),
            ("file:///100%", &["file:///100%25"]),
        ] {
            for spelling in spellings.iter().chain([&one]) {
                assert_eq!(normal(spelling).as_deref(), Ok(one), "{spelling}");
            }
        }
    }

    #[test]
    fn spellings_that_servers_read_differently_are_refused() {
        for uri in [
            "crm://public/../customers/1",
            "crm://public/%2e%2E%2fcustomers",
            "crm://customers/./1",
            "file:../etc",
            "file:///srv/shared/a?/../../../etc/passwd",
            "crm://products/x#/%2e%2e/%2e%2e/customers/7",
            "file:///srv\\..\\etc",
            "crm://cus\ttomers/1",
            "crm://customers/1%00",
            " crm://customers/1",
            "crm://%2563ustomers/1",
            "crm://customers/%ff",
        ] {
            assert!(normal(uri).is_err(), "{uri}");
        }
    }
}
