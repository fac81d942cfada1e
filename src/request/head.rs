//! What a request's headers alone decide.

use toolgate_json::printable;
use toolgate_wire::ErrorCode;

use crate::config::Limits;
use crate::message::{HeaderEdit, Headers, Refusal, reads_as};

pub(crate) fn screen(headers: &Headers, has_body: bool, limits: Limits) -> Result<(), Refusal> {
    if headers.has("upgrade")
        || headers.has(":protocol")
        || headers.text(":method") == Some("CONNECT")
    {
        return Err(Refusal::invalid(
            "protocol upgrades are refused, as their messages cannot be checked",
        ));
    }
    if headers.is_compressed() {
        return Err(Refusal::invalid(
            "compressed bodies are refused; send it without Content-Encoding",
        ));
    }
    if headers.all("content-type").any(names_another_charset) {
        return Err(Refusal::invalid(
            "the body must be UTF-8, and Content-Type names another charset",
        ));
    }
    if has_body && !headers.all("content-type").all(is_read_as_json) {
        return Err(Refusal::invalid("the body must have Content-Type: application/json"));
    }
    for name in [":path", "mcp-session-id", "last-event-id"] {
        if headers.has(name) && headers.text(name).is_none() {
            return Err(Refusal::invalid(format!(
                "the {name} header must be text, and stand once"
            )));
        }
    }
    if let Some((name, _)) = headers.0.iter().find(|(name, _)| imitates_mcp_header(name)) {
        let name = printable(name, 64);
        return Err(Refusal::invalid(format!(
            "some servers would read the header {name} as one of MCP's; spell it with `-`"
        )));
    }
    let length = headers.text("content-length").and_then(|length| length.parse::<u64>().ok());
    if length.is_some_and(|length| length > limits.request_bytes as u64) {
        return Err(too_large(limits));
    }
    Ok(())
}

pub(crate) fn too_large(limits: Limits) -> Refusal {
    let message =
        format!("the request is larger than {} bytes (limits.request_bytes)", limits.request_bytes);
    Refusal::new(ErrorCode::RequestTooLarge, message)
}

/// Headers cannot be changed once they have gone ahead, and Envoy never corrects a length.
pub(crate) fn edits(headers: &Headers, has_body: bool) -> Vec<HeaderEdit> {
    let length =
        (has_body && headers.has("content-length")).then_some(HeaderEdit::Remove("content-length"));
    let coding =
        headers.has("accept-encoding").then_some(HeaderEdit::Set("accept-encoding", "identity"));
    length.into_iter().chain(coding).collect()
}

fn imitates_mcp_header(name: &str) -> bool {
    const NAMES: [&str; 5] =
        ["mcp-session-id", "mcp-protocol-version", "mcp-method", "mcp-name", "last-event-id"];
    const PREFIX: &str = "mcp-param-";
    let imitates = |name: &str, known: &str| name != known && reads_as(name, known);
    NAMES.iter().any(|known| imitates(name, known))
        || name.get(..PREFIX.len()).is_some_and(|start| imitates(start, PREFIX))
}

/// Frameworks choose a parser by this label, and a JSON string can hold a whole form.
fn is_read_as_json(content_type: &[u8]) -> bool {
    // Envoy joins repeated headers with commas.
    content_type.split(|byte| *byte == b',').all(|label| {
        let media_type = label.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
        // The second is what `fetch` calls a string.
        let known = [&b"application/json"[..], b"text/plain"];
        known.iter().any(|known| media_type.eq_ignore_ascii_case(known))
    })
}

/// Some servers decode by this label, and UTF-7 can spell any JSON inside a string.
fn names_another_charset(content_type: &[u8]) -> bool {
    if !content_type.contains(&b'=') {
        return false;
    }
    let content_type = String::from_utf8_lossy(content_type).to_ascii_lowercase();
    content_type.split("charset").skip(1).any(|rest| {
        let value = rest.split([';', ',']).next().unwrap_or_default();
        !matches!(value.trim_matches([' ', '\t', '=', '"']), "utf-8" | "utf8")
    })
}
