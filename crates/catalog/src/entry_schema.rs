//! Checks the form of an entry against `catalog/entry.schema.json`, whose descriptions double as
//! the remedies in messages.

use std::sync::LazyLock;

use referencing::Draft;
use serde_json::Value;
use toolgate_json::Node;

use crate::fault::Flaw;
use crate::schema::{Fault, Shapes};

pub const ENTRY_SCHEMA: &str = include_str!("../../../catalog/entry.schema.json");

pub(crate) static ENTRY: LazyLock<Form> = LazyLock::new(|| Form::at(""));
pub(crate) static DEFINITION: LazyLock<Form> = LazyLock::new(|| Form::at("/$defs/definition"));

pub(crate) struct Form {
    schema: Value,
    shapes: Option<Shapes>,
}

impl Form {
    fn at(pointer: &str) -> Self {
        let whole: Value = serde_json::from_str(ENTRY_SCHEMA).unwrap_or_default();
        let schema = whole.pointer(pointer).cloned().unwrap_or_default();
        Self { shapes: Shapes::compile(&schema, Draft::Draft202012).ok(), schema }
    }

    pub fn flaws(&self, value: Node<'_>) -> Vec<Flaw> {
        let Some(shapes) = &self.shapes else {
            return vec![Flaw::at(value, "", "the built-in entry schema does not compile")];
        };
        shapes.all_faults(value).iter().map(|fault| self.explain(value, fault)).collect()
    }

    fn explain(&self, value: Node<'_>, fault: &Fault<'_, '_>) -> Flaw {
        let pointer = value.pointer_to(fault.value);
        let with_remedy = |pointer: &str, problem: &str| {
            let remedy = self.field(pointer).and_then(|field| field.get("description")?.as_str());
            Flaw::at(value, pointer, format!("{problem}. {}", remedy.unwrap_or_default()))
        };
        if let Some(name) = fault.missing_member() {
            return with_remedy(&format!("{pointer}/{name}"), "missing");
        }
        if fault.is_unexpected() {
            let parent = pointer.rsplit_once('/').and_then(|(parent, _)| self.field(parent));
            let known = parent.and_then(|parent| parent.get("properties")?.as_object());
            let known: Vec<_> = known.into_iter().flat_map(|m| m.keys().cloned()).collect();
            let message = format!("unknown field. Remove it, or use: {}.", known.join(", "));
            return Flaw::at(value, &pointer, message);
        }
        with_remedy(&pointer, if fault.is_of_type() { "wrong type" } else { "invalid value" })
    }

    /// The part of the schema that describes the field at `pointer`.
    fn field(&self, pointer: &str) -> Option<&Value> {
        pointer.split('/').skip(1).try_fold(&self.schema, |schema, name| {
            let field = schema.get("properties")?.get(name)?;
            match field.get("$ref").and_then(Value::as_str) {
                Some(reference) => self.schema.pointer(reference.trim_start_matches('#')),
                None => Some(field),
            }
        })
    }
}
