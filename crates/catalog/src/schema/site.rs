//! One subschema as it is written, and what its keywords mean there.

use jsonschema_value::types::{JsonType, JsonTypeSet};
use referencing::{Draft, Resolved, Resolver};
use serde_json::{Map, Number, Value};

use super::SchemaError;
use super::pointers::pointer_to;
use super::shape::may_hold_json;

#[derive(Clone)]
pub(super) struct Site<'r> {
    /// The whole schema, for the place in an error.
    pub root: &'r Value,
    pub schema: &'r Value,
    pub resolver: Resolver<'r>,
    pub draft: Draft,
}

impl<'r> Site<'r> {
    pub fn keyword(&self, name: &str) -> Option<&'r Value> {
        let value = self.schema.get(name)?;
        let siblings_ignored = self.draft <= Draft::Draft7 && self.schema.get("$ref").is_some();
        // `dependencies` holds in the dialects that renamed it too.
        let known = name == "dependencies" || self.draft.is_known_keyword(name);
        (known && (name == "$ref" || !siblings_ignored)).then_some(value)
    }

    pub fn inner(&self, schema: &'r Value) -> Result<Self, SchemaError> {
        let draft = self.draft.detect(schema);
        let resolver = self.resolver.in_subresource(draft.create_resource_ref(schema))?;
        Ok(Site { root: self.root, schema, resolver, draft })
    }

    pub fn referred(&self, reference: &str) -> Result<Self, SchemaError> {
        let resolved = self.resolver.lookup(reference).map_err(|error| SchemaError {
            pointer: pointer_to(self.root, self.schema),
            ..error.into()
        })?;
        let (schema, resolver, draft) = Resolved::into_inner(resolved);
        Ok(Site { root: self.root, schema, resolver, draft })
    }

    pub fn error(&self, at: &Value, problem: impl Into<String>) -> SchemaError {
        SchemaError::new(pointer_to(self.root, at), problem)
    }

    /// A reference can lead to a place that the meta-schema does not check.
    pub fn malformed(&self, at: &Value, wanted: &str) -> SchemaError {
        self.error(at, format!("not a usable JSON Schema: the value is not {wanted}."))
    }

    fn typed<T>(
        &self,
        name: &str,
        wanted: &str,
        read: fn(&'r Value) -> Option<T>,
    ) -> Result<Option<T>, SchemaError> {
        let value = self.keyword(name);
        value.map(|value| read(value).ok_or_else(|| self.malformed(value, wanted))).transpose()
    }

    pub fn text(&self, name: &str) -> Result<Option<&'r str>, SchemaError> {
        self.typed(name, "a string", Value::as_str)
    }

    pub fn number(&self, name: &str) -> Result<Option<&'r Number>, SchemaError> {
        self.typed(name, "a number", Value::as_number)
    }

    pub fn count(&self, name: &str) -> Result<Option<usize>, SchemaError> {
        let whole = |value: &Value| value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0);
        Ok(self.typed(name, "a count", whole)?.map(|count| count as usize))
    }

    pub fn list(&self, name: &str) -> Result<Option<&'r Vec<Value>>, SchemaError> {
        self.typed(name, "an array", Value::as_array)
    }

    pub fn map(
        &self,
        name: &str,
    ) -> Result<impl Iterator<Item = (&'r String, &'r Value)> + use<'r>, SchemaError> {
        Ok(self.typed(name, "an object", Value::as_object)?.into_iter().flat_map(Map::iter))
    }

    pub fn names_in(&self, list: &'r Value) -> Result<Vec<&'r str>, SchemaError> {
        let names = list.as_array().and_then(|all| all.iter().map(Value::as_str).collect());
        names.ok_or_else(|| self.malformed(list, "an array of strings"))
    }

    /// What `type` admits. `Integer` is in it wherever `Number` is.
    pub fn stated_types(&self) -> Result<JsonTypeSet, SchemaError> {
        let mut types = JsonTypeSet::empty();
        let names = match self.keyword("type") {
            None if self.schema == false => return Ok(types),
            None => return Ok(JsonTypeSet::all()),
            Some(Value::Array(names)) => names.as_slice(),
            Some(name) => std::slice::from_ref(name),
        };
        for name in names {
            let known = name.as_str().and_then(|name| name.parse().ok());
            types = types.insert(known.ok_or_else(|| self.malformed(name, "the name of a type"))?);
        }
        Ok(if types.contains(JsonType::Number) { types.insert(JsonType::Integer) } else { types })
    }

    /// See [`Shape::kinds`](super::shape::Shape::kinds).
    pub fn kinds(&self, stated: JsonTypeSet) -> JsonTypeSet {
        let mut kinds = stated;
        if stated.contains(JsonType::Integer) {
            kinds = kinds.insert(JsonType::Number);
        }
        let Some(values) = self.listed_values() else { return kinds };
        let values = values.iter().filter(|value| value.as_str().is_none_or(may_hold_json));
        kinds.intersect(values.map(JsonType::from).fold(JsonTypeSet::empty(), JsonTypeSet::insert))
    }

    pub fn listed_values(&self) -> Option<&'r [Value]> {
        let only = self.keyword("const").map(std::slice::from_ref);
        only.or_else(|| Some(self.keyword("enum")?.as_array()?))
    }
}
