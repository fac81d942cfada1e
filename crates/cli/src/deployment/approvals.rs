//! The `service.approvals` key.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_authz::ApprovalOptions;

use super::Period;

pub const WEBHOOK_VARIABLE: &str = "TOOLGATE_APPROVAL_WEBHOOK";

const MAX_WAIT_SECONDS: u64 = 20;
const MAX_EXPIRY: Duration = Duration::from_hours(7 * 24);
const MAX_OPEN_PER_CALLER: usize = 100;

/// For rules with `@unless_approved_by`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    /// How long a request stays open, and how long its approval then stays good. Default `30m`.
    pub expiry: Option<Period>,
    /// How long a repeated call waits for a decision, from 0 to 20. Default 20.
    pub wait_seconds: Option<u64>,
    /// How many of one caller's requests may be pending. Default 10.
    pub open_per_caller: Option<usize>,
    /// A URL that is told of each request. TOOLGATE_APPROVAL_WEBHOOK overrides it.
    pub webhook: Option<String>,
}

impl Approvals {
    pub fn options(&self) -> Result<ApprovalOptions> {
        let mut options = ApprovalOptions::default();
        options.expiry = self.expiry.map_or(options.expiry, |period| period.0);
        options.wait = self.wait_seconds.map_or(options.wait, Duration::from_secs);
        options.open_per_caller = self.open_per_caller.unwrap_or(options.open_per_caller);
        self.webhook.as_deref().map(toolgate_authz::webhook_url).transpose()?;
        options.webhook.clone_from(&self.webhook);
        ensure!(options.expiry <= MAX_EXPIRY, "`service.approvals.expiry` must be at most 7d");
        ensure!(
            options.wait.as_secs() <= MAX_WAIT_SECONDS,
            "`service.approvals.wait_seconds` must be at most {MAX_WAIT_SECONDS}"
        );
        ensure!(
            (1..=MAX_OPEN_PER_CALLER).contains(&options.open_per_caller),
            "`service.approvals.open_per_caller` must be from 1 to {MAX_OPEN_PER_CALLER}"
        );
        Ok(options)
    }
}
