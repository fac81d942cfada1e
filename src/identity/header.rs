//! `forward_caller`: the header in which servers are told who the caller is.

use base64::{Engine, prelude::BASE64_STANDARD};
use toolgate_json::printable;
use toolgate_wire::Caller;

use crate::config::{ConfigError, key_error};
use crate::message::{HeaderRewrite, Headers, reads_as};

const MAX_NAME_BYTES: usize = 128;

/// HTTP, Envoy and MCP give these a meaning of their own. A final `-` stands for any ending.
const RESERVED: [&str; 22] = [
    "accept",
    "accept-",
    "authorization",
    "connection",
    "content-",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "last-event-id",
    "mcp-",
    "origin",
    "proxy-",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-envoy-",
    "x-forwarded-client-cert",
    "x-forwarded-for",
    "x-forwarded-proto",
    "x-request-id",
];

pub(crate) struct CallerHeader(String);

impl CallerHeader {
    pub fn new(mut name: String) -> Result<Self, ConfigError> {
        name.make_ascii_lowercase();
        let refuse = |problem: &str| {
            let name = printable(&name, 64);
            key_error(
                "forward_caller",
                format!("is `{name}`, {problem}. Use one like `x-mcp-caller`"),
            )
        };
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(refuse("which is not a header name of 1 to 128 letters, digits and `-`"));
        }
        let reserves =
            |known: &&str| name == *known || (known.ends_with('-') && name.starts_with(known));
        if RESERVED.iter().any(reserves) {
            return Err(refuse("a header that already has a meaning"));
        }
        Ok(Self(name))
    }

    /// Takes the client's own copies out of `headers`, and says how to do the same in the proxy.
    pub fn replace(&self, headers: &mut Headers, verified: Option<&Caller>) -> Vec<HeaderRewrite> {
        let forged = headers.0.extract_if(.., |(name, _)| reads_as(name, &self.0));
        let mut rewrites: Vec<_> =
            forged.map(|(name, _)| HeaderRewrite { name, value: None }).collect();
        if let Some(caller) = verified {
            rewrites.push(HeaderRewrite { name: self.0.clone(), value: Some(encode(&caller.id)) });
        }
        rewrites
    }
}

/// As MCP writes its own headers. A server would trim `"alice "` to another caller's id.
fn encode(id: &str) -> String {
    if id.is_ascii() && id.trim() == id && !id.starts_with("=?") {
        return id.to_owned();
    }
    format!("=?base64?{}?=", BASE64_STANDARD.encode(id))
}
