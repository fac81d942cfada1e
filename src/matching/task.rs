//! Tasks, whose results are fetched by later requests. A task belongs to the caller who started it.

use toolgate_json::Node;

use super::Called;
use super::table::{Key, Table};
use crate::gate::Context;

/// Servers that number the tasks of each MCP session give shorter ids than this, and random ones,
/// which let a task outlive its session, are longer.
const MIN_UNIQUE_ID_BYTES: usize = 20;

pub(crate) fn remember(context: &Context, task_id: &str, called: &Called) {
    let value = serde_json::to_vec(called).unwrap_or_default();
    // Dropped unfinished, the row stays awaited.
    drop(key(context, task_id).reserve_or_poison(&context.gate, value));
}

/// The tool behind the task that an object's `taskId` names, if this proxy saw this caller start it.
pub(crate) fn origin(context: &Context, naming: Node<'_>) -> Option<Called> {
    let task_id = naming.get("taskId")?.as_str()?;
    serde_json::from_slice(&key(context, &task_id).get(context.host())?.value).ok()
}

/// Whether a task that this caller did not start must be kept from them. Without `identity` all
/// callers are one, and only the result of an unknown task is withheld.
pub(crate) fn are_private(context: &Context) -> bool {
    context.settings().identifier.is_some()
}

fn key(context: &Context, task_id: &str) -> Key {
    let mcp_session = match &context.mcp_session {
        Some(mcp_session) if task_id.len() < MIN_UNIQUE_ID_BYTES => mcp_session,
        _ => "",
    };
    Key::new(Table::Tasks, context, &[mcp_session, task_id])
}
