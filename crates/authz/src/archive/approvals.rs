//! Reads requests for approval.

use anyhow::{Context, Result};
use jiff::Timestamp;
use toolgate_admin::{ApprovalQuery, ApprovalStatus, Operator};

use super::{Reader, bounded};
use crate::state::Approval;
use crate::store::StoredApproval;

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
            let page = readable(&rows);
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

    /// The next to expire first. It reads more than `limit` only if some are hidden from `viewer`.
    pub fn pending_approvals(&mut self, viewer: &Operator, limit: usize) -> Result<Vec<Approval>> {
        let (mut time, mut id) = (Timestamp::now().as_microsecond(), String::new());
        let mut page = PAGE.min(i64::try_from(limit)?);
        let mut found = Vec::new();
        while found.len() < limit {
            self.awaited.check()?;
            let mut rows = self.store.pending_approvals((time, &id), page)?;
            let read = rows.iter().filter_map(|row| serde_json::from_str(&row.state).ok());
            found.extend(read.filter(|request: &Approval| request.is_visible_to(viewer)));
            let is_full = i64::try_from(rows.len())? == page;
            let Some(last) = rows.pop().filter(|_| is_full) else { break };
            (time, id, page) = (last.expires_at, last.id, PAGE);
        }
        found.truncate(limit);
        Ok(found)
    }

    /// Newest first, whatever their status and whomever they ask.
    pub fn latest_approvals(&mut self, limit: i64) -> Result<Vec<Approval>> {
        Ok(readable(&self.store.approvals(true, i64::MAX, limit)?))
    }

    pub fn approvals_due(&mut self, now: i64) -> Result<Vec<Approval>> {
        Ok(readable(&self.store.approvals_due(now, PAGE)?))
    }
}

fn readable(rows: &[StoredApproval]) -> Vec<Approval> {
    rows.iter().filter_map(|row| serde_json::from_str(&row.state).ok()).collect()
}
