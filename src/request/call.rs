//! A `tools/call`, against the catalog.

use toolgate_catalog::{Tool, Verdict};
use toolgate_json::{Document, Kind, Node, printable};
use toolgate_wire::{Call, DriftView, ErrorCode, Finding, Subject, ToolFacts};

use super::envelope::Envelope;
use super::{Permit, Question, Ruling, Topic, mirrors};
use crate::Headers;
use crate::gate::Context;
use crate::gate::drift;
use crate::matching::{Called, Expect};
use crate::message::{INVALID_PARAMS, Refusal};

/// No catalog or exception has a longer name, so the service need not hear of one.
const MAX_NAME_BYTES: usize = 512;

pub(super) fn rule(
    context: &Context,
    headers: &Headers,
    message: &Envelope<'_>,
    topic: &mut Topic,
) -> Result<Ruling, Refusal> {
    let invalid = |rule| Refusal::invalid(rule).with_rpc_code(INVALID_PARAMS);
    let name =
        message.text_param("name").ok_or_else(|| invalid("`params.name` must be a string"))?;
    let name = topic.tool.insert(name.into_owned());
    let arguments = message.param("arguments");
    if arguments.is_some_and(|arguments| arguments.kind() != Kind::Object) {
        return Err(invalid("`params.arguments` must be an object"));
    }
    let has_authorizer = context.settings().authorizer.is_some();
    let subject = |facts, drift, permit: &Permit| {
        let body = permit.rewritten.as_deref().unwrap_or(message.root.raw()).to_owned();
        let finding = permit.finding.clone();
        Subject::Call(Box::new(Call { tool: name.clone(), facts, body, drift, finding }))
    };

    let Some(tool) = context.tool(name) else {
        if !has_authorizer || context.server.is_none() || name.len() > MAX_NAME_BYTES {
            return Err(not_in_catalog(name));
        }
        let subject = subject(None, DriftView::Unknown, &Permit::unchanged(Expect::Other));
        return Ok(Ruling::Ask(Question::Uncatalogued(name.clone()), subject));
    };
    let drift = drift::view(context, tool);
    if drift == DriftView::Drifted && !has_authorizer {
        return Err(drifted(name));
    }
    let permit = match arguments {
        Some(arguments) => check_arguments(tool, headers, message.root, arguments)?,
        None => {
            let empty =
                Document::parse("{}", 1).map_err(|error| Refusal::invalid(error.to_string()))?;
            check_arguments(tool, headers, message.root, empty.root())?
        }
    };
    if !has_authorizer {
        return Ok(Ruling::Permit(permit));
    }
    let subject = subject(Some(facts(tool)), drift, &permit);
    let question =
        Question::Call { name: name.clone(), permit, drifted: drift == DriftView::Drifted };
    Ok(Ruling::Ask(question, subject))
}

fn check_arguments(
    tool: &Tool,
    headers: &Headers,
    message: Node<'_>,
    arguments: Node<'_>,
) -> Result<Permit, Refusal> {
    let unknown_mirror = mirrors::check_arguments(headers, &tool.definition.mirrors, arguments)?;
    let violation = |problem: &dyn std::fmt::Display| {
        format!("invalid arguments for `{}`: {problem}", printable(&tool.name, 128))
    };
    let (rewritten, finding) = match tool.definition.input.check(arguments, tool.mode) {
        Verdict::Valid => (None, None),
        Verdict::Refused(problem) => {
            return Err(Refusal::new(ErrorCode::SchemaViolation, violation(&problem)));
        }
        Verdict::Tolerated(problem) => (
            None,
            Some(Finding::Logged { code: ErrorCode::SchemaViolation, reason: violation(&problem) }),
        ),
        Verdict::Redacted(removed) => {
            // The headers have gone ahead, and this one may carry what is being removed.
            if let Some(header) = unknown_mirror {
                let fields = removed.fields.join("`, `");
                let problem =
                    format!("the schema declares neither `{fields}` nor the header {header}");
                return Err(Refusal::new(ErrorCode::SchemaViolation, violation(&problem)));
            }
            (
                Some(message.rewrite(&[])),
                Some(Finding::Redacted { fields: removed.fields, count: removed.count }),
            )
        }
    };
    Ok(Permit { rewritten, expect: Expect::ToolResult(Called::tool(tool)), finding })
}

fn facts(tool: &Tool) -> ToolFacts {
    ToolFacts {
        definition_hash: tool.definition_hash.clone(),
        compliance_domain: tool.compliance_domain.clone(),
        sensitivity_level: tool.sensitivity_level.clone(),
        requires_baa: tool.requires_baa,
        approved_by: tool.approved_by.clone(),
    }
}

pub(super) fn not_in_catalog(name: &str) -> Refusal {
    let reason = format!("the tool `{}` is not approved for this server", printable(name, 128));
    Refusal::new(ErrorCode::ToolNotInCatalog, reason)
}

pub(super) fn drifted(name: &str) -> Refusal {
    let reason =
        format!("the server has changed the tool `{}` since it was approved", printable(name, 128));
    Refusal::new(ErrorCode::CatalogDrift, reason)
}
