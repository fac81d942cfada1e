//! Checks the form of an entry against `catalog/entry.schema.json`, whose descriptions double as
//! the remedies in messages.

use std::sync::LazyLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;
use toolgate_json::{InPlace, Node};

use crate::fault::Flaw;

pub const ENTRY_SCHEMA: &str = include_str!("../../../catalog/entry.schema.json");

pub(crate) static ENTRY: LazyLock<Form> = LazyLock::new(|| Form::at(""));
pub(crate) static DEFINITION: LazyLock<Form> = LazyLock::new(|| Form::at("/$defs/definition"));

pub(crate) struct Form {
    schema: Value,
    validator: Option<Validator<InPlace>>,
}

impl Form {
    fn at(pointer: &str) -> Self {
        let whole: Value = serde_json::from_str(ENTRY_SCHEMA).unwrap_or_default();
        let schema = whole.pointer(pointer).cloned().unwrap_or_default();
        Self { validator: jsonschema::options_for().offline().build(&schema).ok(), schema }
    }

    pub fn flaws(&self, value: Node<'_>) -> Vec<Flaw> {
        let Some(validator) = &self.validator else {
            return vec![Flaw::at(value, "", "the built-in entry schema does not compile")];
        };
        validator.iter_errors(value).flat_map(|error| self.explain(value, &error)).collect()
    }

    fn explain(&self, value: Node<'_>, error: &ValidationError<'_>) -> Vec<Flaw> {
        let pointer = error.instance_path().as_str();
        let with_remedy = |pointer: &str, problem: &str| {
            let remedy = self.field(pointer).and_then(|field| field.get("description")?.as_str());
            Flaw::at(value, pointer, format!("{problem}. {}", remedy.unwrap_or_default()))
        };
        match error.kind() {
            ValidationErrorKind::Required { property } => {
                let name = property.as_str().unwrap_or_default();
                vec![with_remedy(&format!("{pointer}/{name}"), "missing")]
            }
            ValidationErrorKind::AdditionalProperties { unexpected } => {
                let known = self.field(pointer).and_then(|f| f.get("properties")?.as_object());
                let known: Vec<_> = known.into_iter().flat_map(|m| m.keys().cloned()).collect();
                let message = format!("unknown field. Remove it, or use: {}.", known.join(", "));
                let at = |name| format!("{pointer}/{name}");
                unexpected.iter().map(|name| Flaw::at(value, &at(name), &message)).collect()
            }
            ValidationErrorKind::Type { .. } => vec![with_remedy(pointer, "wrong type")],
            _ => vec![with_remedy(pointer, "invalid value")],
        }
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
