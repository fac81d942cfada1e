//! `toolgate audit summary`

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use toolgate_admin::routes::Summarize;
use toolgate_admin::{Summary, Tally};

use super::filter::Filter;
use crate::flags::AdminArgs;
use crate::table::{cell, table};

pub fn run(filter: &Filter, admin: &AdminArgs) -> Result<()> {
    let mut query = filter.query();
    let is_unbounded = query.since.or(query.until).is_none()
        && query.session_id.is_none()
        && query.call_id.is_none();
    if is_unbounded {
        query.since = Some(Timestamp::now().checked_sub(SignedDuration::from_hours(24))?);
    }
    let answer = admin.connect()?.ask(Summarize, &query)?;
    if answer.typed.total == Tally::default() {
        filter.explain_no_match();
    }
    let period = if is_unbounded { "Last 24 hours" } else { "In all" };
    admin.print(&answer.json, || describe(&answer.typed, period))
}

fn describe(summary: &Summary, period: &str) -> String {
    let Tally { allow, deny, advisory_deny, redact } = summary.total;
    let mut parts = vec![format!(
        "{period}: {allow} allowed, {deny} denied, {advisory_deny} denied in advisory mode, \
         {redact} results redacted."
    )];
    let groups =
        [("POLICY", &summary.policies), ("TOOL", &summary.tools), ("CALLER", &summary.callers)];
    let groups = groups.into_iter().filter(|(_, tallies)| !tallies.is_empty());
    parts.extend(groups.map(|(heading, tallies)| busiest_first(heading, tallies)));
    parts.join("\n\n")
}

fn busiest_first(heading: &str, tallies: &BTreeMap<String, Tally>) -> String {
    let mut rows = Vec::from_iter(tallies);
    rows.sort_by_key(|(_, it)| Reverse(it.total()));
    let row = |(name, it): (&String, &Tally)| {
        [cell(name), cell(it.allow), cell(it.deny), cell(it.advisory_deny), cell(it.redact)]
    };
    table([heading, "ALLOW", "DENY", "ADVISORY_DENY", "REDACT"], rows.into_iter().map(row))
}
