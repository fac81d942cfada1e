//! A tool's result, against its output schema.

use serde_json::Value;
use toolgate_catalog::{Definition, Mode, Schema, Verdict};
use toolgate_json::{Kind, Node, printable};
use toolgate_wire::{ErrorCode, Finding};

use super::shape::{refuse_case_variants, refuse_foreign};
use super::withheld::{catalog_changed, unreadable};
use crate::gate::Context;
use crate::matching::{Called, Output, task};
use crate::message::{Addressee, Refusal};

const RESULT_KEYS: [&str; 6] =
    ["content", "structuredContent", "isError", "resultType", "task", "taskId"];

#[derive(Default)]
pub(super) struct Checked<'a> {
    /// `None` if the message passes as it is. Otherwise its hidden members go, too.
    pub replacements: Option<Vec<(Node<'a>, String)>>,
    pub finding: Option<Finding>,
}

pub(super) fn check<'a>(
    context: &Context,
    called: &Called,
    result: Node<'a>,
    to: &Addressee,
) -> Result<Checked<'a>, Refusal> {
    refuse_foreign(result, &["structuredContent"])?;
    refuse_case_variants(result, &RESULT_KEYS)?;
    // A client of an earlier revision reads any result as complete, whatever its `resultType`.
    let result_type =
        if to.typed_results { result.get("resultType").and_then(Node::as_str) } else { None };
    let handle = match result_type.as_deref() {
        Some("task") => Some(result),
        _ if to.wants_task => result.get("task"),
        _ => None,
    };
    let task_id = handle.and_then(|handle| handle.get("taskId")?.as_str());
    if let Some(task_id) = &task_id {
        task::remember(context, task_id, called);
    }
    let is_interim = task_id.is_some() || result_type.as_deref() == Some("input_required");
    let needs_structure =
        !is_interim && result.get("isError").and_then(Node::as_bool) != Some(true);

    let hold = |schema: Option<&Schema>, mode| match schema {
        Some(schema) => hold_to(schema, mode, &called.name, result, needs_structure),
        None => Ok(Checked::default()),
    };
    match &called.output {
        Output::Unchecked => Ok(Checked::default()),
        Output::Catalog(hash) => {
            let tool = context.tool(&called.name).filter(|tool| tool.definition_hash == *hash);
            let tool = tool.ok_or_else(catalog_changed)?;
            hold(tool.definition.output.as_ref(), tool.mode)
        }
        Output::Exception(json) => {
            let definition = Definition::parse(&called.name, json);
            let definition =
                definition.map_err(|_| unreadable("the exception's definition is unusable"))?;
            hold(definition.output.as_ref(), Mode::Redact)
        }
    }
}

fn hold_to<'a>(
    schema: &Schema,
    mode: Mode,
    tool: &str,
    result: Node<'a>,
    needs_structure: bool,
) -> Result<Checked<'a>, Refusal> {
    let code = ErrorCode::ResponseSchemaViolation;
    let heading = || {
        format!(
            "the result of `{}` does not match its approved output schema",
            printable(tool, 128)
        )
    };
    let logged = |problem: &str| {
        let finding = Finding::Logged { code, reason: format!("{}: {problem}", heading()) };
        Ok(Checked { replacements: None, finding: Some(finding) })
    };
    // Servers that write every field send null for "none".
    let structure = result
        .member("structuredContent")
        .filter(|member| needs_structure || !member.value.is_null());
    let Some(structure) = structure else {
        const PROBLEM: &str = "it has no `structuredContent`";
        return match mode {
            _ if !needs_structure => Ok(Checked::default()),
            Mode::Log => logged(PROBLEM),
            Mode::Redact | Mode::Strict => {
                Err(Refusal::new(code, format!("{}: {PROBLEM}", heading())))
            }
        };
    };
    let blocks = result.get("content");
    match schema.check(structure.value, mode) {
        Verdict::Valid => Ok(Checked::default()),
        Verdict::Tolerated(problem) => logged(&problem.to_string()),
        Verdict::Redacted(removed) => {
            let copy =
                format!(r#"{{"type":"text","text":{}}}"#, Value::from(structure.value.compact()));
            Ok(Checked {
                replacements: Some(Vec::from_iter(
                    blocks.map(|b| (b, replace_text(b, Some(&copy), |_| true))),
                )),
                finding: Some(Finding::Redacted { fields: removed.fields, count: removed.count }),
            })
        }
        // Names in a result are the server's text, so only the operator gets to see them.
        Verdict::Refused(problem) if needs_structure => {
            Err(Refusal::new(code, heading()).with_private_detail(problem.to_string()))
        }
        Verdict::Refused(_) => {
            structure.set_hidden(true);
            // The error's wording stays, unless it may hold a copy of what was dropped.
            let may_be_a_copy =
                |text: &str| text.contains('{') || text.trim_start().starts_with('[');
            Ok(Checked {
                replacements: Some(Vec::from_iter(
                    blocks.map(|b| (b, replace_text(b, None, may_be_a_copy))),
                )),
                finding: Some(Finding::Redacted {
                    fields: vec!["/structuredContent".into()],
                    count: 1,
                }),
            })
        }
    }
}

/// An embedded resource in base64 that may hold a copy of the structure.
fn is_encoded_text(block: Node<'_>) -> bool {
    let resource = block.get("resource").filter(|resource| resource.get("blob").is_some());
    resource.is_some_and(|resource| {
        let label = resource.get("mimeType").and_then(Node::as_str).map(|l| l.to_ascii_lowercase());
        label.is_none_or(|label| label.starts_with("text/") || label.contains("json"))
    })
}

/// The `content` array with `copy` first, and without the blocks whose text `must_go`.
fn replace_text(blocks: Node<'_>, copy: Option<&str>, must_go: impl Fn(&str) -> bool) -> String {
    let stays = |block: &Node<'_>| {
        let text = block.get("text").or_else(|| block.get("resource")?.get("text"));
        block.kind() == Kind::Object
            && !is_encoded_text(*block)
            && text.is_none_or(|text| text.as_str().is_some_and(|text| !must_go(&text)))
    };
    let kept: Vec<_> =
        copy.into_iter().chain(blocks.elements().filter(stays).map(Node::raw)).collect();
    format!("[{}]", kept.join(","))
}
