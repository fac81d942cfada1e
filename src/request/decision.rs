//! Who has the last word on a draft: the authorizer where there is one, or else the catalog.

use toolgate_json::printable;
use toolgate_wire::{Denial, DriftView, ErrorCode, Exception, Grant, Remarks, Reply};

use super::call;
use super::draft::{Draft, Matter};
use crate::authorizer::{CheckResult, GrpcCall, MAX_REASON_CHARS, Notes, refusal_of};
use crate::gate::{Context, hiding};
use crate::matching::{Called, Expect, Listing, Output, ToolSet};
use crate::message::{HEADER_MISMATCH, Headers, Refusal};

/// Nothing is forwarded without one, and only this module can make one.
pub(crate) struct Permit(Draft);

/// A draft that waits for the authorizer's reply.
pub(crate) struct Question(Box<Draft>);

pub(crate) enum Ruling {
    Permit(Permit),
    Ask(Question, GrpcCall),
}

/// `wait_ms` is how long the authorizer may wait for an approver.
pub(crate) fn rule(
    context: &Context,
    headers: &Headers,
    body: &[u8],
    draft: Draft,
    wait_ms: u32,
) -> Result<Ruling, Refusal> {
    let settings = context.settings();
    if let Some(authorizer) = &settings.authorizer
        && let Some(subject) = draft.subject(context, body)
    {
        let mut check = context.check(subject)?;
        check.headers = authorizer.headers_to_forward(headers);
        if let Matter::Uncatalogued { mirrored, .. } = &draft.matter {
            check.headers.extend(mirrored.headers());
        }
        let repaired =
            draft.repaired.as_ref().map(|it| hiding::in_repaired(&settings.detectors, it));
        let inquiry = draft.inquiry();
        let can_wait = draft.is_call_or_read() && context.host().offers_body_again();
        let notes = Notes {
            repaired: repaired.as_ref(),
            detected: &draft.hits,
            inquiry: inquiry.as_ref(),
            wait_ms: can_wait.then_some(wait_ms),
            client_id: context.client_id.as_deref(),
            ticket: draft.ticket.as_deref(),
        };
        let call = authorizer.check(check, &notes);
        return Ok(Ruling::Ask(Question(Box::new(draft)), call));
    }
    match catalog_refusal(&draft.matter) {
        Some(refusal) => Err(refusal),
        None => Ok(Ruling::Permit(Permit(draft))),
    }
}

impl Permit {
    pub fn into_draft(self) -> Draft {
        self.0
    }
}

impl Question {
    /// Only an explicit OK permits, and only a named exception overrules the catalog.
    pub fn settle(
        self,
        context: &Context,
        CheckResult { reply, ticket, remarks, .. }: CheckResult,
    ) -> Result<Permit, Refusal> {
        let mut draft = *self.0;
        let grant = match reply {
            Ok(Reply::Allow(grant)) => grant,
            Ok(Reply::Deny(denial)) => {
                return Err(denied(&draft.matter, denial, remarks).for_call(draft.is_tool_call()));
            }
            Err(unavailable) => return Err(catalog_refusal(&draft.matter).unwrap_or(unavailable)),
        };
        match &draft.matter {
            Matter::List => draft.expect = Expect::ToolList(listing(context, grant)),
            Matter::Call { name, drift: DriftView::Drifted } => {
                exception(&grant, name).ok_or_else(|| call::drifted(name))?;
            }
            Matter::Uncatalogued { name, mirrored } => {
                let exception =
                    exception(&grant, name).ok_or_else(|| call::not_in_catalog(name))?;
                let output = match &exception.definition {
                    Some(definition) => {
                        mirrored.check(name, definition)?;
                        Output::Exception(definition.clone())
                    }
                    None => Output::Unchecked,
                };
                draft.expect = Expect::ToolResult(Called { name: name.clone(), output });
            }
            Matter::Call { .. } | Matter::Use { .. } | Matter::Other => {}
        }
        Ok(Permit(Draft { ticket, ..draft }))
    }
}

fn exception<'g>(grant: &'g Grant, tool: &str) -> Option<&'g Exception> {
    grant.exceptions.iter().find(|exception| exception.tool == tool)
}

/// What the catalog alone has against a request.
fn catalog_refusal(matter: &Matter) -> Option<Refusal> {
    match matter {
        Matter::Call { name, drift: DriftView::Drifted } => Some(call::drifted(name)),
        Matter::Uncatalogued { name, .. } => Some(call::not_in_catalog(name)),
        Matter::Call { .. } | Matter::List | Matter::Use { .. } | Matter::Other => None,
    }
}

fn denied(matter: &Matter, denial: Denial, remarks: Remarks) -> Refusal {
    if let Some(own) = catalog_refusal(matter)
        && denial.code.is_none_or(|code| code == own.code)
    {
        return own;
    }
    match (denial.code, matter) {
        (Some(ErrorCode::CatalogDrift), Matter::Call { name, .. }) => call::drifted(name),
        // The service held the call's headers to an exception's definition.
        (Some(code @ ErrorCode::McpInvalidRequest), Matter::Uncatalogued { .. }) => {
            let reason = denial.reason.as_deref().unwrap_or("a header contradicts the body");
            Refusal::new(code, printable(reason, MAX_REASON_CHARS)).with_rpc_code(HEADER_MISMATCH)
        }
        _ => refusal_of(denial, remarks),
    }
}

fn listing(context: &Context, Grant { tools, drifted, mut exceptions }: Grant) -> Listing {
    exceptions
        .retain(|exception| tools.as_ref().is_none_or(|tools| tools.contains(&exception.tool)));
    let permitted = tools.map(|tools| ToolSet::new(&context.settings().catalog, &tools));
    Listing { permitted, drifted, exceptions }
}
