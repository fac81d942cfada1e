//! Tells a model which field to fix, without quoting its value.

use jsonschema::error::ValidationErrorKind::{AnyOf, OneOfNotValid};
use jsonschema::{ValidationError, Validator};
use toolgate_json::{InPlace, Node, printable};

use super::Violation;

/// Errors take memory, so finding one gets less fuel than the verdict did.
const FUEL: usize = 500_000;

pub(super) fn first_violation(validator: &Validator<InPlace>, value: Node<'_>) -> Violation {
    let error = value.metered(FUEL, || validator.validate(value).err()).flatten();
    let Some(error) = error else {
        return Violation("it does not match the schema".into());
    };
    let error = most_specific(&error);
    let field = field_name(&printable(error.instance_path().as_str(), 200));
    Violation(format!("{field}: {}", printable(&error.masked_with("the value").to_string(), 300)))
}

pub(super) fn field_name(pointer: &str) -> String {
    if pointer.is_empty() { "the top level".into() } else { format!("`{pointer}`") }
}

/// Of a failed union, the error of the one branch that got further into the value than the rest.
fn most_specific<'e>(error: &'e ValidationError<'e>) -> &'e ValidationError<'e> {
    let (AnyOf { context } | OneOfNotValid { context }) = error.kind() else {
        return error;
    };
    let depth = |error: &ValidationError<'_>| error.instance_path().as_str().matches('/').count();
    let firsts: Vec<_> =
        context.iter().filter_map(|errors| errors.first()).map(most_specific).collect();
    let deepest = firsts.iter().map(|first| depth(first)).max();
    let mut furthest = firsts.into_iter().filter(|first| Some(depth(first)) == deepest);
    match (furthest.next(), furthest.next()) {
        (Some(only), None) => only,
        _ => error,
    }
}
