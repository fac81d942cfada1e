//! What to write in place of names that only cMCP has.

use crate::schema::quoted;

pub(crate) fn context_advice(attribute: &str) -> Option<&'static str> {
    Some(match attribute {
        "server_identity" => "write `resource in Server::\"<url>\"`",
        "baa_covered" => "write `!context.requires_baa`",
        "destination_class" => "write `context.compliance_domain`",
        "session_max_sensitivity" => {
            "write `context.session_labels.contains(…)` for earlier calls, and \
             `resource.sensitivity_level` for this one"
        }
        "sensitivity_level" => {
            "write `context.session_sensitivity_rank` (public 0, internal 1, confidential 2, \
             pii 3, the rest 4; this call not included) or `context.session_labels`"
        }
        "workflow_id" => "the agent chooses it; test a verified claim of `principal` instead",
        "egress" | "response_size_bytes" => {
            "remove it, as policy runs once, before the call; `limits.result_bytes` bounds results"
        }
        "attestation_platform" | "injection_events" | "reset_count" => {
            "remove it, as Toolgate has nothing of the kind"
        }
        _ => return None,
    })
}

/// Advice for an action that is cMCP's spelling of one of `tools`, or looks like one.
pub(crate) fn action_advice<'t>(
    action: &str,
    mut tools: impl Iterator<Item = &'t str>,
) -> Option<String> {
    let advice = |tool: &str| format!("cMCP's spelling; write `Action::{}`", quoted(tool));
    match tools.find(|tool| action_name(tool) == action) {
        Some(tool) => Some(advice(tool)),
        None if action.starts_with(char::is_uppercase) => Some(advice(&tool_name(action))),
        None => None,
    }
}

/// `read_file` is `ReadFile`.
fn action_name(tool: &str) -> String {
    let words = tool.split('_').flat_map(|word| {
        let mut chars = word.chars();
        chars.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(chars)
    });
    words.collect()
}

fn tool_name(action: &str) -> String {
    let mut name = String::new();
    for c in action.chars() {
        if c.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.extend(c.to_lowercase());
    }
    name
}
