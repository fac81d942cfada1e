//! Holds a schema to the meta-schema of its dialect.

use std::collections::HashSet;
use std::io;
use std::sync::OnceLock;

use referencing::Draft;
use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter};
use serde_json::{Map, Serializer, Value, json};
use toolgate_json::{Document, MAX_DEPTH};

use super::pointers::pointer_to;
use super::shape::Shapes;
use super::{SchemaError, explain};

const DIALECTS: [(Draft, &str); 5] = [
    (Draft::Draft4, "http://json-schema.org/draft-04/schema#"),
    (Draft::Draft6, "http://json-schema.org/draft-06/schema#"),
    (Draft::Draft7, "http://json-schema.org/draft-07/schema#"),
    (Draft::Draft201909, "https://json-schema.org/draft/2019-09/schema"),
    (Draft::Draft202012, "https://json-schema.org/draft/2020-12/schema"),
];

/// In the order of [`DIALECTS`].
static META_SCHEMAS: [OnceLock<Result<Shapes, SchemaError>>; DIALECTS.len()] =
    [const { OnceLock::new() }; DIALECTS.len()];

fn meta_schema(draft: Draft) -> Result<&'static Shapes, SchemaError> {
    let mut known = DIALECTS.iter().zip(&META_SCHEMAS);
    let Some(((_, uri), shapes)) = known.find(|((known, _), _)| *known == draft) else {
        let problem = "unsupported dialect. Use JSON Schema 2020-12, 2019-09, or draft 7, 6 or 4.";
        return Err(SchemaError::new("/$schema", problem));
    };
    let compile = || Shapes::compile(&json!({ "$ref": uri }), draft);
    shapes.get_or_init(compile).as_ref().map_err(SchemaError::clone)
}

/// A subschema that names another dialect is held to that one.
pub(super) fn check(schema: &Value, draft: Draft) -> Result<(), SchemaError> {
    if schema.is_boolean() {
        return Ok(());
    }
    let foreign = in_other_dialects(schema, draft);
    let addresses = foreign.iter().map(|inner| std::ptr::from_ref(*inner)).collect();
    let text = if foreign.is_empty() {
        text_of(schema)
    } else {
        text_of(&with_empty_schemas(schema, &addresses))
    };
    let unusable = |pointer, problem| {
        SchemaError::new(pointer, format!("not a usable JSON Schema: {problem}."))
    };
    let document = Document::parse(&text, MAX_DEPTH)
        .map_err(|error| unusable(String::new(), error.problem.to_string()))?;
    if let Some((pointer, problem)) = explain::first_fault(meta_schema(draft)?, document.root()) {
        return Err(unusable(pointer, problem));
    }
    foreign.into_iter().try_for_each(|inner| {
        check(inner, draft.detect(inner)).map_err(|error| SchemaError {
            pointer: pointer_to(schema, inner) + &error.pointer,
            ..error
        })
    })
}

fn text_of(schema: &Value) -> String {
    let mut text = Vec::new();
    // Writing to memory cannot fail.
    let _ = schema.serialize(&mut Serializer::with_formatter(&mut text, HugeIntegers));
    String::from_utf8(text).unwrap_or_default()
}

/// A `Value` holds an integer beyond 64 bits as a float, and in draft 4 `1e20` is no integer.
struct HugeIntegers;

impl Formatter for HugeIntegers {
    fn write_f64<W: ?Sized + io::Write>(&mut self, out: &mut W, float: f64) -> io::Result<()> {
        if float >= u64::MAX as f64 {
            write!(out, "{float}")
        } else {
            CompactFormatter.write_f64(out, float)
        }
    }
}

fn in_other_dialects(schema: &Value, draft: Draft) -> Vec<&Value> {
    let mut found = Vec::new();
    let mut pending = vec![schema];
    while let Some(outer) = pending.pop() {
        for inner in draft.subresources_of(outer) {
            let is_foreign = ![draft, Draft::Unknown].contains(&draft.detect(inner));
            if is_foreign { &mut found } else { &mut pending }.push(inner);
        }
    }
    found
}

/// A copy with `{}` in place of these parts.
fn with_empty_schemas(value: &Value, parts: &HashSet<*const Value>) -> Value {
    let copy = |inner| with_empty_schemas(inner, parts);
    match value {
        _ if parts.contains(&std::ptr::from_ref(value)) => Map::new().into(),
        Value::Object(members) => members.iter().map(|(name, it)| (name, copy(it))).collect(),
        Value::Array(elements) => elements.iter().map(copy).collect(),
        _ => value.clone(),
    }
}
