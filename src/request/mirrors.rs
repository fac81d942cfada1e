//! Headers that repeat parts of the body must agree with it, since other filters decide by them.

use toolgate_catalog::{Mirror, decode_header_value};
use toolgate_json::{Node, printable};

use super::envelope::Envelope;
use crate::Headers;
use crate::message::{HEADER_MISMATCH, Refusal};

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

fn mismatch(header: &str) -> Refusal {
    Refusal::invalid(format!("the {header} header contradicts the body"))
        .with_rpc_code(HEADER_MISMATCH)
}
