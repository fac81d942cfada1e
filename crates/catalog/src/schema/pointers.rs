//! Places in a schema. Its parts are told apart by their addresses.

use serde_json::Value;

pub(super) fn step(pointer: &str, name: &str) -> String {
    format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"))
}

/// Empty for a value that is no part of `root`.
pub(super) fn pointer_to(root: &Value, part: &Value) -> String {
    search(root, part).unwrap_or_default()
}

fn search(value: &Value, part: &Value) -> Option<String> {
    let below = |name: &dyn ToString, child| {
        search(child, part).map(|rest| step("", &name.to_string()) + &rest)
    };
    match value {
        _ if std::ptr::eq(value, part) => Some(String::new()),
        Value::Object(members) => members.iter().find_map(|(name, child)| below(name, child)),
        Value::Array(all) => all.iter().enumerate().find_map(|(place, child)| below(&place, child)),
        _ => None,
    }
}

/// `root` and every value in it.
pub(super) fn parts(root: &Value) -> Vec<&Value> {
    let mut found = Vec::new();
    let mut pending = vec![root];
    while let Some(value) = pending.pop() {
        pending.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        pending.extend(value.as_array().into_iter().flatten());
        found.push(value);
    }
    found
}
