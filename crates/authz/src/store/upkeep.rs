//! What periodic upkeep asks of the tables beside the audit chain.

use anyhow::Result;

use super::Store;
use super::sql::query;

impl Store {
    /// In the order of their keys, from past `after` on.
    pub fn callers_last_seen_before(
        &mut self,
        cutoff: i64,
        after: &str,
        limit: i64,
    ) -> Result<Vec<String>> {
        let sql = "SELECT key FROM toolgate_callers WHERE last_seen < $1 AND key > $2
            ORDER BY key LIMIT $3";
        self.database.column("key", query!(sql, cutoff, after, limit))
    }

    pub fn callers_with_counts_due(&mut self, now: i64, limit: i64) -> Result<Vec<String>> {
        let sql = "SELECT key FROM toolgate_callers WHERE counts_due_at <= $1
            ORDER BY counts_due_at LIMIT $2";
        self.database.column("key", query!(sql, now, limit))
    }

    pub fn delete_receipts_before(&mut self, cutoff: i64) -> Result<()> {
        let sql = "DELETE FROM toolgate_receipts WHERE received_at < $1";
        self.database.run(&[query!(sql, cutoff)])?;
        Ok(())
    }

    /// Work that would otherwise delay a commit. Called often, on a connection of its own.
    pub fn tidy(&mut self) -> Result<()> {
        Ok(self.database.tidy()?)
    }
}
