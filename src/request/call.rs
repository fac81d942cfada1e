//! A `tools/call`, against the catalog.

use toolgate_catalog::{Mode, Tool, Verdict};
use toolgate_json::{Document, Kind, Node, printable};
use toolgate_wire::{DriftView, ErrorCode, Finding};

use super::draft::{Draft, Matter};
use super::envelope::Envelope;
use super::mirrors::{self, Mirrored};
use super::{Topic, members};
use crate::gate::{Context, drift};
use crate::matching::{Called, Expect};
use crate::message::{Headers, INVALID_PARAMS, Refusal};

/// No catalog or exception has a longer name, so the service need not hear of one.
const MAX_NAME_BYTES: usize = 512;

pub(super) fn screen(
    context: &Context,
    headers: &Headers,
    message: &Envelope<'_>,
    topic: &mut Topic,
) -> Result<Draft, Refusal> {
    let invalid = |rule| Refusal::invalid(rule).with_rpc_code(INVALID_PARAMS);
    let name =
        message.text_param("name").ok_or_else(|| invalid("`params.name` must be a string"))?;
    let tool = context.listed_tool(&name);
    // From here on an approved tool goes by its name in the catalog.
    let name = tool.map_or_else(|| name.into_owned(), |tool| tool.name.clone());
    topic.tool = Some(name.clone());
    let empty;
    let arguments = match message.param("arguments") {
        Some(arguments) if arguments.kind() == Kind::Object => arguments,
        Some(_) => return Err(invalid("`params.arguments` must be an object")),
        None => {
            empty =
                Document::parse("{}", 1).map_err(|error| Refusal::invalid(error.to_string()))?;
            empty.root()
        }
    };
    let may_be_excepted = context.settings().authorizer.is_some();

    let Some(tool) = tool else {
        // The service would take this name for the approved tool, and the server for another.
        let is_a_catalog_name = context.tool(&name).is_some();
        if !may_be_excepted
            || is_a_catalog_name
            || context.server.is_none()
            || name.len() > MAX_NAME_BYTES
        {
            return Err(not_in_catalog(&name));
        }
        // `toolgate doctor` learns from this refusal that the filter has an authorizer.
        let mirrored = Mirrored::keep(headers, arguments)?;
        let finding = members::check(message, &topic.to, Mode::Redact)?;
        return Ok(Draft {
            finding,
            ..Draft::new(Matter::Uncatalogued { name, mirrored }, Expect::Other)
        });
    };
    let drift = drift::view(context, tool);
    if drift == DriftView::Drifted && !may_be_excepted {
        return Err(drifted(&name));
    }
    let in_arguments = check_arguments(tool, headers, arguments)?;
    let beside_them = members::check(message, &topic.to, tool.mode)?;
    let draft = Draft::new(Matter::Call { name, drift }, Expect::ToolResult(Called::tool(tool)));
    Ok(Draft { finding: merge(in_arguments, beside_them), ..draft })
}

/// What it removes is hidden in the document.
fn check_arguments(
    tool: &Tool,
    headers: &Headers,
    arguments: Node<'_>,
) -> Result<Option<Finding>, Refusal> {
    let unknown_mirror = mirrors::check_arguments(headers, &tool.definition.mirrors, arguments)?;
    let code = ErrorCode::SchemaViolation;
    let violation = |problem: &dyn std::fmt::Display| {
        format!("invalid arguments for `{}`: {problem}", printable(tool.definition.name(), 128))
    };
    match tool.definition.input.check(arguments, tool.mode) {
        Verdict::Valid => Ok(None),
        Verdict::Refused(problem) => Err(Refusal::new(code, violation(&problem))),
        Verdict::Tolerated(problem) => {
            Ok(Some(Finding::Logged { code, reason: violation(&problem) }))
        }
        Verdict::Redacted(removed) => {
            // The headers have gone ahead, and this one may carry what is being removed.
            if let Some(header) = unknown_mirror {
                let fields = removed.fields.join("`, `");
                let problem =
                    format!("the schema declares neither `{fields}` nor the header {header}");
                return Err(Refusal::new(code, violation(&problem)));
            }
            Ok(Some(Finding::Redacted { fields: removed.fields, count: removed.count }))
        }
    }
}

/// Both were found under one mode, so they are of one kind.
fn merge(first: Option<Finding>, second: Option<Finding>) -> Option<Finding> {
    let Some(mut first) = first else { return second };
    match (&mut first, second) {
        (
            Finding::Redacted { fields, count },
            Some(Finding::Redacted { fields: more, count: added }),
        ) => {
            fields.extend(more);
            *count += added;
        }
        (Finding::Logged { reason, .. }, Some(Finding::Logged { reason: another, .. })) => {
            reason.extend(["; ", &another]);
        }
        _ => {}
    }
    Some(first)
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
