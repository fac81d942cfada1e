//! An entry's row: how it is written, and read back.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use jiff::Timestamp;
use toolgate_evidence::timestamp;

use super::Store;
use super::packing::{Known, pack, unpack};
use super::sql::{Param, Statement, Value, query, row};
use super::text::{escaped, hash};

const SELECT: &str = "SELECT position, entered_at, packed, id AS session_id, caller
    FROM toolgate_audit_entries JOIN toolgate_audit_sessions ON id_hash = session_hash
    WHERE deleted_at IS NULL";

pub(crate) struct EntryRow {
    pub session_id: String,
    pub caller: String,
    pub entered_at: i64,
    pub decision: Cow<'static, str>,
    pub call_id: Option<String>,
    pub tool: Option<String>,
    /// Their ids, with `, ` between them.
    pub policies: Option<String>,
    /// The shadow rules that would have stopped the call.
    pub shadow: Vec<String>,
    pub text: String,
}

pub(crate) struct StoredEntry {
    pub position: i64,
    pub text: String,
}

row! {
    struct PackedEntry {
        position: i64,
        entered_at: i64,
        packed: Vec<u8>,
        session_id: String,
        caller: String,
    }
}

impl EntryRow {
    pub(super) fn columns(&self) -> [(&'static str, Value<'static>); 8] {
        let known = Known {
            session_id: &self.session_id,
            caller: &escaped(&self.caller),
            timestamp: &time_text(self.entered_at),
        };
        [
            ("entered_at", self.entered_at.into()),
            ("session_hash", hash(&self.session_id).into()),
            ("caller_hash", hash(&self.caller).into()),
            ("decision_hash", hash(&self.decision).into()),
            ("call_hash", self.call_id.as_deref().map(hash).into()),
            ("tool_hash", self.tool.as_deref().map(hash).into()),
            ("policies_hash", self.policy_list().as_deref().map(hash).into()),
            ("packed", Value::Bytes(pack(&self.text, &known))),
        ]
    }

    /// Shadow rules share the index of the policies that decided.
    fn policy_list(&self) -> Option<Cow<'_, str>> {
        if self.shadow.is_empty() {
            return self.policies.as_deref().map(Cow::from);
        }
        let shadow = self.shadow.iter().map(|id| shadow_key(id));
        Some(self.policies.iter().cloned().chain(shadow).collect())
    }
}

/// What stands for a shadow rule in a list of policies. The NUL sets it off from the id before it.
pub(super) fn shadow_key(id: &str) -> String {
    format!("\0shadow {id}")
}

impl From<PackedEntry> for StoredEntry {
    fn from(row: PackedEntry) -> Self {
        let known = Known {
            session_id: &row.session_id,
            caller: &row.caller,
            timestamp: &time_text(row.entered_at),
        };
        Self { position: row.position, text: unpack(&row.packed, &known) }
    }
}

fn time_text(micros: i64) -> String {
    Timestamp::from_microsecond(micros).map(timestamp).unwrap_or_default()
}

/// The statements that make these rows' policies searchable, unless their list is `known`.
pub(super) fn new_policy_lists(
    rows: &[EntryRow],
    known: &mut HashSet<String>,
) -> Vec<Statement<'static>> {
    let sql = "INSERT INTO toolgate_policy_lists SELECT $1, $2 WHERE NOT EXISTS
        (SELECT 1 FROM toolgate_policy_lists WHERE policy_hash = $1 AND policies_hash = $2)";
    let mut statements = Vec::new();
    for row in rows {
        let Some(list) = row.policy_list().filter(|list| !known.contains(&**list)) else {
            continue;
        };
        // A single id can have a comma too.
        let policies = row.policies.iter().flat_map(|ids| ids.split(", ").chain([ids.as_str()]));
        let keys = policies.map(hash).chain(row.shadow.iter().map(|id| hash(&shadow_key(id))));
        statements.extend(keys.map(|key| query!(sql, key, hash(&list))));
        known.insert(list.into_owned());
    }
    statements
}

impl Store {
    /// Oldest first.
    pub fn session_entries(&mut self, session_id: &str) -> Result<Vec<String>> {
        let entries =
            self.entries(query!(format!("{SELECT} AND id_hash = $1"), hash(session_id)))?;
        Ok(entries.into_iter().map(|entry| entry.text).collect())
    }

    /// Those that were entered within `times`, oldest first.
    pub(super) fn entries_at(
        &mut self,
        positions: Vec<i64>,
        times: &Range<i64>,
    ) -> Result<Vec<StoredEntry>> {
        let sql =
            format!("{SELECT} AND position = ANY($1) AND entered_at >= $2 AND entered_at < $3");
        self.entries(query!(sql, Param::Ints(positions), times.start, times.end))
    }

    fn entries(&mut self, statement: Statement<'_>) -> Result<Vec<StoredEntry>> {
        let mut rows: Vec<PackedEntry> = self.database.rows(statement)?;
        rows.sort_by_key(|row| row.position);
        Ok(rows.into_iter().map(StoredEntry::from).collect())
    }

    /// The newest position. Replicas commit out of order, but none will commit up to this one.
    pub fn settled_position(&mut self) -> Result<i64> {
        let newest = self.newest_position()?;
        self.database.await_appenders()?;
        Ok(newest)
    }

    pub fn newest_position(&mut self) -> Result<i64> {
        let sql = "SELECT coalesce(max(position), 0) AS newest FROM toolgate_audit_entries";
        self.database.value("newest", query!(sql))
    }
}
