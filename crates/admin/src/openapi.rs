//! The OpenAPI description, made from the routes' types.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::Failure;
use crate::routes::{self, Action, Description};

pub fn openapi() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();
    let mut paths: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for route in routes::ALL {
        let method = route.endpoint.action.method().to_lowercase();
        let operation = operation(route, &mut generator);
        paths.entry(route.endpoint.path).or_default().insert(method, operation);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Toolgate's admin routes", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {"operator": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Description, generator: &mut SchemaGenerator) -> Value {
    let endpoint = route.endpoint;
    let roles = endpoint.access.roles().into_iter().flatten();
    let status = endpoint.action.status().to_string();
    let answer = content((route.answer)(generator));
    let failure = content(generator.subschema_for::<Failure>());
    let mut operation = BTreeMap::from([
        ("operationId", json!(route.name)),
        ("summary", json!(route.summary)),
        ("security", roles.map(|role| json!({"operator": [role]})).collect()),
        (
            "responses",
            json!({
                status: {"description": "Success", "content": answer},
                "default": {"description": "Failure", "content": failure},
            }),
        ),
    ]);
    let mut parameters = Vec::new();
    if endpoint.path.contains("{id}") {
        let schema = json!({"type": "string"});
        parameters.push(json!({"name": "id", "in": "path", "required": true, "schema": schema}));
    }
    let request = (route.request)(generator);
    if endpoint.action == Action::Create {
        operation.insert("requestBody", json!({"required": true, "content": content(request)}));
    } else {
        parameters.extend(query_parameters(&request));
    }
    operation.insert("parameters", parameters.into());
    json!(operation)
}

fn content(schema: Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn query_parameters(request: &Schema) -> impl Iterator<Item = Value> {
    let required = request.get("required").and_then(Value::as_array);
    let properties = request.get("properties").and_then(Value::as_object).into_iter().flatten();
    properties.map(move |(name, schema)| {
        let is_required = required.is_some_and(|names| names.contains(&json!(name)));
        json!({"name": name, "in": "query", "required": is_required, "schema": schema})
    })
}
