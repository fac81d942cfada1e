//! What the evidence, an approver and a ticket get of a call's arguments.

use std::collections::BTreeMap;

use toolgate_json::{Document, Kind, Node, canonical, printable, quoted, sha256_hex};
use toolgate_policy::Rules;

const MAX_RECORDED_CHARS: usize = 256;

/// For a read, all that says what is read.
pub(super) fn of<'d>(message: &'d Document<'_>, is_read: bool) -> Option<Node<'d>> {
    let params = message.root().get("params")?;
    if !is_read {
        return params.get("arguments").filter(|arguments| !arguments.is_null());
    }
    for member in params.members() {
        member.set_hidden(!["uri", "name", "arguments"].contains(&member.name));
    }
    Some(params)
}

/// As cMCP makes it.
pub(super) fn payload_hash(arguments: Option<Node<'_>>) -> String {
    format!("sha256:{}", sha256_hex(arguments.map_or("{}".into(), canonical)))
}

/// JSON in one order and one spelling, but with each number as it was written: two numbers that
/// round to one double may be two accounts.
pub(super) fn exact(arguments: Option<Node<'_>>) -> String {
    let Some(node) = arguments else { return "{}".into() };
    let join = |parts: Vec<String>| parts.join(",");
    match node.kind() {
        Kind::Array => format!("[{}]", join(node.elements().map(|it| exact(Some(it))).collect())),
        Kind::Object => {
            let members: BTreeMap<_, _> = node.members().map(|it| (it.name, it.value)).collect();
            let member = |(name, value)| format!("{}:{}", quoted(name), exact(Some(value)));
            format!("{{{}}}", join(members.into_iter().map(member).collect()))
        }
        _ => node.as_str().map_or_else(|| node.raw().to_owned(), |text| quoted(&text)),
    }
}

/// The values that `service.record_arguments` asks for, as bounded text.
pub(super) fn recorded(
    rules: &Rules,
    tool: &str,
    arguments: Option<Node<'_>>,
) -> BTreeMap<String, String> {
    let recorded = |name: &String| {
        let value = arguments?.get(name)?;
        let text = value.as_str().unwrap_or_else(|| value.compact().into());
        Some((name.clone(), printable(&rules.detectors().hide(&text), MAX_RECORDED_CHARS)))
    };
    rules.recorded_arguments(tool).iter().filter_map(recorded).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exactly(json: &str) -> String {
        exact(Some(Document::parse(json, 8).unwrap().root()))
    }

    #[test]
    fn order_and_escapes_do_not_count_and_every_digit_does() {
        assert_eq!(
            exactly(r#"{ "b": ["\u0041", null], "\u0061": {} }"#),
            r#"{"a":{},"b":["A",null]}"#
        );
        assert_ne!(exactly("[12345678901234567890.0]"), exactly("[12345678901234567891.0]"));
    }
}
