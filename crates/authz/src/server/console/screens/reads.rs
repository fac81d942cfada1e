//! The sensitive data that a caller has been given lately.

use anyhow::Result;
use jiff::Timestamp;
use toolgate_admin::EntryQuery;

use super::entry::Entry;
use crate::archive::Reader;

pub(super) const ENTRIES_READ: usize = 100;

pub(super) struct Read {
    /// A tool's name, or `Resources` or `Prompts`. An approver is shown no URI.
    pub source: String,
    pub label: String,
    pub count: usize,
    pub latest: Timestamp,
}

/// Newest first.
pub(super) fn latest_entries(reader: &mut Reader<'_>, caller: &str) -> Result<Vec<Entry>> {
    let query = EntryQuery { caller: Some(caller.into()), ..EntryQuery::default() };
    Ok(reader.browse(&query, None, ENTRIES_READ, Entry::if_notable)?.found)
}

pub(super) fn reads_in(entries: &[Entry]) -> Vec<Read> {
    let mut reads: Vec<Read> = Vec::new();
    for entry in entries {
        let Some(label) = entry.sensitive_label() else { continue };
        // Other findings in a result repeat the label of its call.
        let is_detected = entry.detail.detected.iter().any(|it| it.action == "label");
        if entry.entry_type == "response" && !is_detected {
            continue;
        }
        let other = if entry.detail.prompt.is_some() { "Prompts" } else { "Resources" };
        let source = entry.tool().unwrap_or(other);
        match reads.iter_mut().find(|read| read.source == source && read.label == label) {
            Some(read) => read.count += 1,
            None => reads.push(Read {
                source: source.into(),
                label: label.into(),
                count: 1,
                latest: entry.timestamp_utc,
            }),
        }
    }
    reads
}
