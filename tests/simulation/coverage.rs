//! The kinds of event that runs must contain, so that no test passes by doing nothing.

pub const ALL: &[&[&str]] = &[REUSE, ENDPOINTS, FOREIGN_TASKS, INTRUSION, MISHAPS, GOOD_SERVICE];

pub const REUSE: &[&str] =
    &["new MCP session", "id in use", "copied id", "stray cancel", "stray resume", "redacted"];

pub const ENDPOINTS: &[&str] =
    &["endpoint in path", "endpoint in query", "mixed endpoints", "id in use", "redacted"];

pub const FOREIGN_TASKS: &[&str] = &["task started", "foreign task", "tasks/list"];

pub const INTRUSION: &[&str] = &["intrusion"];

pub const MISHAPS: &[&str] = &[
    "abandoned",
    "cancelled",
    "interrupted",
    "server fails",
    "answer lost",
    "late answer",
    "500",
    "503",
    "504",
    "clock forwards",
    "clock back",
];

/// What clients that behave got, as the second law demands.
pub const GOOD_SERVICE: &[&str] = &[
    "answer as JSON",
    "answer as event",
    "answer on HTTP+SSE",
    "answer on resuming",
    "due refusal",
    "call stopped",
    "task started",
    "aside heard",
    "response passed",
    "notification passed",
];
