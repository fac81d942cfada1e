//! Corrects what makes a schema invalid and still leaves its meaning plain.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use referencing::Draft;
use serde_json::{Number, Value};

use super::SchemaError;
use super::pointers::step;
use super::rewrite::{Keywords, Moves, SCHEMA_LISTS, SCHEMA_MAPS, SINGLE_SCHEMAS, each_subschema};

/// How many corrections of one schema are spelt out.
const CORRECTIONS_NAMED: usize = 8;

const NUMBERS: [&str; 13] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
];
const SWITCHES: [&str; 3] = ["uniqueItems", "additionalProperties", "additionalItems"];
const TEXT_ANNOTATIONS: [&str; 6] =
    ["title", "description", "$comment", "format", "contentEncoding", "contentMediaType"];
const FLAG_ANNOTATIONS: [&str; 3] = ["deprecated", "readOnly", "writeOnly"];
const OTHERS: [&str; 8] =
    ["enum", "required", "dependentRequired", "pattern", "$schema", "$id", "$ref", "$anchor"];

/// The corrected schema and a note on each correction, if there is any to make.
pub(super) fn correct(schema: &Value) -> Option<(Value, Vec<SchemaError>)> {
    let mut schema = schema.clone();
    let mut corrector = Corrector::default();
    // A pass of its own, since an object can both be a required member and have some.
    let mut required = HashMap::new();
    let targets = reference_targets(&mut schema);
    each_subschema(&mut schema, &mut |keywords, pointer, _| {
        corrector.unquote_required(keywords, pointer);
        let names = corrector.take_required_members(keywords, pointer, &targets);
        required.insert(pointer.to_owned(), names);
        corrector.drop_idle_required(keywords, pointer, &targets);
    });
    each_subschema(&mut schema, &mut |keywords, pointer, draft| {
        corrector.correct(keywords, pointer, draft);
        require(keywords, required.remove(pointer).unwrap_or_default());
    });
    let Corrector { mut notes, count, moves } = corrector;
    moves.redirect_references(&mut schema);
    if count > notes.len() {
        let problem = format!("{} more faults are read as they were meant.", count - notes.len());
        notes.push(SchemaError::new("", problem));
    }
    (count > 0).then_some((schema, notes))
}

/// The JSON Pointers that references name.
fn reference_targets(schema: &mut Value) -> HashSet<String> {
    let mut targets = HashSet::new();
    each_subschema(schema, &mut |keywords, _, _| {
        let pointer = keywords.get("$ref").and_then(|target| target.as_str()?.strip_prefix('#'));
        targets.extend(pointer.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned()));
    });
    targets
}

#[derive(Default)]
struct Corrector {
    notes: Vec<SchemaError>,
    count: usize,
    moves: Moves,
}

impl Corrector {
    fn note(&mut self, pointer: &str, keyword: &str, reading: &str) {
        self.count += 1;
        if self.notes.len() < CORRECTIONS_NAMED {
            let problem = format!("not valid JSON Schema, and {reading}.");
            self.notes.push(SchemaError::new(step(pointer, keyword), problem));
        }
    }

    /// A string is a boolean in quotes, or the name of a listed member. Any other fails the load.
    fn unquote_required(&mut self, keywords: &mut Keywords, pointer: &str) {
        let Some(Value::String(text)) = keywords.get("required") else { return };
        let is_member = keywords.get("properties").is_some_and(|listed| listed.get(text).is_some());
        let meant = match (text.to_ascii_lowercase().parse::<bool>(), is_member) {
            (Ok(flag), false) => Value::Bool(flag),
            (Err(_), true) => Value::Array(vec![text.as_str().into()]),
            _ => return,
        };
        self.note(pointer, "required", &format!("read as `{meant}`"));
        keywords.insert("required".into(), meant);
    }

    /// Draft 3 had `required: true` in the member's own schema. Returns the names of such members.
    fn take_required_members(
        &mut self,
        keywords: &mut Keywords,
        pointer: &str,
        targets: &HashSet<String>,
    ) -> Vec<Value> {
        let mut names = Vec::new();
        let Some(Value::Object(properties)) = keywords.get_mut("properties") else { return names };
        for (name, schema) in properties {
            let pointer = step(&step(pointer, "properties"), name);
            if schema.as_object_mut().is_some_and(|own| take_required(own, &pointer, targets)) {
                self.note(&pointer, "required", "read as making this member required");
                names.push(Value::from(name.as_str()));
            }
        }
        names
    }

