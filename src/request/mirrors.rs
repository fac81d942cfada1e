//! Headers that repeat parts of the body must agree with it, since other filters decide by them.

use toolgate_catalog::{Definition, Mirror, decode_header_value};
use toolgate_json::{Document, MAX_DEPTH, Node, printable};
use toolgate_wire::ErrorCode;

use super::envelope::Envelope;
use crate::message::{HEADER_MISMATCH, Headers, Refusal};

const PARAM_PREFIX: &str = "mcp-param-";

/// Absent headers pass: older revisions have none, and a newer server demands them itself.
pub(super) fn check_envelope(headers: &Headers, message: &Envelope<'_>) -> Result<(), Refusal> {
    let method = message.method.as_deref();
    if headers.has("mcp-method") && (method.is_none() || headers.text("mcp-method") != method) {
        return Err(mismatch("Mcp-Method"));
    }
    let named_by = match method {
        Some("tools/call" | "prompts/get") => "name",
        Some("resources/read") => "uri",
        Some("tasks/get" | "tasks/update" | "tasks/cancel") => "taskId",
        _ => return Ok(()),
    };
    let name = headers.text("mcp-name").and_then(decode_header_value);
    let agrees = name.is_some() && name == message.text_param(named_by);
    if headers.has("mcp-name") && !agrees {
        return Err(mismatch("Mcp-Name"));
    }
    Ok(())
}

/// Returns the name of an `Mcp-Param-*` header that the approved schema does not account for.
pub(super) fn check_arguments(
    headers: &Headers,
    mirrors: &[Mirror],
    arguments: Node<'_>,
) -> Result<Option<String>, Refusal> {
    let mut unknown = None;
    for (name, _) in &headers.0 {
        let Some(suffix) = name.strip_prefix(PARAM_PREFIX) else { continue };
        let Some(mirror) = mirrors.iter().find(|mirror| mirror.header.eq_ignore_ascii_case(suffix))
        else {
            unknown.get_or_insert_with(|| printable(name, 64));
            continue;
        };
        if !headers.text(name).is_some_and(|value| mirror.agrees(value, arguments)) {
            return Err(mismatch(&format!("Mcp-Param-{}", printable(&mirror.header, 64))));
        }
    }
    Ok(unknown)
}

/// The `Mcp-Param-*` headers of a call whose definition, if any, comes with the authorizer's reply.
pub(super) struct Mirrored {
    headers: Headers,
    /// As JSON; empty if there is no header to hold to them.
    arguments: String,
}

impl Mirrored {
    pub fn keep(request: &Headers, arguments: Node<'_>) -> Result<Self, Refusal> {
        let mut kept = Self { headers: Headers::default(), arguments: String::new() };
        for (name, value) in request.0.iter().filter(|(name, _)| name.starts_with(PARAM_PREFIX)) {
            if request.text(name).is_none() {
                return Err(mismatch(&printable(name, 64)));
            }
            kept.headers.0.push((name.clone(), value.clone()));
        }
        if !kept.headers.0.is_empty() {
            kept.arguments = arguments.raw().to_owned();
        }
        Ok(kept)
    }

    /// For the service, which refuses a contradiction before it enters the call as allowed.
    pub fn headers(&self) -> impl Iterator<Item = (String, String)> {
        let headers = self.headers.0.iter();
        headers.map(|(name, value)| (name.clone(), String::from_utf8_lossy(value).into_owned()))
    }

    /// Another authorizer may grant an exception without looking at the headers.
    pub fn check(&self, tool: &str, definition: &str) -> Result<(), Refusal> {
        if self.headers.0.is_empty() {
            return Ok(());
        }
        let definition = Definition::parse(tool, definition).map_err(|_| {
            Refusal::new(ErrorCode::AuthzUnavailable, "the exception's definition is unusable")
        })?;
        let arguments = Document::parse(&self.arguments, MAX_DEPTH)
            .map_err(|error| Refusal::invalid(error.to_string()))?;
        check_arguments(&self.headers, &definition.mirrors, arguments.root()).map(drop)
    }
}

fn mismatch(header: &str) -> Refusal {
    Refusal::invalid(format!("the {header} header contradicts the body"))
        .with_rpc_code(HEADER_MISMATCH)
}
