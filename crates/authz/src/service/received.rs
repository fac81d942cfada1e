//! Reads a report piece by piece, since a newer filter can send what this service has no name for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use toolgate_json::printable;
use toolgate_wire::{AttributedReport, DriftChange};
use uuid::Uuid;

/// The `member` of a block whose own could not be read.
const UNREADABLE_MEMBER: &str = "(unreadable)";
/// As many events as a filter puts in one report.
const MAX_LOGGED_PARTS: usize = 256;
const MAX_LOGGED_CHARS: usize = 4000;

type Members<'a> = BTreeMap<String, &'a RawValue>;

pub(crate) struct Received {
    pub report: AttributedReport,
    pub unreadable: Unreadable,
}

/// Why nothing of a report is stored. The filter then sends its halves, under new batch ids.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("the report is malformed")]
    Malformed,
    /// If it were acknowledged, the proxy would drop its own block, and the service has none.
    #[error("the report's drift is unreadable")]
    UnreadableDrift,
}

/// The events, drift changes and members of a report that could not be read.
#[derive(Default)]
pub(crate) struct Unreadable {
    pub count: u64,
    /// The first of them.
    parts: Vec<Part>,
}

struct Part {
    fault: String,
    /// As the filter sent it, made printable. Reports name fields, and hold no values.
    json: String,
}

impl Received {
    pub fn read(json: &[u8]) -> Result<Self, Rejection> {
        let members: Members<'_> =
            serde_json::from_slice(json).map_err(|_| Rejection::Malformed)?;
        let mut unreadable = Unreadable::default();
        let events: Vec<&RawValue> = unreadable.member(&members, "events").unwrap_or_default();
        let changes: Vec<&RawValue> = get(&members, "drift").ok_or(Rejection::UnreadableDrift)?;
        let mut drift = Vec::new();
        for change in changes {
            drift.extend(unreadable.change(change)?);
        }
        let report = AttributedReport {
            batch_id: unreadable
                .member(&members, "batch_id")
                .unwrap_or_else(|| Uuid::new_v4().to_string()),
            catalog_hash: unreadable.member(&members, "catalog_hash").unwrap_or_default(),
            // In doubt the proxy is enforcing, so that its blocks hold.
            advisory: unreadable.member(&members, "advisory").unwrap_or(false),
            dropped: unreadable.member(&members, "dropped").unwrap_or(0),
            events: events.into_iter().filter_map(|event| unreadable.value(event)).collect(),
            drift,
        };
        Ok(Self { report, unreadable })
    }
}

impl Unreadable {
    /// The log is the only record of what they were.
    pub fn log(&self) {
        for Part { fault, json } in &self.parts {
            tracing::warn!(
                fault,
                json,
                "a part of a filter's report could not be read, and is entered as lost; if the \
                 filter is newer, upgrade the service"
            );
        }
    }

    fn note(&mut self, fault: &str, json: &str) {
        self.count += 1;
        if self.parts.len() < MAX_LOGGED_PARTS {
            let json = printable(json, MAX_LOGGED_CHARS);
            self.parts.push(Part { fault: printable(fault, 200), json });
        }
    }

    fn value<'a, T: Deserialize<'a>>(&mut self, raw: &'a RawValue) -> Option<T> {
        let json = raw.get();
        serde_json::from_str(json).inspect_err(|error| self.note(&error.to_string(), json)).ok()
    }

    fn member<'a, T: Deserialize<'a>>(&mut self, members: &Members<'a>, name: &str) -> Option<T> {
        let value = get(members, name);
        if value.is_none() {
            let json = members.get(name).map_or("", |raw| raw.get());
            self.note(&format!("`{name}` is missing or has an unknown form"), json);
        }
        value
    }

    /// A change that cannot be read whole blocks its tool, unless it is plainly an all-clear.
    fn change(&mut self, raw: &RawValue) -> Result<Option<DriftChange>, Rejection> {
        let members: Members<'_> = serde_json::from_str(raw.get()).unwrap_or_default();
        // Serde would take a missing `member` for null, which is an all-clear.
        if members.contains_key("member")
            && let Ok(change) = serde_json::from_str(raw.get())
        {
            return Ok(Some(change));
        }
        self.note("a drift change has an unknown form", raw.get());
        let is_all_clear = members.get("member").is_some_and(|member| member.get() == "null");
        if is_all_clear {
            return Ok(None);
        }
        block_of(&members).map(Some).ok_or(Rejection::UnreadableDrift)
    }
}

fn block_of(members: &Members<'_>) -> Option<DriftChange> {
    Some(DriftChange {
        server: get(members, "server")?,
        tool: get(members, "tool")?,
        definition_hash: get(members, "definition_hash")?,
        member: Some(get(members, "member").unwrap_or_else(|| UNREADABLE_MEMBER.into())),
        // A time in the future is shown as the time of arrival.
        unix_micros: get(members, "unix_micros").unwrap_or(i64::MAX),
    })
}

fn get<'a, T: Deserialize<'a>>(members: &Members<'a>, name: &str) -> Option<T> {
    serde_json::from_str(members.get(name).copied()?.get()).ok()
}