    /// The root, an element and a map's value are never absent, so `required: true` is idle there.
    fn drop_idle_required(
        &mut self,
        keywords: &mut Keywords,
        pointer: &str,
        targets: &HashSet<String>,
    ) {
        if pointer.is_empty() && take_required(keywords, pointer, targets) {
            self.note(pointer, "required", "ignored");
        }
        for keyword in ["items", "additionalProperties"] {
            let Some(Value::Object(inner)) = keywords.get_mut(keyword) else { continue };
            let pointer = step(pointer, keyword);
            if take_required(inner, &pointer, targets) {
                self.note(&pointer, "required", "ignored");
            }
        }
    }

    fn correct(&mut self, keywords: &mut Keywords, pointer: &str, draft: Draft) {
        self.empty_tuple(keywords, pointer, draft);
        keywords.retain(|keyword, value| {
            if says_nothing(keyword, value, draft) {
                self.note(pointer, keyword, "ignored");
                return false;
            }
            if let Some(meant) = meant_value(keyword, value, draft) {
                self.note(pointer, keyword, &format!("read as `{meant}`"));
                *value = meant;
            }
            true
        });
        self.empty_schemas(keywords, pointer);
        self.bound(keywords, pointer, draft, ["exclusiveMinimum", "minimum"]);
        self.bound(keywords, pointer, draft, ["exclusiveMaximum", "maximum"]);
        if draft == Draft::Draft202012 {
            self.tuple(keywords, pointer);
        }
    }

    /// Beside a keyword for the remaining elements, `items: []` is no empty schema.
    fn empty_tuple(&mut self, keywords: &mut Keywords, pointer: &str, draft: Draft) {
        let limits_rest = ["additionalItems", "unevaluatedItems"]
            .into_iter()
            .any(|keyword| keywords.contains_key(keyword));
        if !limits_rest || !keywords.get("items").is_some_and(is_empty_list) {
            return;
        }
        keywords.remove("items");
        if let Some(rest) = keywords.remove("additionalItems") {
            let rest = meant_value("additionalItems", &rest, draft).unwrap_or(rest);
            keywords.insert("items".into(), rest);
            self.moves.note(pointer, "additionalItems", "items".into());
        }
        self.note(pointer, "items", "read as an empty tuple");
    }

    /// PHP writes an empty object as `[]`.
    fn empty_schemas(&mut self, keywords: &mut Keywords, pointer: &str) {
        let Some(Value::Object(properties)) = keywords.get_mut("properties") else { return };
        for (name, schema) in properties.iter_mut().filter(|(_, schema)| is_empty_list(schema)) {
            self.note(&step(pointer, "properties"), name, "read as `{}`");
            *schema = Keywords::new().into();
        }
    }

    /// Draft 4 has a switch beside the bound, and later dialects a bound of its own.
    fn bound(&mut self, keywords: &mut Keywords, pointer: &str, draft: Draft, names: [&str; 2]) {
        let [exclusive, inclusive] = names;
        match (keywords.get(exclusive).cloned(), draft == Draft::Draft4) {
            (Some(Value::Bool(false)), false) => {
                keywords.remove(exclusive);
                self.note(pointer, exclusive, "ignored");
            }
            (Some(Value::Bool(true)), false) => {
                if let Some(bound) = keywords.remove(inclusive) {
                    keywords.insert(exclusive.into(), bound);
                    self.note(pointer, exclusive, &format!("read as excluding `{inclusive}`"));
                }
            }
            (Some(bound @ Value::Number(_)), true) if !keywords.contains_key(inclusive) => {
                keywords.insert(inclusive.into(), bound);
                keywords.insert(exclusive.into(), true.into());
                self.note(pointer, exclusive, "read as in later dialects");
            }
            _ => {}
        }
    }

    fn tuple(&mut self, keywords: &mut Keywords, pointer: &str) {
        let Some(items) = keywords.get("items").filter(|items| items.is_array()) else { return };
        if keywords.get("prefixItems").is_some_and(|prefix| prefix != items) {
            return;
        }
        for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
            if let Some(value) = keywords.remove(old) {
                keywords.insert(new.into(), value);
                self.moves.note(pointer, old, new.into());
            }
        }
        self.note(pointer, "items", "read as a tuple, like `prefixItems`");
    }
}

