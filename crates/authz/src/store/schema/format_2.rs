//! From format 1 to 2: entries are packed, and get the columns that searches use. Each keeps its
//! position and, once unpacked, every byte of its text.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;

use super::run_script;
use crate::store::entries::{EntryRow, new_policy_lists};
use crate::store::sql::{Database, Dialect, Insert, Statement, insert, query, row};
use crate::store::text::{escaped, hash};

const PAGE: i64 = 2000;
const ENTRIES_BETWEEN_LOG_LINES: usize = 500_000;

/// In the order in which a replica of format 1 takes them, so that the two cannot deadlock.
const LOCK_TABLES: &str = "LOCK TABLE toolgate_callers, toolgate_receipts, toolgate_meta,
    toolgate_sessions, toolgate_entries";
const CONTINUE_POSITIONS: &str = "SELECT setval(
    pg_get_serial_sequence('toolgate_audit_entries', 'position'),
    nextval(pg_get_serial_sequence('toolgate_entries', 'position')), false)";

row! {
    struct OldSession { number: i64, id: String, caller: String }
}

row! {
    struct OldEntry { position: i64, session_id: String, entry: String, caller: Option<String> }
}

/// An entry that someone has damaged is kept too, and is found only by its session.
#[derive(Default, Deserialize)]
struct Searchable {
    timestamp_utc: Timestamp,
    policy_decision: String,
    call_id: Option<String>,
    tool_name: Option<String>,
    policy_rule_matched: Option<String>,
}

pub(super) fn migrate(database: &mut dyn Database) -> Result<()> {
    let is_postgres = database.dialect() == Dialect::Postgres;
    if is_postgres {
        database.run_script(LOCK_TABLES)?;
    }
    run_script(database, include_str!("format_2_tables.sql"))?;
    pack_entries(database)?;
    hash_sessions(database)?;
    if is_postgres {
        database.run_script(CONTINUE_POSITIONS)?;
    }
    run_script(database, include_str!("format_2_indexes.sql"))
}

fn pack_entries(database: &mut dyn Database) -> Result<()> {
    let sql = "SELECT position, session_id, entry,
            (SELECT caller FROM toolgate_audit_sessions WHERE id = session_id) AS caller
        FROM toolgate_entries WHERE position > $1 ORDER BY position LIMIT $2";
    let mut known_lists = HashSet::new();
    let mut after = i64::MIN;
    let mut done = 0;
    loop {
        let page: Vec<OldEntry> = database.rows(query!(sql, after, PAGE))?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.position;
        let (positions, rows): (Vec<_>, Vec<_>) = page.into_iter().map(new_row).unzip();
        let mut entries = insert("toolgate_audit_entries", rows.iter().map(EntryRow::columns), "");
        if let Some(Statement::Insert(Insert { columns, rows, .. })) = &mut entries {
            columns.push("position");
            rows.iter_mut().zip(positions).for_each(|(row, position)| row.push(position.into()));
        }
        let mut writes = new_policy_lists(&rows, &mut known_lists);
        writes.extend(entries);
        database.run(&writes)?;
        done += rows.len();
        if done.is_multiple_of(ENTRIES_BETWEEN_LOG_LINES) {
            tracing::info!(entries = done, "still migrating the store");
        }
    }
}

fn new_row(old: OldEntry) -> (i64, EntryRow) {
    let searchable: Searchable = serde_json::from_str(&old.entry).unwrap_or_default();
    let row = EntryRow {
        session_id: old.session_id,
        caller: old.caller.unwrap_or_default(),
        entered_at: searchable.timestamp_utc.as_microsecond(),
        decision: searchable.policy_decision.into(),
        call_id: searchable.call_id,
        tool: searchable.tool_name,
        policies: searchable.policy_rule_matched,
        shadow: Vec::new(),
        text: old.entry,
    };
    (old.position, row)
}

fn hash_sessions(database: &mut dyn Database) -> Result<()> {
    let select = "SELECT number, id, caller FROM toolgate_audit_sessions
        WHERE number > $1 ORDER BY number LIMIT $2";
    let update = "UPDATE toolgate_audit_sessions SET id_hash = $2, caller_hash = $3, caller = $4
        WHERE number = $1";
    let mut after = i64::MIN;
    loop {
        let page: Vec<OldSession> = database.rows(query!(select, after, PAGE))?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.number;
        let updates = page.iter().map(|OldSession { number, id, caller }| {
            query!(update, *number, hash(id), hash(caller), escaped(caller))
        });
        database.run(&updates.collect::<Vec<_>>())?;
    }
}
