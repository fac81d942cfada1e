//! What the writer reads and writes. Times are microseconds since 1970.

use std::collections::HashSet;

use anyhow::Result;

use super::Store;
use super::entries::{EntryRow, new_policy_lists};
use super::ledger::{self, ApprovalRow, CounterRow, StoredApproval, StoredCounter};
use super::sql::{Begun, Param, Statement, insert, query, row, typed};
use super::text::{ascii_json, escaped, hash};

const MAX_KNOWN_POLICY_LISTS: usize = 4096;

/// After an error the connection holds no transaction, and can be used again.
pub(crate) trait Transactions: Send {
    /// Starts a transaction in which nobody else can change these callers.
    fn begin(&mut self, wanted: &Wanted<'_>) -> Result<Loaded>;

    fn commit(&mut self, changes: &Changes) -> Result<()>;

    fn roll_back(&mut self);
}

pub(crate) struct Wanted<'a> {
    /// Without repeats.
    pub callers: &'a [&'a str],
    /// Of reports and of tickets. Each always has the same callers, whose locks protect it.
    pub receipts: &'a [&'a str],
    pub counters: &'a [i64],
    /// Callers' keys.
    pub approvals_of: &'a [&'a str],
    /// The version of the controls that the writer already has.
    pub controls_version: i64,
}

#[derive(Default)]
pub(crate) struct Loaded {
    pub callers: Vec<StoredCaller>,
    /// The callers that another replica holds. They must not be changed.
    pub locked_elsewhere: Vec<String>,
    pub new_receipts: HashSet<String>,
    pub counters: Vec<StoredCounter>,
    pub approvals: Vec<StoredApproval>,
    /// If they differ from the writer's.
    pub controls: Option<StoredControls>,
    /// The database server's time, where it has a clock of its own.
    pub time: Option<i64>,
}

row! {
    pub(crate) struct StoredCaller { key: String, state: String }
}

row! {
    pub(crate) struct StoredControls { version: i64, state: String }
}

row! {
    struct Receipt { id: String }
}

#[derive(Default)]
pub(crate) struct Changes {
    pub now: i64,
    pub callers: Vec<CallerRow>,
    pub forgotten_callers: Vec<String>,
    pub opened: Vec<SessionRow>,
    /// Sessions' ids.
    pub closed: Vec<String>,
    /// Retention counts from this.
    pub closed_at: i64,
    /// Sessions' numbers.
    pub deleted: Vec<i64>,
    pub entries: Vec<EntryRow>,
    pub receipts: Vec<String>,
    pub counters: Vec<CounterRow>,
    pub approvals: Vec<ApprovalRow>,
    pub controls: Option<StoredControls>,
}

pub(crate) struct CallerRow {
    pub key: String,
    pub last_seen: i64,
    pub counts_due_at: Option<i64>,
    pub state: String,
}

pub(crate) struct SessionRow {
    pub id: String,
    pub caller_key: String,
    pub caller: String,
}

pub(super) struct Writing {
    store: Store,
    known_policy_lists: HashSet<String>,
}

impl Store {
    pub fn into_transactions(self) -> Box<dyn Transactions> {
        Box::new(Writing { store: self, known_policy_lists: HashSet::new() })
    }
}

impl Transactions for Writing {
    fn begin(&mut self, wanted: &Wanted<'_>) -> Result<Loaded> {
        let keys = wanted.callers.iter().map(|&key| key.to_owned()).collect();
        let mut reads = vec![
            query!(
                "SELECT key, state FROM toolgate_callers WHERE key = ANY($1)",
                Param::Texts(keys)
            ),
            query!(
                "SELECT version, state FROM toolgate_controls WHERE version <> $1",
                wanted.controls_version
            ),
        ];
        if !wanted.receipts.is_empty() {
            let ids = wanted.receipts.iter().map(|id| escaped(id)).collect();
            reads.push(query!(
                "SELECT id FROM toolgate_receipts WHERE id = ANY($1)",
                Param::Texts(ids)
            ));
        }
        if !wanted.counters.is_empty() {
            reads.push(ledger::read_counters(wanted.counters));
        }
        if !wanted.approvals_of.is_empty() {
            reads.push(ledger::read_approvals(wanted.approvals_of));
        }
        let begun = self.store.database.begin(wanted.callers, &reads)?;
        loaded(begun, wanted).inspect_err(|_| self.roll_back())
    }