/// Removes `required: true`. In a reference's target it stays, and fails the load, since it may be
/// meant for each member that refers to it.
fn take_required(keywords: &mut Keywords, pointer: &str, targets: &HashSet<String>) -> bool {
    keywords.get("required") == Some(&Value::Bool(true))
        && !targets.contains(pointer)
        && keywords.remove("required").is_some()
}

fn require(keywords: &mut Keywords, names: Vec<Value>) {
    if !names.is_empty()
        && let Value::Array(listed) = keywords.entry("required").or_insert(Value::Array(Vec::new()))
    {
        listed.extend(names);
        *listed = without_repeats(listed);
    }
}

/// Whether the keyword is invalid, and constrains nothing however it is read.
fn says_nothing(keyword: &str, value: &Value, draft: Draft) -> bool {
    match keyword {
        // Read as `{}`, which at the root means that the tool takes no arguments.
        "properties" => false,
        // Serializers write null for a field that is not set.
        _ if value.is_null() && takes_no_null(keyword) => true,
        "required" => {
            let is_empty_map = value.as_object().is_some_and(Keywords::is_empty);
            value == false || is_empty_map || (draft == Draft::Draft4 && is_empty_list(value))
        }
        "type" => value.as_str().is_some_and(|name| name.eq_ignore_ascii_case("any")),
        "allOf" | "prefixItems" => is_empty_list(value),
        "examples" => !value.is_array(),
        // Generators for draft 7 label each subschema with its own pointer.
        "$id" => draft > Draft::Draft7 && value.as_str().is_some_and(|id| id.starts_with("#/")),
        _ if TEXT_ANNOTATIONS.contains(&keyword) => !value.is_string(),
        _ if FLAG_ANNOTATIONS.contains(&keyword) => !value.is_boolean(),
        _ => false,
    }
}

fn takes_no_null(keyword: &str) -> bool {
    let groups: [&[&str]; 6] =
        [&SCHEMA_MAPS, &SCHEMA_LISTS, &SINGLE_SCHEMAS, &NUMBERS, &SWITCHES, &OTHERS];
    groups.iter().any(|group| group.contains(&keyword))
}

/// What an invalid value stands for.
fn meant_value(keyword: &str, value: &Value, draft: Draft) -> Option<Value> {
    let takes_object = SCHEMA_MAPS.contains(&keyword)
        || SINGLE_SCHEMAS.contains(&keyword)
        || keyword == "dependentRequired";
    let meant = match (keyword, value) {
        ("type", Value::Array(names)) => {
            without_repeats(&names.iter().map(type_name).collect::<Vec<_>>()).into()
        }
        // A bare null could be an unset field, or YAML's reading of the type `null`.
        ("type", name @ Value::String(_)) => type_name(name),
        ("required", Value::Array(names)) => without_repeats(names).into(),
        ("enum", Value::Array(values)) if draft <= Draft::Draft7 => without_repeats(values).into(),
        ("properties", Value::Null) => Keywords::new().into(),
        _ if takes_object && is_empty_list(value) => Keywords::new().into(),
        (_, Value::String(text)) if NUMBERS.contains(&keyword) => {
            text.parse::<Number>().ok()?.into()
        }
        (_, Value::String(text)) if SWITCHES.contains(&keyword) => {
            text.parse::<bool>().ok()?.into()
        }
        _ => return None,
    };
    (meant != *value).then_some(meant)
}

/// JSON Schema's name for a type that is named as in a programming language, or in capitals.
fn type_name(name: &Value) -> Value {
    let lowercase = match name {
        Value::String(name) => name.to_ascii_lowercase(),
        Value::Null => return "null".into(),
        _ => return name.clone(),
    };
    match lowercase.as_str() {
        "string" | "str" => "string".into(),
        "number" | "float" | "double" | "float32" | "float64" => "number".into(),
        "integer" | "int" | "long" | "int32" | "int64" => "integer".into(),
        "boolean" | "bool" => "boolean".into(),
        "array" | "list" | "tuple" => "array".into(),
        "object" | "dict" | "map" => "object".into(),
        "null" | "none" => "null".into(),
        _ => name.clone(),
    }
}

fn is_empty_list(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty)
}

fn without_repeats(values: &[Value]) -> Vec<Value> {
    let mut seen = HashSet::new();
    values.iter().filter(|value| seen.insert(value.to_string())).cloned().collect()
}
