//! Envoy's Lua filter, and data for its scripts.

use std::fmt::Write;

use serde_json::{Value, json};

use super::xds;

pub fn filter(name: &str, script: &str) -> Value {
    let source = json!({"inline_string": script});
    let fields = json!({"default_source_code": source, "clear_route_cache": false});
    xds::extension(name, "filters.http.lua.v3.Lua", fields)
}

/// An expression for one of the [marks](toolgate_filter::marks) that our filter leaves.
pub fn mark(handle: &str, key: &str) -> String {
    format!(r#"{handle}:streamInfo():filterState():get("wasm.{key}")"#)
}

/// The value as a Lua expression, in which text stays text.
pub fn literal(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => quoted(text),
        Value::Array(elements) => table(elements.iter().map(literal).collect()),
        Value::Object(members) => {
            let field =
                |(key, value): (&String, _)| format!("[{}] = {}", quoted(key), literal(value));
            table(members.iter().map(field).collect())
        }
    }
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for byte in text.bytes() {
        if byte.is_ascii_graphic() && byte != b'"' && byte != b'\\' {
            quoted.push(byte.into());
        } else {
            let _ = write!(quoted, "\\{byte:03}");
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_its_string() {
        let value = json!({"a\"]=os.exit()--": ["é\n\\1", true, null]});
        assert_eq!(
            literal(&value),
            r#"{["a\034]=os.exit()--"] = {"\195\169\010\0921", true, nil}}"#
        );
    }
}