    fn commit(&mut self, changes: &Changes) -> Result<()> {
        // Put back only after a commit, as the lists are stored only then.
        let mut known = std::mem::take(&mut self.known_policy_lists);
        let mut writes = new_policy_lists(&changes.entries, &mut known);
        writes.extend(state_writes(changes));
        writes.extend(ledger::writes(&changes.counters, &changes.approvals));
        writes.extend(chain_writes(changes));
        self.store.database.commit(&writes)?;
        if known.len() <= MAX_KNOWN_POLICY_LISTS {
            self.known_policy_lists = known;
        }
        Ok(())
    }

    fn roll_back(&mut self) {
        self.store.database.roll_back();
    }
}

fn loaded(begun: Begun, wanted: &Wanted<'_>) -> Result<Loaded> {
    let mut answers = begun.answers.into_iter();
    let callers = typed(answers.next())?;
    let controls = typed(answers.next())?.pop();
    let mut rows_for = |keys: usize| if keys > 0 { answers.next() } else { Some(Vec::new()) };
    let received: Vec<Receipt> = typed(rows_for(wanted.receipts.len()))?;
    let counters = typed(rows_for(wanted.counters.len()))?;
    let approvals = typed(rows_for(wanted.approvals_of.len()))?;
    let is_new = |id: &&&str| received.iter().all(|receipt| receipt.id != escaped(id));
    Ok(Loaded {
        callers,
        locked_elsewhere: begun.missed,
        new_receipts: wanted.receipts.iter().filter(is_new).map(|&id| id.to_owned()).collect(),
        counters,
        approvals,
        controls,
        time: begun.time,
    })
}

fn state_writes(changes: &Changes) -> Vec<Statement<'_>> {
    let callers = changes.callers.iter().map(|row| {
        [
            ("key", row.key.as_str().into()),
            ("last_seen", row.last_seen.into()),
            ("counts_due_at", row.counts_due_at.into()),
            ("state", ascii_json(&row.state).into()),
        ]
    });
    let replace = "ON CONFLICT (key) DO UPDATE SET last_seen = excluded.last_seen,
        counts_due_at = excluded.counts_due_at, state = excluded.state";
    let mut writes = Vec::from_iter(insert("toolgate_callers", callers, replace));
    if !changes.forgotten_callers.is_empty() {
        let keys = Param::Texts(changes.forgotten_callers.clone());
        writes.push(query!("DELETE FROM toolgate_callers WHERE key = ANY($1)", keys));
    }
    let receipts = changes.receipts.iter();
    let receipts =
        receipts.map(|id| [("id", escaped(id).into()), ("received_at", changes.now.into())]);
    writes.extend(insert("toolgate_receipts", receipts, "ON CONFLICT DO NOTHING"));
    if let Some(StoredControls { version, state }) = &changes.controls {
        let sql = "UPDATE toolgate_controls SET version = $1, state = $2";
        writes.push(query!(sql, *version, ascii_json(state)));
    }
    writes
}

fn chain_writes(changes: &Changes) -> Vec<Statement<'_>> {
    let sessions = changes.opened.iter().map(|row| {
        [
            ("id", row.id.as_str().into()),
            ("id_hash", hash(&row.id).into()),
            ("caller_key", row.caller_key.as_str().into()),
            ("caller", escaped(&row.caller).into()),
            ("caller_hash", hash(&row.caller).into()),
            ("started_at", changes.now.into()),
        ]
    });
    let mut writes = Vec::from_iter(insert("toolgate_audit_sessions", sessions, ""));
    if !changes.closed.is_empty() {
        let sql = "UPDATE toolgate_audit_sessions SET closed_at = $2 WHERE id_hash = ANY($1)";
        let ids = changes.closed.iter().map(|id| hash(id)).collect();
        writes.push(query!(sql, Param::Ints(ids), changes.closed_at));
    }
    if !changes.deleted.is_empty() {
        let sql = "UPDATE toolgate_audit_sessions SET deleted_at = $2 WHERE number = ANY($1)";
        writes.push(query!(sql, Param::Ints(changes.deleted.clone()), changes.now));
    }
    let entries = changes.entries.iter().map(EntryRow::columns);
    writes.extend(insert("toolgate_audit_entries", entries, ""));
    writes
}
