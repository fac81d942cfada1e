//! Headers that repeat parts of the body must agree with it, since other filters decide by them.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use toolgate_catalog::Mirror;
use toolgate_json::{Kind, Node, printable};

use super::envelope::Envelope;
use crate::Headers;
use crate::refusal::{HEADER_MISMATCH, Refusal};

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
    let agrees = || {
        decoded(headers, "mcp-name").is_some_and(|name| Some(name) == message.text_param(named_by))
    };
    if headers.has("mcp-name") && !agrees() {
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
        let argument = mirror.path.iter().try_fold(arguments, |object, name| object.get(name));
        if !argument
            .zip(decoded(headers, name))
            .is_some_and(|(argument, text)| spells(&text, argument))
        {
            return Err(mismatch(&format!("Mcp-Param-{}", printable(&mirror.header, 64))));
        }
    }
    Ok(unknown)
}

fn spells(text: &str, argument: Node<'_>) -> bool {
    match argument.kind() {
        Kind::String => argument.as_str().as_deref() == Some(text),
        Kind::Bool => argument.raw() == text,
        Kind::Number => {
            text.parse::<serde_json::Number>().is_ok_and(|number| argument.equals(&number.into()))
        }
        _ => false,
    }
}

fn decoded<'h>(headers: &'h Headers, name: &str) -> Option<Cow<'h, str>> {
    let text = headers.text(name)?;
    match text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(base64) => {
            String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok().map(Cow::Owned)
        }
        None => Some(text.into()),
    }
}

fn mismatch(header: &str) -> Refusal {
    Refusal::invalid(format!("the {header} header contradicts the body"))
        .with_rpc_code(HEADER_MISMATCH)
}
