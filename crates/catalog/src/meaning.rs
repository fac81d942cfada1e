//! When two spellings of a definition's member mean the same.

use serde_json::{Map, Value};
use toolgate_json::{Kind, Node, canonical_value};

/// Equality that ignores member order, the spelling of numbers and strings, and the order of
/// `required`, `enum` and `type`, which servers often build from unordered sets.
pub fn same_meaning(approved: Node<'_>, listed: Node<'_>) -> bool {
    if differs_only_in_layout(approved, listed) {
        return true;
    }
    // Counting first keeps a server from making us build a huge value in memory.
    let plausible = count_values(listed) == count_values(approved);
    plausible && normal_form(approved, false) == normal_form(listed, false)
}

/// White space and escapes are the usual differences, and need no normal form.
fn differs_only_in_layout(a: Node<'_>, b: Node<'_>) -> bool {
    match (a.kind(), b.kind()) {
        (Kind::Object, Kind::Object) => all_pairs(a.members(), b.members(), |a, b| {
            a.name == b.name && differs_only_in_layout(a.value, b.value)
        }),
        (Kind::Array, Kind::Array) => all_pairs(a.elements(), b.elements(), differs_only_in_layout),
        (Kind::String, Kind::String) => a.raw() == b.raw() || a.as_str() == b.as_str(),
        _ => a.raw() == b.raw(),
    }
}

fn all_pairs<T>(
    mut a: impl Iterator<Item = T>,
    mut b: impl Iterator<Item = T>,
    holds: impl Fn(T, T) -> bool,
) -> bool {
    a.all(|a| b.next().is_some_and(|b| holds(a, b))) && b.next().is_none()
}

fn count_values(node: Node<'_>) -> usize {
    let children = node.elements().chain(node.members().map(|member| member.value));
    1 + children.map(count_values).sum::<usize>()
}

fn normal_form(node: Node<'_>, unordered: bool) -> Value {
    match node.kind() {
        Kind::Object => {
            let is_set = |name| matches!(name, "required" | "enum" | "type");
            let members =
                node.members().map(|m| (m.name.into(), normal_form(m.value, is_set(m.name))));
            members.collect::<Map<_, _>>().into()
        }
        Kind::Array => {
            let mut elements: Vec<_> = node.elements().map(|e| normal_form(e, false)).collect();
            if unordered {
                elements.sort_by_cached_key(canonical_value);
            }
            elements.into()
        }
        _ => match node.to_value() {
            Value::Number(number) if number.is_f64() => {
                let float = number.as_f64().unwrap_or_default();
                let whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
                if whole { (float as i64).into() } else { float.into() }
            }
            other => other,
        },
    }
}
