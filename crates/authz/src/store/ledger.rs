//! The rows of counters and approvals.

use anyhow::Result;

use super::Store;
use super::sql::{Param, Statement, Value, insert, query, row};
use super::text::{ascii_json, hash};

const SELECT_APPROVALS: &str = "SELECT state, arguments FROM toolgate_approvals";

row! {
    pub(crate) struct StoredCounter { id: i64, uses: Vec<u8> }
}

row! {
    pub(crate) struct StoredApproval { state: String }
}

row! {
    pub(crate) struct PendingApproval { expires_at: i64, id: String, state: String }
}

row! {
    pub(crate) struct WholeApproval { state: String, arguments: Option<Vec<u8>> }
}

pub(crate) struct CounterRow {
    pub id: i64,
    pub expires_at: i64,
    pub uses: Vec<u8>,
}

pub(crate) struct ApprovalRow {
    pub id: String,
    pub caller_key: String,
    pub requested_at: i64,
    /// `None` once it is closed.
    pub expires_at: Option<i64>,
    pub state: String,
    pub arguments: Arguments,
}

pub(crate) enum Arguments {
    New(Vec<u8>),
    Kept,
    Erased,
}

/// A rule that adds up another argument starts from nothing.
pub(crate) fn counter_id(caller: &str, rule: &str, sum_of: &[String]) -> i64 {
    hash(&serde_json::json!([caller, rule, sum_of]).to_string())
}

pub(super) fn read_counters(ids: &[i64]) -> Statement<'static> {
    query!("SELECT id, uses FROM toolgate_counters WHERE id = ANY($1)", Param::Ints(ids.to_vec()))
}

pub(super) fn read_approvals(caller_keys: &[&str]) -> Statement<'static> {
    let sql = "SELECT state FROM toolgate_approvals
        WHERE caller_hash = ANY($1) AND expires_at IS NOT NULL";
    query!(sql, Param::Ints(caller_keys.iter().map(|key| hash(key)).collect()))
}

pub(super) fn writes<'r>(
    counters: &'r [CounterRow],
    approvals: &'r [ApprovalRow],
) -> Vec<Statement<'r>> {
    let counters = counters.iter().map(|CounterRow { id, expires_at, uses }| {
        [
            ("id", (*id).into()),
            ("expires_at", (*expires_at).into()),
            ("uses", Value::Bytes(uses.clone())),
        ]
    });
    let replace =
        "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, uses = excluded.uses";
    let mut writes = Vec::from_iter(insert("toolgate_counters", counters, replace));
    for row in approvals {
        let ApprovalRow { id, expires_at, .. } = row;
        let state = ascii_json(&row.state);
        let update = "UPDATE toolgate_approvals SET expires_at = $2, state = $3";
        writes.push(match &row.arguments {
            Arguments::New(sealed) => query!(
                "INSERT INTO toolgate_approvals (id, expires_at, state, caller_hash, requested_at, arguments)
                VALUES ($1, $2, $3, $4, $5, $6)",
                id.as_str(), *expires_at, state, hash(&row.caller_key), row.requested_at, Value::Bytes(sealed.clone()),
            ),
            Arguments::Kept => query!(format!("{update} WHERE id = $1"), id.as_str(), *expires_at, state),
            Arguments::Erased => query!(format!("{update}, arguments = NULL WHERE id = $1"), id.as_str(), *expires_at, state),
        });
    }
    writes
}

impl Store {
    pub fn counters(&mut self, ids: &[i64]) -> Result<Vec<StoredCounter>> {
        self.database.rows(read_counters(ids))
    }

    pub fn approval(&mut self, id: &str) -> Result<Option<WholeApproval>> {
        self.database
            .first(query!(format!("{SELECT_APPROVALS} WHERE id = $1"), super::text::escaped(id)))
    }

    /// Newest first, from before this time.
    pub fn approvals(
        &mut self,
        closed_too: bool,
        before: i64,
        limit: i64,
    ) -> Result<Vec<StoredApproval>> {
        let open = if closed_too { "" } else { "AND expires_at IS NOT NULL" };
        let sql = format!(
            "SELECT state FROM toolgate_approvals WHERE requested_at < $1 {open}
            ORDER BY requested_at DESC LIMIT $2"
        );
        self.database.rows(query!(sql, before, limit))
    }

    /// In the order of their expiry and id, from after this pair on.
    pub fn pending_approvals(
        &mut self,
        (expires_at, id): (i64, &str),
        limit: i64,
    ) -> Result<Vec<PendingApproval>> {
        let sql = "SELECT expires_at, id, state FROM toolgate_approvals
            WHERE expires_at >= $1 AND (expires_at > $1 OR id > $2) AND arguments IS NOT NULL
            ORDER BY expires_at, id LIMIT $3";
        self.database.rows(query!(sql, expires_at, id, limit))
    }

    pub fn approvals_due(&mut self, now: i64, limit: i64) -> Result<Vec<StoredApproval>> {
        let sql = "SELECT state FROM toolgate_approvals WHERE expires_at <= $1
            ORDER BY expires_at LIMIT $2";
        self.database.rows(query!(sql, now, limit))
    }

    /// Only a request that is still pending has arguments.
    pub fn count_pending_approvals(&mut self) -> Result<i64> {
        let sql = "SELECT count(*) AS count FROM toolgate_approvals
            WHERE expires_at IS NOT NULL AND arguments IS NOT NULL";
        self.database.value("count", query!(sql))
    }

    /// Deletes some counters that have expired, and approvals that closed and are old. Returns
    /// whether there may be more.
    pub fn prune_ledger(&mut self, now: i64, requested_before: i64, limit: i64) -> Result<bool> {
        let sql = "SELECT id FROM toolgate_counters WHERE expires_at <= $1 LIMIT $2";
        let counters: Vec<i64> = self.database.column("id", query!(sql, now, limit))?;
        let sql = "SELECT id FROM toolgate_approvals
            WHERE requested_at < $1 AND expires_at IS NULL LIMIT $2";
        let approvals: Vec<String> =
            self.database.column("id", query!(sql, requested_before, limit))?;
        let has_more = !counters.is_empty() || !approvals.is_empty();
        // One at a time: holding two could deadlock with a writer that holds the second.
        let sql = "DELETE FROM toolgate_counters WHERE id = $1 AND expires_at <= $2";
        let mut deletions = Vec::from_iter(counters.into_iter().map(|id| query!(sql, id, now)));
        if !approvals.is_empty() {
            deletions.push(query!(
                "DELETE FROM toolgate_approvals WHERE id = ANY($1)",
                Param::Texts(approvals)
            ));
        }
        self.database.run(&deletions)?;
        Ok(has_more)
    }
}
