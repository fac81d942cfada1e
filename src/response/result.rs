//! A tool's result: what kind it is, and which definition it is held to.

use toolgate_catalog::{Definition, Era, Mode};
use toolgate_json::Node;

use super::checked::Checked;
use super::shape::{refuse_case_variants, refuse_foreign};
use super::structure::Demands;
use super::withheld::{catalog_changed, unreadable};
use crate::gate::Context;
use crate::matching::{Called, Output, Pending, round, task};
use crate::message::{Addressee, Refusal};

const INPUT_REQUIRED: &str = "input_required";
const RESULT_KEYS: [&str; 6] =
    ["content", "structuredContent", "isError", "resultType", "task", "taskId"];

pub(super) fn check<'a>(
    context: &Context,
    called: &Called,
    result: Node<'a>,
    to: &Addressee,
    era: Era,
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
    let is_interim = task_id.is_some() || result_type.as_deref() == Some(INPUT_REQUIRED);
    let needs_structure =
        !is_interim && result.get("isError").and_then(Node::as_bool) != Some(true);

    let hold = |definition: &Definition, mode| {
        Demands { definition, mode, era, needs_structure }.check(result)
    };
    with_definition(context, called, hold)?.unwrap_or_else(|| Ok(Checked::default()))
}

/// `None` if no definition has a say in the tool's results.
pub(super) fn with_definition<T>(
    context: &Context,
    called: &Called,
    hold: impl FnOnce(&Definition, Mode) -> T,
) -> Result<Option<T>, Refusal> {
    match &called.output {
        Output::Unchecked => Ok(None),
        Output::Catalog(hash) => {
            let tool = context.tool(&called.name).filter(|tool| tool.definition_hash == *hash);
            let tool = tool.ok_or_else(catalog_changed)?;
            Ok(Some(hold(&tool.definition, context.settings().catalog.result_mode(tool))))
        }
        Output::Exception(json) => {
            let definition = Definition::parse(&called.name, json);
            let definition =
                definition.map_err(|_| unreadable("the exception's definition is unusable"))?;
            Ok(Some(hold(&definition, Mode::Redact)))
        }
    }
}

/// Only a call that the server itself has left unfinished can have a later round.
pub(super) fn with_ticket<'a>(
    mut checked: Checked<'a>,
    result: Node<'a>,
    pending: &Pending,
) -> Checked<'a> {
    if let Some(ticket) = &pending.ticket
        && pending.to.typed_results
        && result.get("resultType").and_then(Node::as_str).as_deref() == Some(INPUT_REQUIRED)
    {
        checked.replacements.get_or_insert_default().extend(round::add_ticket(result, ticket));
    }
    checked
}
