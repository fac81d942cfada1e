//! Who takes part in a run, and what they may do.

use crate::client::{Conduct, Transport};

#[derive(Clone, Copy)]
pub struct Scenario {
    pub proxies: usize,
    pub transports: &'static [Transport],
    pub conducts: &'static [Conduct],
    /// A client picks a group, then a method in it. A repeated group is picked more often.
    pub methods: &'static [&'static [&'static str]],
    pub sets_clock: bool,
    /// Whether unruly clients also post into other callers' MCP sessions and endpoints.
    pub has_intruders: bool,
}

pub const EVERYTHING: Scenario = Scenario {
    proxies: 2,
    transports: &[
        Transport::McpSession,
        Transport::McpSession,
        Transport::HttpSse,
        Transport::Stateless,
    ],
    conducts: &[
        Conduct::AlwaysOne,
        Conduct::OddIds,
        Conduct::Counting,
        Conduct::Unruly,
        Conduct::Unruly,
    ],
    methods: &[TOOL_CALLS, TOOL_CALLS, TOOL_CALLS, TOOL_LISTS, TASKS, TASKS, OTHER_METHODS],
    sets_clock: true,
    has_intruders: true,
};

pub const TOOL_CALLS: &[&str] = &["tools/call"];
pub const TOOL_LISTS: &[&str] = &["tools/list"];
pub const TASKS: &[&str] =
    &["tasks/get", "tasks/result", "tasks/list", "tasks/update", "tasks/cancel"];
pub const OTHER_METHODS: &[&str] = &[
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
];
