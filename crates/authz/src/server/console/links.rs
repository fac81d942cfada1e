//! The console's addresses. Ids go in the query, where no proxy rewrites their slashes and dots.

use anyhow::{Context, Result};
use url::{Url, form_urlencoded};

use crate::http::secure_url;

pub(super) const HOME: &str = "/console/";
pub(super) const APPROVALS: &str = "/console/approvals";
pub(super) const APPROVAL: &str = "/console/approval";
pub(super) const ACTIVITY: &str = "/console/activity";
pub(super) const STORY: &str = "/console/story";
pub(super) const EXPORT: &str = "/console/export";
pub(super) const TOOLS: &str = "/console/tools";
pub(super) const BREAK_GLASS: &str = "/console/break-glass";
pub(super) const CALLERS: &str = "/console/callers";
pub(super) const CALLER: &str = "/console/caller";
pub(super) const POLICIES: &str = "/console/policies";
pub(super) const SIGN_IN: &str = "/console/sign-in";
pub(super) const LINK: &str = "/console/sign-in/link";
pub(super) const PROVIDER: &str = "/console/sign-in/provider";
pub(super) const CALLBACK: &str = "/console/sign-in/callback";
pub(super) const SIGN_OUT: &str = "/console/sign-out";

/// The attempt's cookie holds it, and a browser drops a cookie of over 4 KB.
const MAX_NEXT_BYTES: usize = 1200;

/// Checks `service.console.url`, which may leave out `/console/`.
pub fn console_url(text: &str) -> Result<Url> {
    let url = secure_url(text.trim()).filter(|url| {
        let has_more = url.query().or(url.fragment()).is_some() || url.authority().contains('@');
        !has_more && ["/", "/console", HOME].contains(&url.path())
    });
    let url = url.context(
        "`service.console.url` must be such as https://toolgate.example/console/, with no other \
         path; http:// is only for loopback",
    )?;
    Ok(url.join(HOME)?)
}

/// The link that signs in whoever first brings this code.
pub fn console_link(console: &Url, code: &str) -> String {
    console.origin().ascii_serialization() + &to(LINK, &[("code", code)])
}

pub(crate) fn approval_url(console: &Url, id: &str) -> String {
    console.origin().ascii_serialization() + &approval(id)
}

/// Empty fields are left out.
pub(super) fn to(path: &str, fields: &[(&str, &str)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// `address`, if it is one of the console's own.
pub(super) fn within(address: &str) -> &str {
    let is_own = address.starts_with(HOME)
        && address.len() <= MAX_NEXT_BYTES
        && address.bytes().all(|byte| byte.is_ascii_graphic());
    if is_own { address } else { HOME }
}

pub(super) fn sign_in(next: &str, why: &str) -> String {
    to(SIGN_IN, &[("next", if next == HOME { "" } else { next }), ("why", why)])
}

pub(super) fn provider(next: &str) -> String {
    to(PROVIDER, &[("next", next)])
}

pub(super) fn approval(id: &str) -> String {
    to(APPROVAL, &[("id", id)])
}

pub(super) fn call(id: &str) -> String {
    to(STORY, &[("call", id)])
}

pub(super) fn caller(id: &str) -> String {
    to(CALLER, &[("id", id)])
}

pub(super) fn tool(name: &str) -> String {
    to(TOOLS, &[("search", name)])
}

pub(super) fn rule(id: &str) -> String {
    to(POLICIES, &[("rule", id)])
}

pub(super) fn session_export(id: &str) -> String {
    to(EXPORT, &[("session", id)])
}

pub(super) fn break_glass(tool: &str, server: &str) -> String {
    to(BREAK_GLASS, &[("tool", tool), ("server", server)])
}

/// The activity of one caller, tool or rule.
pub(super) fn activity(field: &str, value: &str, outcome: &str, period: &str) -> String {
    to(ACTIVITY, &[(field, value), ("outcome", outcome), ("period", period)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_only_to_the_console() {
        for foreign in ["//evil.example/console/", "https://evil.example/", "/console/\r\nx: y", ""]
        {
            assert_eq!(within(foreign), HOME);
        }
        assert_eq!(within("/console/caller?id=a%23b"), "/console/caller?id=a%23b");
    }

    #[test]
    fn the_url_is_secure_and_has_no_other_path() {
        for text in
            ["https://a.example", "https://a.example/console", " https://a.example/console/"]
        {
            assert_eq!(console_url(text).unwrap().as_str(), "https://a.example/console/");
        }
        for text in
            ["http://a.example", "https://a.example/x/", "https://u:p@a.example", "a.example"]
        {
            assert!(console_url(text).is_err(), "{text}");
        }
    }
}
