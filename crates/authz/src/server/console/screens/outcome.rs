//! The words and colours for what happened.

use toolgate_admin::{ApprovalStatus, Tally};
use toolgate_wire::ErrorCode;

/// `tone` is a class of the style sheet.
#[derive(Clone, Copy)]
pub(super) struct Badge {
    pub text: &'static str,
    pub tone: &'static str,
}

/// One kind of decision.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    /// As entries have it in `policy_decision`.
    pub decision: &'static str,
    pub badge: Badge,
    pub count: u64,
}

pub(super) fn good(text: &'static str) -> Badge {
    Badge { text, tone: "good" }
}

pub(super) fn bad(text: &'static str) -> Badge {
    Badge { text, tone: "bad" }
}

pub(super) fn caution(text: &'static str) -> Badge {
    Badge { text, tone: "caution" }
}

pub(super) fn plain(text: &'static str) -> Badge {
    Badge { text, tone: "plain" }
}

pub(super) fn outcomes(tally: &Tally) -> [Outcome; 4] {
    let redacted = Badge { text: "Redacted", tone: "changed" };
    [
        Outcome { decision: "allow", badge: good("Allowed"), count: tally.allow },
        Outcome { decision: "deny", badge: bad("Refused"), count: tally.deny },
        Outcome { decision: "redact", badge: redacted, count: tally.redact },
        Outcome {
            decision: "advisory_deny",
            badge: caution("Advisory refusal"),
            count: tally.advisory_deny,
        },
    ]
}

pub(super) fn of_decision(decision: &str) -> Option<Badge> {
    outcomes(&Tally::default()).iter().find(|it| it.decision == decision).map(|it| it.badge)
}

pub(super) fn of_request(status: &ApprovalStatus) -> Badge {
    match status {
        ApprovalStatus::Pending => caution("Waiting"),
        ApprovalStatus::Approved => good("Approved"),
        ApprovalStatus::Spent => good("Approved and used"),
        ApprovalStatus::Denied => bad("Denied"),
        ApprovalStatus::Expired => plain("Expired"),
    }
}

/// Any other code is shown as it is.
pub(super) fn meaning(code: &str) -> &str {
    let Ok(known) = serde_json::from_value(code.into()) else { return code };
    match known {
        ErrorCode::ToolNotInCatalog => "The tool is not in the catalog",
        ErrorCode::SchemaViolation => "The arguments do not fit the approved schema",
        ErrorCode::PolicyDeny => "Policy does not allow it",
        ErrorCode::CatalogDrift => "The server has changed the tool since its approval",
        ErrorCode::AuthzUnavailable => "The service could not decide",
        ErrorCode::IdentityRequired => "The caller has no verified identity",
        ErrorCode::MethodNotAllowed => "This kind of request is not allowed",
        ErrorCode::McpParseFailure => "The request is not JSON",
        ErrorCode::McpInvalidRequest => "The request is not valid MCP",
        ErrorCode::RequestTooLarge => "The request is too large",
        ErrorCode::ProxyBusy => "The proxy was too busy",
        ErrorCode::ResponseSchemaViolation => "The result does not fit the approved schema",
        ErrorCode::ResponseTooLarge => "The result is too large",
        ErrorCode::ResponseUnreadable => "The server's answer cannot be read",
        ErrorCode::ResponseUnmatched => "The result answers no allowed request",
    }
}
