//! Which JSON-RPC methods pass.

use toolgate_json::printable;

use crate::config::{ConfigError, Methods, key_error};

/// What clients send in the MCP revisions from 2024-11-05 to 2026-07-28, and the tasks extension.
const MCP_METHODS: [&str; 26] = [
    "tools/call",
    "tools/list",
    "initialize",
    "server/discover",
    "ping",
    "completion/complete",
    "logging/setLevel",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "subscriptions/listen",
    "tasks/cancel",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tasks/update",
    "notifications/cancelled",
    "notifications/initialized",
    "notifications/message",
    "notifications/progress",
    "notifications/roots/list_changed",
    "notifications/tasks/status",
];

pub(crate) struct AllowedMethods(Methods);

impl AllowedMethods {
    pub fn new(methods: Methods) -> Result<Self, ConfigError> {
        let is_known =
            |name: &String| MCP_METHODS.contains(&name.as_str()) || methods.allow.contains(name);
        // A mistyped name would deny nothing.
        if let Some(name) = methods.deny.iter().find(|name| !is_known(name)) {
            let name = printable(name, 64);
            let known = MCP_METHODS.join(", ");
            let problem = format!("has `{name}`, which would deny nothing. Use: {known}");
            return Err(key_error("methods.deny", problem));
        }
        Ok(Self(methods))
    }

    pub fn contains(&self, method: &str) -> bool {
        let lists = |methods: &[String]| methods.iter().any(|listed| listed == method);
        (MCP_METHODS.contains(&method) || lists(&self.0.allow)) && !lists(&self.0.deny)
    }
}
