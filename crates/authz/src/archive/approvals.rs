//! Reads requests for approval.

use anyhow::{Context, Result};
use jiff::Timestamp;
use toolgate_admin::{ApprovalQuery, ApprovalStatus};

use super::{Reader, bounded};
use crate::state::Approval;

const PAGE: i64 = 1000;

impl Reader<'_> {
    /// With its sealed arguments, while it has them.
    pub fn approval(&mut self, id: &str) -> Result<Option<(Approval, Option<Vec<u8>>)>> {
        let Some(row) = self.store.approval(id)? else { return Ok(None) };
        Ok(Some((
            serde_json::from_str(&row.state).context("the request is unreadable")?,
            row.arguments,
        )))
    }

    /// Newest first.
    pub fn approvals(
        &mut self,
        query: &ApprovalQuery,
        is_visible: impl Fn(&Approval) -> bool,
    ) -> Result<Vec<Approval>> {
        let (limit, now) = (usize::try_from(bounded(query.limit))?, Timestamp::now());
        let mut found: Vec<Approval> = Vec::new();
        let mut before = i64::MAX;
        loop {
            self.awaited.check()?;
            let rows = self.store.approvals(query.all, before, PAGE)?;
            let page = Vec::from_iter(
                rows.iter().filter_map(|it| serde_json::from_str::<Approval>(&it.state).ok()),
            );
            let oldest = page.last().map(|approval| approval.requested_at.as_microsecond());
            for approval in page {
                let is_wanted = query.all || approval.status_at(now) == ApprovalStatus::Pending;
                let is_repeat = || {
                    found
                        .iter()
                        .rev()
                        .take_while(|it| it.requested_at <= approval.requested_at)
                        .any(|it| it.id == approval.id)
                };
                if is_wanted && is_visible(&approval) && !is_repeat() {
                    found.push(approval);
                }
            }
            match oldest {
                // Requests of one transaction have one time, and a page may end among them.
                Some(oldest) if found.len() < limit && rows.len() == PAGE as usize => {
                    before = (oldest + 1).min(before - 1)
                }
                _ => break,
            }
        }
        found.truncate(limit);
        Ok(found)
    }

    pub fn approvals_due(&mut self, now: i64) -> Result<Vec<Approval>> {
        let rows = self.store.approvals_due(now, PAGE)?;
        Ok(rows.iter().filter_map(|row| serde_json::from_str(&row.state).ok()).collect())
    }
}
