//! What stands beside a call's arguments. No schema of a tool covers it, so it is held to what MCP
//! defines, under the tool's mode.

use toolgate_catalog::Mode;
use toolgate_json::{Kind, Member, Node, printable};
use toolgate_wire::{ErrorCode, Finding};

use super::envelope::Envelope;
use crate::message::{Addressee, Refusal};

const FIELDS_NAMED: usize = 8;

const REQUEST_KEYS: [&str; 4] = ["jsonrpc", "id", "method", "params"];

/// For `tools/call` and `tasks/update`. What it removes is hidden in the document.
pub(super) fn check(
    message: &Envelope<'_>,
    to: &Addressee,
    mode: Mode,
) -> Result<Option<Finding>, Refusal> {
    let undefined = find_undefined(message, to);
    if undefined.is_empty() {
        return Ok(None);
    }
    let field = |member: &Member<'_>| printable(&message.root.pointer_to(member.key), 200);
    let fields: Vec<_> = undefined.iter().take(FIELDS_NAMED).map(field).collect();
    let count = undefined.len();
    let code = ErrorCode::SchemaViolation;
    let more = if count > fields.len() { " and more" } else { "" };
    let reason = format!("MCP does not define `{}`{more} in this request", fields.join("`, `"));
    match mode {
        Mode::Strict => Err(Refusal::new(code, reason)),
        Mode::Log => Ok(Some(Finding::Logged { code, reason })),
        Mode::Redact => {
            undefined.iter().for_each(|member| member.set_hidden(true));
            Ok(Some(Finding::Redacted { fields, count }))
        }
    }
}

/// The members that MCP does not know, or not with a value of that type.
fn find_undefined<'a>(message: &Envelope<'a>, to: &Addressee) -> Vec<Member<'a>> {
    let is_call = message.method.as_deref() == Some("tools/call");
    // Before 2026-07-28 a call has one round.
    let takes_input = to.typed_results || !is_call;
    let mut undefined: Vec<_> =
        others(message.root, |member| REQUEST_KEYS.contains(&member.name)).collect();
    for member in message.params.into_iter().flat_map(Node::members) {
        match (member.name, member.value.kind()) {
            // Clients that write every field send null for "none".
            ("arguments" | "_meta" | "task" | "inputResponses" | "requestState", Kind::Null) => {}
            ("_meta", Kind::Object) => {}
            ("name" | "arguments", _) if is_call => {}
            ("taskId", _) if !is_call => {}
            ("task", Kind::Object) if is_call => {
                undefined.extend(others(member.value, is_lifetime));
            }
            ("requestState", Kind::String) if takes_input => {}
            ("inputResponses", Kind::Object) if takes_input => {
                for response in member.value.members() {
                    match response.value.kind() {
                        Kind::Object => undefined.extend(others(response.value, is_input)),
                        _ => undefined.push(response),
                    }
                }
            }
            _ => undefined.push(member),
        }
    }
    undefined
}

fn others<'a>(
    object: Node<'a>,
    is_defined: fn(&Member<'a>) -> bool,
) -> impl Iterator<Item = Member<'a>> {
    object.members().filter(move |member| !is_defined(member))
}

/// A member of the result of elicitation, sampling or `roots/list`.
fn is_input(member: &Member<'_>) -> bool {
    let kind = member.value.kind();
    match member.name {
        "action" | "role" | "model" | "stopReason" => matches!(kind, Kind::String | Kind::Null),
        "content" => matches!(kind, Kind::Object | Kind::Array | Kind::Null),
        "roots" => matches!(kind, Kind::Array | Kind::Null),
        "_meta" => matches!(kind, Kind::Object | Kind::Null),
        _ => false,
    }
}

/// The official TypeScript client can send `pollInterval` beside the specification's `ttl`.
fn is_lifetime(member: &Member<'_>) -> bool {
    matches!(member.name, "ttl" | "pollInterval")
        && matches!(member.value.kind(), Kind::Number | Kind::Null)
}
