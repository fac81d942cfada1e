//! Arguments that clients repeat in `Mcp-Param-*` headers.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Number, Value};
use toolgate_json::{Kind, Node};

#[derive(Debug, PartialEq, Eq)]
pub struct Mirror {
    /// The `x-mcp-header` annotation: the header's name after `Mcp-Param-`.
    pub header: String,
    /// The member names that lead from `arguments` to the value.
    pub path: Vec<String>,
}

impl Mirror {
    /// Whether the header, as it was sent, spells the argument that it repeats.
    pub fn agrees(&self, header_value: &str, arguments: Node<'_>) -> bool {
        let argument = self.path.iter().try_fold(arguments, |object, name| object.get(name));
        let Some(argument) = argument else { return false };
        let Some(text) = decode_header_value(header_value) else { return false };
        match argument.kind() {
            Kind::String => argument.as_str() == Some(text),
            Kind::Bool => argument.raw() == text,
            Kind::Number => text.parse::<Number>().is_ok_and(|n| argument.equals(&n.into())),
            _ => false,
        }
    }
}

/// MCP sends text that a header cannot hold as `=?base64?…?=`.
pub fn decode_header_value(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(base64) => {
            String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok().map(Cow::Owned)
        }
        None => Some(value.into()),
    }
}

/// MCP allows the annotation only on properties that are reached through `properties` alone.
pub(crate) fn find_mirrors(schema: &Value, path: &mut Vec<String>, mirrors: &mut Vec<Mirror>) {
    for (name, property) in
        schema.get("properties").and_then(Value::as_object).into_iter().flatten()
    {
        path.push(name.clone());
        if let Some(header) = property.get("x-mcp-header").and_then(Value::as_str) {
            mirrors.push(Mirror { header: header.to_owned(), path: path.clone() });
        }
        find_mirrors(property, path, mirrors);
        path.pop();
    }
}
