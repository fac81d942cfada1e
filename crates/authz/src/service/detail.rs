//! The part of a call's entry that is the same whoever decided the call.

use toolgate_detect::Hit;
use toolgate_evidence::{ApproverNote, Detail, DetectionNote};
use toolgate_policy::Resource;
use toolgate_wire::{Credentials, Finding, Repaired};

use crate::state::Approval;

/// A client chooses the names of fields, and must not choose the size of an entry.
const MAX_FIELDS_BYTES: usize = 512;
const MAX_REASON_BYTES: usize = 1024;

/// Who approved the tool, and what the filter found in its call.
pub(super) fn describe_call<'a>(
    tool: Option<&'a Resource>,
    finding: Option<&'a Finding>,
) -> Detail<'a> {
    Detail {
        added_at: tool.map(|tool| tool.added_at.as_str()),
        approved_by: tool.map(|tool| tool.approved_by.as_str()),
        compliance_domain: tool.map(|tool| tool.compliance_domain.as_str()),
        ..finding.map(describe_finding).unwrap_or_default()
    }
}

pub(super) fn describe_approval<'a>(
    detail: Detail<'a>,
    approval: Option<&'a Approval>,
    approvers: &'a [ApproverNote],
) -> Detail<'a> {
    Detail {
        approval_digest: approval.map(|approval| approval.digest.as_str()),
        approval_id: approval.map(|approval| approval.id.as_str()),
        approvers: Some(approvers).filter(|approvers| !approvers.is_empty()),
        ..detail
    }
}

pub(super) struct Detections<'h>(Vec<DetectionNote<'h>>);

impl<'h> Detections<'h> {
    pub fn of(hits: &'h [Hit]) -> Self {
        let note = |hit: &'h Hit| DetectionNote {
            action: hit.action.as_str(),
            detector: &hit.detector,
            field: &hit.field,
        };
        Self(hits.iter().map(note).collect())
    }

    pub fn describe<'a>(&'a self, detail: Detail<'a>) -> Detail<'a> {
        Detail { detected: Some(self.0.as_slice()).filter(|notes| !notes.is_empty()), ..detail }
    }
}

pub(super) fn with_repair<'a>(detail: Detail<'a>, repaired: Option<&'a Repaired>) -> Detail<'a> {
    Detail {
        repaired_count: repaired.map(|repaired| repaired.count),
        repaired_fields: repaired.map(|repaired| first_few(&repaired.fields)),
        ..detail
    }
}

pub(super) fn with_credentials<'a>(detail: Detail<'a>, credentials: &'a Credentials) -> Detail<'a> {
    Detail {
        client_id: credentials.client_id.as_deref(),
        groups: Some(credentials.groups.as_slice()).filter(|groups| !groups.is_empty()),
        groups_count: credentials.groups_count,
        ..detail
    }
}

pub(super) fn shortened(reason: &str) -> &str {
    let mut bytes = 0;
    let too_long = reason.char_indices().find(|(_, character)| {
        bytes += written_size(*character);
        bytes > MAX_REASON_BYTES
    });
    too_long.and_then(|(place, _)| reason.get(..place)).unwrap_or(reason)
}

fn first_few(fields: &[String]) -> &[String] {
    let mut bytes = 0;
    let too_many = fields.iter().position(|field| {
        bytes += field.chars().map(written_size).sum::<usize>();
        bytes > MAX_FIELDS_BYTES
    });
    too_many.and_then(|place| fields.get(..place)).unwrap_or(fields)
}

/// In an entry's canonical text.
fn written_size(character: char) -> usize {
    match character {
        '"' | '\\' => 2,
        ' '..='~' => 1,
        _ => r"\u0000".len() * character.len_utf16(),
    }
}

fn describe_finding(finding: &Finding) -> Detail<'_> {
    let none = Detail::default();
    match finding {
        Finding::Refused { code, reason } => {
            Detail { error_code: Some(code.as_str()), reason: Some(shortened(reason)), ..none }
        }
        Finding::Logged { code, reason } => {
            Detail { error_code: Some(code.as_str()), logged: Some(shortened(reason)), ..none }
        }
        Finding::Redacted { fields, count } => Detail {
            redacted_fields: Some(first_few(fields)),
            redacted_count: Some(*count),
            ..none
        },
    }
}
