//! Editing a copy of a schema, before it is compiled. The approved text and its hash never change.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use referencing::Draft;
use serde_json::{Map, Value};
use toolgate_json::MAX_DEPTH;

use super::pointers::step;

pub(super) type Keywords = Map<String, Value>;

/// Keywords whose members are schemas.
pub(super) const SCHEMA_MAPS: [&str; 6] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];
/// Keywords whose elements are schemas.
pub(super) const SCHEMA_LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
/// Keywords whose value is a schema. Before 2020-12, `items` can be a list too.
pub(super) const SINGLE_SCHEMAS: [&str; 12] = [
    "additionalItems",
    "additionalProperties",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Takes a subschema, its JSON Pointer and its dialect.
type Edit<'e> = dyn FnMut(&mut Keywords, &str, Draft) + 'e;

/// Inner schemas come first, so that each pointer is the one in the schema as it was written.
pub(super) fn each_subschema(root: &mut Value, edit: &mut Edit<'_>) {
    visit(root, "", Draft::Draft202012, edit);
}

fn visit(schema: &mut Value, pointer: &str, draft: Draft, edit: &mut Edit<'_>) {
    let draft = draft.detect(schema);
    let Value::Object(keywords) = schema else { return };
    for (keyword, value) in keywords.iter_mut() {
        let keyword = keyword.as_str();
        if SCHEMA_MAPS.contains(&keyword) {
            visit_members(value, &step(pointer, keyword), draft, edit);
        } else if SCHEMA_LISTS.contains(&keyword) || SINGLE_SCHEMAS.contains(&keyword) {
            let pointer = step(pointer, keyword);
            for (place, inner) in value.as_array_mut().into_iter().flatten().enumerate() {
                visit(inner, &format!("{pointer}/{place}"), draft, edit);
            }
            visit(value, &pointer, draft, edit);
        } else if keyword == "components"
            && let Some(models) = value.get_mut("schemas")
        {
            // Where a schema that comes from OpenAPI keeps the targets of its references.
            visit_members(models, &format!("{pointer}/components/schemas"), draft, edit);
        }
    }
    edit(keywords, pointer, draft);
}

fn visit_members(schemas: &mut Value, pointer: &str, draft: Draft, edit: &mut Edit<'_>) {
    for (name, schema) in schemas.as_object_mut().into_iter().flatten() {
        visit(schema, &step(pointer, name), draft, edit);
    }
}

/// The keywords that an edit has moved: by their old pointers, what now stands for the last step.
#[derive(Default)]
pub(super) struct Moves(HashMap<String, String>);

impl Moves {
    pub fn note(&mut self, pointer: &str, keyword: &str, new_steps: String) {
        self.0.insert(step(pointer, keyword), new_steps);
    }

    /// Points each reference into the schema at the new place of its target.
    pub fn redirect_references(&self, root: &mut Value) {
        if self.0.is_empty() {
            return;
        }
        each_subschema(root, &mut |keywords, _, _| {
            if let Some(Value::String(reference)) = keywords.get_mut("$ref")
                && let Some(steps) = reference.strip_prefix("#/")
                // A longer one has no target, and each of its steps would be hashed many times.
                && steps.split('/').count() <= MAX_DEPTH
            {
                *reference = self.redirected(steps);
            }
        });
    }

    fn redirected(&self, steps: &str) -> String {
        let mut old = String::new();
        let mut new = String::from("#");
        for step in steps.split('/') {
            old.extend(["/", &percent_decode_str(step).decode_utf8_lossy()]);
            new.extend(["/", self.0.get(&old).map_or(step, String::as_str)]);
        }
        new
    }
}
