//! Keeps one kind of result from passing as the answer to another kind of request.

use toolgate_json::{Kind, Node};
use toolgate_wire::ErrorCode;

use super::withheld::unreadable;
use crate::message::{Refusal, case_variant};

/// The members that a check is made for.
const CHECKED: [&str; 2] = ["tools", "structuredContent"];
/// The members in which a task carries a result, or a result carries tasks.
const CARRIERS: [&str; 3] = ["result", "task", "tasks"];

/// Refuses what `result` holds of a tool's result or list, however it is wrapped, unless it is in
/// one of the members that the request's check covers.
pub(super) fn refuse_foreign(result: Node<'_>, covered: &[&str]) -> Result<(), Refusal> {
    if result.kind() == Kind::Array {
        return result.elements().try_for_each(|element| refuse_foreign(element, &[]));
    }
    refuse_case_variants(result, &CHECKED)?;
    refuse_case_variants(result, &CARRIERS)?;
    let is_task = result.get("taskId").is_some();
    for member in result.members().filter(|member| !covered.contains(&member.name)) {
        let is_task_result = is_task && member.name == "result" && !member.value.is_null();
        if is_task_result || CHECKED.contains(&member.name) {
            let name = member.name;
            let reason = format!("the result has `{name}`, which does not belong to this request");
            return Err(Refusal::new(ErrorCode::ResponseUnmatched, reason));
        }
        if CARRIERS.contains(&member.name) {
            refuse_foreign(member.value, &[])?;
        }
    }
    Ok(())
}

pub(super) fn refuse_case_variants(
    object: Node<'_>,
    names: &[&'static str],
) -> Result<(), Refusal> {
    match case_variant(object, names) {
        Some((_, name)) => {
            Err(unreadable(&format!("it has a key that differs from `{name}` only by case")))
        }
        None => Ok(()),
    }
}
