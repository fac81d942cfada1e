//! OpenAPI's `nullable: true`, in JSON Schema's own words.

use referencing::Draft;
use serde_json::{Value, json};

use super::rewrite::{Keywords, Moves, each_subschema};

/// Besides `type`, `enum` and `anyOf`, the keywords that can refuse null.
const OBSTACLES: [&str; 10] = [
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "const",
    "allOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
/// What references into a schema rely on.
const LANDMARKS: [&str; 4] = ["$schema", "$defs", "definitions", "components"];

/// `None` for a schema that has no such keyword.
pub(super) fn spelt_out(schema: &Value) -> Option<Value> {
    if !mentions_nullable(schema) {
        return None;
    }
    let mut schema = schema.clone();
    let mut moves = Moves::default();
    each_subschema(&mut schema, &mut |keywords, pointer, draft| {
        if keywords.get("nullable") == Some(&Value::Bool(true)) {
            admit_null(keywords, pointer, draft, &mut moves);
        } else if has_nullable_choice(keywords) && !keywords.contains_key("anyOf") {
            // Null could now fit two branches, which `oneOf` would refuse.
            set_beside_null(keywords, &|keyword| keyword == "oneOf", pointer, &mut moves);
        }
    });
    moves.redirect_references(&mut schema);
    Some(schema)
}

/// Of a schema that has been [spelt out](spelt_out), what it says of any value but null.
pub(super) fn branch_beside_null(schema: &Value) -> Option<&Value> {
    match schema.get("anyOf")?.as_array()?.as_slice() {
        [branch, last] if is_nullable(schema) && is_null(last) => Some(branch),
        _ => None,
    }
}

fn is_null(schema: &Value) -> bool {
    schema.get("type").is_some_and(|name| name == "null")
}

fn is_nullable(schema: &Value) -> bool {
    schema.get("nullable") == Some(&Value::Bool(true))
}

fn mentions_nullable(value: &Value) -> bool {
    match value {
        Value::Object(members) => is_nullable(value) || members.values().any(mentions_nullable),
        Value::Array(elements) => elements.iter().any(mentions_nullable),
        _ => false,
    }
}

fn has_nullable_choice(keywords: &Keywords) -> bool {
    let mut branches = keywords.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    branches.any(|branch| is_nullable(branch) || is_null(branch))
}

fn admit_null(keywords: &mut Keywords, pointer: &str, draft: Draft, moves: &mut Moves) {
    // These dialects ignore what stands beside a reference, so that must stay beside it.
    if draft <= Draft::Draft7 && keywords.contains_key("$ref") {
        let is_moved = |keyword: &str| keyword != "nullable" && !LANDMARKS.contains(&keyword);
        return set_beside_null(keywords, &is_moved, pointer, moves);
    }
    if let Some(types) = keywords.get_mut("type") {
        if types.is_string() {
            *types = Value::Array(vec![types.take()]);
        }
        include(types, "null".into());
    }
    if let Some(values) = keywords.get_mut("enum") {
        include(values, Value::Null);
    }
    let is_obstacle = |keyword: &str| OBSTACLES.contains(&keyword);
    if keywords.keys().any(|keyword| is_obstacle(keyword)) {
        let is_moved = |keyword: &str| keyword == "anyOf" || is_obstacle(keyword);
        set_beside_null(keywords, &is_moved, pointer, moves);
    } else if let Some(branches) = keywords.get_mut("anyOf") {
        include(branches, json!({ "type": "null" }));
    }
}

fn include(list: &mut Value, element: Value) {
    if let Value::Array(elements) = list
        && !elements.contains(&element)
    {
        elements.push(element);
    }
}

/// Makes some keywords one branch of an `anyOf`, and null the other.
fn set_beside_null(
    keywords: &mut Keywords,
    is_moved: &dyn Fn(&str) -> bool,
    pointer: &str,
    moves: &mut Moves,
) {
    let mut branch = Keywords::new();
    for (keyword, value) in std::mem::take(keywords) {
        if is_moved(&keyword) {
            moves.note(pointer, &keyword, format!("anyOf/0/{keyword}"));
            branch.insert(keyword, value);
        } else {
            keywords.insert(keyword, value);
        }
    }
    keywords.insert("anyOf".into(), Value::Array(vec![branch.into(), json!({ "type": "null" })]));
}
