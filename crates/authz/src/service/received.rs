//! Reads a report piece by piece, since a newer filter can send what this service has no name for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use toolgate_json::printable;
use toolgate_wire::{DriftChange, Report};
use uuid::Uuid;

/// The `member` of a block whose own could not be read.
const UNREADABLE_MEMBER: &str = "(unreadable)";

type Members<'a> = BTreeMap<String, &'a RawValue>;

pub(crate) struct Received {
    pub report: Report,
    pub unreadable: Unreadable,
}

/// The events, drift changes and members of a report that could not be read.
#[derive(Default)]
pub(crate) struct Unreadable {
    pub count: u64,
    pub first_fault: Option<String>,
    /// One may be a drift block, of a tool that could not be told.
    pub may_hide_a_block: bool,
}

impl Received {
    /// Fails only on what is no JSON object.
    pub fn read(json: &[u8]) -> serde_json::Result<Self> {
        let members: Members<'_> = serde_json::from_slice(json)?;
        let mut unreadable = Unreadable::default();
        let events: Vec<&RawValue> = unreadable.member(&members, "events").unwrap_or_default();
        let changes: Option<Vec<&RawValue>> = unreadable.member(&members, "drift");
        unreadable.may_hide_a_block = changes.is_none();
        let report = Report {
            batch_id: unreadable
                .member(&members, "batch_id")
                .unwrap_or_else(|| Uuid::new_v4().to_string()),
            catalog_hash: unreadable.member(&members, "catalog_hash").unwrap_or_default(),
            // In doubt the proxy is enforcing, so that its blocks hold.
            advisory: unreadable.member(&members, "advisory").unwrap_or(false),
            dropped: unreadable.member(&members, "dropped").unwrap_or(0),
            events: events.into_iter().filter_map(|event| unreadable.value(event)).collect(),
            drift: changes.into_iter().flatten().filter_map(|raw| unreadable.change(raw)).collect(),
        };
        Ok(Self { report, unreadable })
    }
}

impl Unreadable {
    fn note(&mut self, fault: &str) {
        self.count += 1;
        self.first_fault.get_or_insert_with(|| printable(fault, 200));
    }

    fn value<'a, T: Deserialize<'a>>(&mut self, raw: &'a RawValue) -> Option<T> {
        serde_json::from_str(raw.get()).inspect_err(|error| self.note(&error.to_string())).ok()
    }

    fn member<'a, T: Deserialize<'a>>(&mut self, members: &Members<'a>, name: &str) -> Option<T> {
        let value = get(members, name);
        if value.is_none() {
            self.note(&format!("`{name}` is missing or has an unknown form"));
        }
        value
    }

    /// A change that cannot be read whole blocks its tool, unless it is plainly an all-clear.
    fn change(&mut self, raw: &RawValue) -> Option<DriftChange> {
        let members: Members<'_> = serde_json::from_str(raw.get()).unwrap_or_default();
        // Serde would take a missing `member` for null, which is an all-clear.
        if members.contains_key("member")
            && let Ok(change) = serde_json::from_str(raw.get())
        {
            return Some(change);
        }
        self.note("a drift change has an unknown form");
        let is_all_clear = members.get("member").is_some_and(|member| member.get() == "null");
        if is_all_clear {
            return None;
        }
        let block = block_of(&members);
        self.may_hide_a_block |= block.is_none();
        block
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
