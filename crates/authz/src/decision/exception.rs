//! Holds a call to an exception's definition. No filter has checked its arguments.

use std::collections::BTreeMap;

use toolgate_catalog::{Definition, Mirror, Mode, Verdict as SchemaVerdict};
use toolgate_json::{Document, Node, printable};
use toolgate_wire::ErrorCode;

use super::{CallQuestion, Refusal};
use crate::state::Exception;

pub(super) fn check_definition(
    question: &CallQuestion,
    exception: &Exception,
    arguments: Option<Node<'_>>,
) -> Result<(), Refusal> {
    let Some(text) = &exception.approved_definition else { return Ok(()) };
    let unusable =
        |error: &dyn ToString| Refusal::new(ErrorCode::AuthzUnavailable, error.to_string());
    let definition = Definition::parse(&question.call.tool, text).map_err(|it| unusable(&it))?;
    let none = Document::parse("{}", 1).map_err(|it| unusable(&it))?;
    let arguments = arguments.unwrap_or(none.root());
    check_mirrors(&definition.mirrors, &question.origin.headers, arguments)?;
    match definition.input.check(arguments, Mode::Strict) {
        SchemaVerdict::Refused(violation) => {
            Err(Refusal::new(ErrorCode::SchemaViolation, violation))
        }
        _ => Ok(()),
    }
}

/// Other filters may decide by a header that repeats an argument. An absent header passes.
fn check_mirrors(
    mirrors: &[Mirror],
    headers: &BTreeMap<String, String>,
    arguments: Node<'_>,
) -> Result<(), Refusal> {
    for mirror in mirrors {
        let name = format!("mcp-param-{}", mirror.header.to_ascii_lowercase());
        let Some(value) = headers.get(&name) else { continue };
        if !mirror.agrees(value, arguments) {
            let name = printable(&mirror.header, 64);
            let reason = format!("the Mcp-Param-{name} header contradicts the body");
            return Err(Refusal::new(ErrorCode::McpInvalidRequest, reason));
        }
    }
    Ok(())
}
