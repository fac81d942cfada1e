//! The steps of a decision, in words.

use anyhow::Result;
use serde::Serialize;
use toolgate_authz::{Ruling, Verdict};
use toolgate_catalog::Mode;
use toolgate_detect::Hit;
use toolgate_json::printable;
use toolgate_wire::{Cause, Finding};

use crate::json::Json;

#[derive(Default, Serialize)]
pub struct Explanation {
    pub allowed: bool,
    pub error_code: Option<&'static str>,
    pub steps: Vec<Step>,
    /// The arguments as the server receives them.
    pub forwarded: Option<Json>,
    /// The deployment only records, so the server would receive the call as it was sent.
    pub advisory: bool,
}

#[derive(Serialize)]
pub struct Step {
    step: &'static str,
    result: String,
}

pub fn describe_schema(mode: Mode, finding: Option<&Finding>) -> String {
    let mode = match mode {
        Mode::Redact => "redact",
        Mode::Strict => "strict",
        Mode::Log => "log",
    };
    match finding {
        None => format!("valid ({mode})"),
        Some(Finding::Redacted { fields, count }) => {
            let more = if *count > fields.len() { ", …" } else { "" };
            format!("valid once {}{more} is removed ({mode})", fields.join(", "))
        }
        Some(Finding::Logged { reason, .. } | Finding::Refused { reason, .. }) => {
            format!("only recorded ({mode}): {reason}")
        }
    }
}

pub fn describe_hits(hits: &[Hit]) -> String {
    let describe = |Hit { detector, action, field, .. }: &Hit| {
        let field = field.strip_prefix("/params/arguments").unwrap_or(field);
        format!("{detector} at {field} ({})", action.as_str())
    };
    Vec::from_iter(hits.iter().map(describe)).join(", ")
}

pub fn describe_policy(Ruling { verdict, cause, .. }: &Ruling) -> String {
    let Verdict { allowed, policies, reason, failed } = verdict;
    let names = policies.join(", ");
    let decision = match (allowed, failed) {
        (true, _) => format!("permitted by {names}"),
        _ if *cause == Some(Cause::ApprovalRequired) => format!("needs approval under {names}"),
        _ if *cause == Some(Cause::LimitReached) => format!("past the limit of {names}"),
        (_, true) => "denied, as it could not be evaluated".into(),
        _ if policies.is_empty() => "denied, as nothing permits it".into(),
        _ => format!("forbidden by {names}"),
    };
    reason.iter().fold(decision, |decision, reason| format!("{decision}: {reason}"))
}

impl Explanation {
    pub fn add(&mut self, step: &'static str, result: impl Into<String>) {
        self.steps.push(Step { step, result: result.into() });
    }

    pub fn refused(
        mut self,
        step: &'static str,
        result: impl Into<String>,
        code: &'static str,
    ) -> Self {
        self.add(step, result);
        Self { error_code: Some(code), ..self }
    }

    pub fn text(&self) -> Result<String> {
        let steps = self.steps.iter().map(|Step { step, result }| format!("{step:8}{result}"));
        let mut lines: Vec<_> = steps.collect();
        let arguments = self.forwarded.as_ref().map(Json::compact).transpose()?;
        lines.push(match &self.error_code {
            Some(code) => format!("Refused: {code}"),
            None => format!("Allowed. The server receives {}", arguments.unwrap_or_default()),
        });
        if self.advisory {
            lines.push("Enforcement is advisory, so the call would in fact pass unchanged.".into());
        }
        let lines: Vec<_> = lines.iter().map(|line| printable(line, usize::MAX)).collect();
        Ok(lines.join("\n"))
    }
}
