//! CEL expressions as the syntax trees that Envoy's RBAC filter takes.

use serde_json::{Value, json};

/// `object.field`
pub fn attribute(object: &str, field: &str) -> Value {
    json!({"select_expr": {"operand": {"ident_expr": {"name": object}}, "field": field}})
}

/// `target.method("text")`
pub fn test(target: &Value, method: &str, text: &str) -> Value {
    let argument = json!({"const_expr": {"string_value": text}});
    json!({"call_expr": {"function": method, "target": target, "args": [argument]}})
}

pub fn both(one: Value, other: Value) -> Value {
    json!({"call_expr": {"function": "_&&_", "args": [one, other]}})
}

/// A balanced tree, because protobuf limits how deep a message may be.
pub fn any(conditions: &[Value]) -> Value {
    match conditions {
        [] => json!({"const_expr": {"bool_value": false}}),
        [only] => only.clone(),
        _ => {
            let (left, right) = conditions.split_at(conditions.len() / 2);
            json!({"call_expr": {"function": "_||_", "args": [any(left), any(right)]}})
        }
    }
}
