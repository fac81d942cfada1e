//! The flags that choose entries.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use toolgate_admin::SummaryQuery;
use toolgate_filter::call_id_in_alias;

use crate::deployment::Period;
use crate::files;
use crate::flags::explain_unknown_caller;
use crate::text::shown;

#[derive(clap::Args)]
pub struct Filter {
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// A caller's whole id, such as https://login.example#alice
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    #[arg(long, value_parser = ["allow", "deny", "advisory_deny", "redact"])]
    decision: Option<String>,
    /// The id of a policy that decided
    #[arg(long, visible_alias = "rule", value_name = "ID")]
    policy: Option<String>,
    /// The id of a shadow rule that would have stopped the call
    #[arg(long, value_name = "ID")]
    shadow: Option<String>,
    /// A call id, or the request id `toolgate-...` that the MCP server received
    #[arg(long, value_name = "ID")]
    call_id: Option<String>,
    #[command(flatten)]
    times: Times,
}

#[derive(clap::Args, Clone, Copy)]
pub struct Times {
    /// A day in UTC such as 2026-03-01, a time such as 2026-03-01T09:00+01:00, or a period before
    /// now such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Timestamp>,
    /// As --since. A day means its start, so that day is left out
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub until: Option<Timestamp>,
}

impl Filter {
    pub fn query(&self) -> SummaryQuery {
        let call_id = self.call_id.as_deref().map(|id| call_id_in_alias(id).unwrap_or(id));
        SummaryQuery {
            session_id: self.session.clone(),
            caller: self.caller.clone(),
            tool: self.tool.clone(),
            decision: self.decision.clone(),
            call_id: call_id.map(str::to_owned),
            policy: self.policy.clone(),
            shadow: self.shadow.clone(),
            since: self.times.since,
            until: self.times.until,
        }
    }

    pub fn explain_no_match(&self) {
        explain_unknown_caller(self.caller.as_deref());
        if let Some(file) = self.policy.as_deref().filter(|id| id.ends_with(".cedar")) {
            let hint = "A policy without `@id` has an id such as";
            files::report(&format!("Nothing matches. {hint} {}#1.", shown(file)));
        }
        if self.times.since.zip(self.times.until).is_some_and(|(since, until)| since >= until) {
            files::report("Nothing matches, because --since is not before --until.");
        }
    }
}

fn time(text: &str) -> Result<Timestamp> {
    if let Ok(Period(ago)) = text.parse() {
        return Ok(Timestamp::now().checked_sub(ago)?);
    }
    let in_utc = |_| text.parse::<DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
    text.parse()
        .or_else(in_utc)
        .ok()
        .context("expected such as 2026-03-01, 2026-03-01T09:00Z or 2h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_an_offset_is_in_utc() {
        for text in ["2026-03-01", "2026-03-01 00:00", "2026-03-01T01:00+01:00"] {
            assert_eq!(time(text).unwrap().to_string(), "2026-03-01T00:00:00Z");
        }
        assert!(time("yesterday").is_err());
    }
}
