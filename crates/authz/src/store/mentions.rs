//! Finds the few entries that are about a caller, a request for approval or a session's start.

use anyhow::Result;

use super::Store;
use super::sql::{Param, Statement, insert, query};
use super::text::hash;

pub(crate) enum Mention<'a> {
    /// An operator's action is about this caller.
    Agent(&'a str),
    /// The entry decides, ends or spends this request.
    Approval(&'a str),
    /// The entry starts this session.
    Start(&'a str),
}

impl Mention<'_> {
    pub fn key(&self) -> i64 {
        match self {
            Self::Agent(id) => hash(&format!("agent {id}")),
            Self::Approval(id) => hash(&format!("approval {id}")),
            Self::Start(id) => hash(&format!("start {id}")),
        }
    }
}

/// Takes mentions' keys, and their entries' positions.
pub(super) fn note(mentions: &[(i64, i64)]) -> Option<Statement<'static>> {
    let rows = mentions.iter().map(|&(key, at)| [("mention", key.into()), ("position", at.into())]);
    insert("toolgate_mentions", rows, "ON CONFLICT DO NOTHING")
}

impl Store {
    pub(super) fn forget_mentions_at(&mut self, positions: &[i64]) -> Result<()> {
        let sql = "DELETE FROM toolgate_mentions WHERE position = ANY($1)";
        self.database.run(&[query!(sql, Param::Ints(positions.to_vec()))])?;
        Ok(())
    }
}
