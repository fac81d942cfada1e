//! Values that work only unchanged, and so are not for detectors.

use toolgate_detect::Scan;
use toolgate_json::{Kind, Member};

const IN_ENVELOPE: [&str; 3] = ["jsonrpc", "id", "method"];
const IN_BODY: [&str; 6] =
    ["requestState", "cursor", "nextCursor", "taskId", "progressToken", "requestId"];
const HOLDERS: [&str; 2] = ["_meta", "io.modelcontextprotocol/related-task"];

pub(crate) fn is_in_envelope(member: &Member<'_>) -> bool {
    IN_ENVELOPE.contains(&member.name) && !member.value.is_container()
}

/// For a member of an object whose form MCP defines.
pub(crate) fn is_in_body(member: &Member<'_>) -> bool {
    IN_BODY.contains(&member.name) && !member.value.is_container()
}

/// Searches a member, but for the handles that it holds if it is `_meta`.
pub(crate) fn search_around<'a>(scan: &mut Scan<'_, 'a>, member: Member<'a>) {
    if !HOLDERS.contains(&member.name) || member.value.kind() != Kind::Object {
        return scan.member(member);
    }
    for inner in member.value.members().filter(|inner| !is_in_body(inner)) {
        search_around(scan, inner);
    }
}
