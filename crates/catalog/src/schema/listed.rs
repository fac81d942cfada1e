//! The values of an `enum` or a `const`.

use std::fmt;

use serde_json::Value;
use toolgate_json::{Kind, Node, whole_number};

/// How many values a message names.
const VALUES_NAMED: usize = 8;
/// So that a union of short constants takes one unit of fuel for each.
const BYTES_PER_UNIT: usize = 64;

/// Long lists are of strings or of integers, so those are sorted for a search.
#[derive(Debug, Default)]
pub(super) struct Listed {
    strings: Vec<String>,
    longest_string: usize,
    integers: Vec<i128>,
    others: Vec<Value>,
    /// The first few as they are written.
    named: Vec<String>,
    count: usize,
}

impl Listed {
    pub fn new(values: &[Value]) -> Self {
        let named = values.iter().take(VALUES_NAMED).map(Value::to_string).collect();
        let mut listed = Self { named, count: values.len(), ..Self::default() };
        for value in values {
            match (value, value.as_number().and_then(whole_number)) {
                (Value::String(text), _) => listed.strings.push(text.clone()),
                (_, Some(integer)) => listed.integers.push(integer),
                _ => listed.others.push(value.clone()),
            }
        }
        listed.longest_string = listed.strings.iter().map(String::len).max().unwrap_or_default();
        listed.strings.sort_unstable();
        listed.integers.sort_unstable();
        listed
    }

    pub fn includes(&self, value: Node<'_>) -> bool {
        if value.kind() == Kind::String {
            // An escape takes at most six bytes for each byte that it stands for.
            let length = value.span().len();
            let may_be_listed =
                length <= 6 * self.longest_string + 2 && value.spend(length / BYTES_PER_UNIT);
            let text = may_be_listed.then(|| value.as_str()).flatten();
            let search = |text: &str| self.strings.binary_search_by(|it| it.as_str().cmp(text));
            return text.is_some_and(|text| search(&text).is_ok());
        }
        match value.pay_to_read().then(|| whole_number(&value.as_number()?)).flatten() {
            Some(integer) => self.integers.binary_search(&integer).is_ok(),
            None => self.others.iter().take_while(|_| value.spend(0)).any(|it| value.equals(it)),
        }
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.named.split_last(), self.count - self.named.len()) {
            (None, _) => write!(f, "in an `enum` that lists nothing"),
            (Some((only, [])), _) => write!(f, "{only}"),
            (Some((last, first)), 0) => write!(f, "one of {} or {last}", first.join(", ")),
            (Some(_), more) => write!(f, "one of {} or {more} more", self.named.join(", ")),
        }
    }
}
