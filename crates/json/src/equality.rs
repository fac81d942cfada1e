//! When two values are equal, as JSON Schema has it.

use jsonschema_value::cmp;
use serde_json::{Number, Value};

use crate::{Kind, Node};

impl Node<'_> {
    /// JSON equality: member order and the spelling of numbers and strings do not count.
    pub fn equals(self, expected: &Value) -> bool {
        self.spend(1);
        match expected {
            Value::Null => self.is_null(),
            Value::Bool(expected) => self.as_bool() == Some(*expected),
            Value::Number(_) => {
                self.pay_to_read()
                    && self.as_number().is_some_and(|n| cmp::equal(&n.into(), expected))
            }
            // An escape takes at most six bytes for each byte that it stands for.
            Value::String(expected) => {
                self.span().len() <= 6 * expected.len() + 2
                    && self.as_str().is_some_and(|text| text == *expected)
            }
            Value::Array(expected) => {
                let mut elements = self.elements();
                self.kind() == Kind::Array
                    && expected.iter().all(|e| elements.next().is_some_and(|node| node.equals(e)))
                    && elements.next().is_none()
            }
            Value::Object(expected) => {
                self.kind() == Kind::Object
                    && self
                        .members()
                        .all(|m| expected.get(m.name).is_some_and(|e| m.value.equals(e)))
                    && self.members().count() == expected.len()
            }
        }
    }

    /// Sorts, so that no choice of elements makes it quadratic. False once the fuel is spent.
    pub fn has_unique_elements(self) -> bool {
        if !self.spend(2 * self.span().len()) {
            return false;
        }
        let mut integers = Vec::new();
        let mut identities = String::new();
        let mut spans = Vec::new();
        for element in self.elements() {
            if let Some(integer) = element.as_whole_number() {
                integers.push(integer);
            } else {
                let start = identities.len();
                element.write_identity(&mut identities);
                spans.push(start..identities.len());
            }
        }
        let others = spans.into_iter().filter_map(|span| identities.get(span));
        all_differ(integers) && all_differ(others.map(|it| (rough_hash(it), it)).collect())
    }

    fn as_whole_number(self) -> Option<i128> {
        whole_number(&self.as_number()?)
    }

    /// Writes a text that two values share exactly if they are [equal](Self::equals).
    fn write_identity(self, out: &mut String) {
        use std::fmt::Write;
        let _ = match self.kind() {
            Kind::Null | Kind::Bool => write!(out, "{}", self.raw()),
            Kind::Number => match self.as_whole_number() {
                Some(integer) => write!(out, "{integer};"),
                None => {
                    let float = self.as_number().and_then(|number| number.as_f64());
                    write!(out, "~{};", float.unwrap_or_default().to_bits())
                }
            },
            Kind::String => {
                let text = self.as_str().unwrap_or_default();
                write!(out, "\"{}:{text}", text.len())
            }
            Kind::Array => {
                out.push('[');
                self.elements().for_each(|element| element.write_identity(out));
                write!(out, "]")
            }
            Kind::Object => {
                let mut members: Vec<_> = self.members().collect();
                members.sort_unstable_by_key(|member| member.name);
                out.push('{');
                for member in members {
                    member.key.write_identity(out);
                    member.value.write_identity(out);
                }
                write!(out, "}}")
            }
        };
    }
}

/// `1.0` is one too. Two numbers that have such a value are equal exactly if those values are.
pub fn whole_number(number: &Number) -> Option<i128> {
    let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < 1e30;
    number.as_i128().or_else(|| number.as_f64().filter(is_whole).map(|float| float as i128))
}

fn all_differ<T: Ord>(mut items: Vec<T>) -> bool {
    items.sort_unstable();
    items.array_windows().all(|[a, b]| a != b)
}

/// Settles most comparisons of a sort without reading the texts. A collision costs only time.
fn rough_hash(text: &str) -> u32 {
    text.bytes().fold(0, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
}
