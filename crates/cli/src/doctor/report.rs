//! What each check came to.

use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub url: String,
    pub server: String,
    /// `None` if no session could be opened.
    pub protocol: Option<String>,
    /// Of the user's catalog.
    pub catalog_hash: String,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub check: &'static str,
    /// The address that a `direct` check tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Serialize)]
pub struct Verdict {
    pub status: Status,
    /// Safe for a terminal.
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Finding,
    /// The check applies, and could not be made.
    Unknown,
    /// The check does not apply, or was not asked for.
    Skipped,
}

impl Report {
    pub fn count(&self, status: Status) -> usize {
        self.checks.iter().filter(|check| check.verdict.status == status).count()
    }
}

impl Check {
    pub fn new(check: &'static str, verdict: Verdict) -> Self {
        Self { check, url: None, verdict }
    }
}

impl Verdict {
    pub fn ok(detail: impl Into<String>) -> Self {
        Self { status: Status::Ok, detail: detail.into() }
    }

    pub fn finding(detail: impl Into<String>) -> Self {
        Self { status: Status::Finding, detail: detail.into() }
    }

    pub fn unknown(detail: impl Into<String>) -> Self {
        Self { status: Status::Unknown, detail: detail.into() }
    }

    pub fn skipped(detail: impl Into<String>) -> Self {
        Self { status: Status::Skipped, detail: detail.into() }
    }
}
