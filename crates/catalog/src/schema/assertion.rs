//! The keywords that say something of a value without applying another schema to it.

use std::fmt;

use data_encoding::{BASE32, BASE32HEX, BASE64URL, Encoding, HEXUPPER_PERMISSIVE};
use jsonschema_value::numeric;
use jsonschema_value::numeric_check::{BoundOp, CompiledBound, check_bound, compile_bound};
use jsonschema_value::types::{JsonType, JsonTypeSet};
use referencing::Draft;
use serde_json::Number;
use toolgate_json::{Kind, Node, quoted};

use super::SchemaError;
use super::listed::Listed;
use super::pattern::Pattern;
use super::site::Site;

#[derive(Debug)]
pub(super) enum Assertion {
    /// In draft 4, `1.0` is no integer.
    WrittenAsInteger,
    Listed(Listed),
    Bound(BoundOp, Number, CompiledBound),
    MultipleOf(Number),
    AtLeast(usize, Measure),
    AtMost(usize, Measure),
    Needs {
        present: String,
        required: String,
    },
    Unique,
    Pattern(Pattern),
    Encoded(&'static str, &'static Encoding),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Measure {
    Characters,
    Elements,
    Members,
}

const SIZES: [(&str, &str, Measure); 3] = [
    ("minLength", "maxLength", Measure::Characters),
    ("minItems", "maxItems", Measure::Elements),
    ("minProperties", "maxProperties", Measure::Members),
];
/// A keyword, and how a value must compare with its limit.
type Comparison = (&'static str, BoundOp);

const BOUNDS: [(Comparison, Comparison); 2] = [
    (("minimum", BoundOp::Gte), ("exclusiveMinimum", BoundOp::Gt)),
    (("maximum", BoundOp::Lte), ("exclusiveMaximum", BoundOp::Lt)),
];

/// What `contentEncoding` enforces, in draft 7 alone.
static ENCODINGS: [(&str, &Encoding); 4] = [
    ("base64url", &BASE64URL),
    ("base32", &BASE32),
    ("base32hex", &BASE32HEX),
    ("base16", &HEXUPPER_PERMISSIVE),
];

impl Assertion {
    /// The cheap ones come first.
    pub fn all_at(site: &Site<'_>, types: JsonTypeSet) -> Result<Vec<Self>, SchemaError> {
        let mut all = Vec::new();
        let only_integers = types.contains(JsonType::Integer) && !types.contains(JsonType::Number);
        if only_integers && site.draft == Draft::Draft4 {
            all.push(Self::WrittenAsInteger);
        }
        let constant = site.keyword("const").map(std::slice::from_ref);
        for values in [constant, site.list("enum")?.map(Vec::as_slice)].into_iter().flatten() {
            all.push(Self::Listed(Listed::new(values)));
        }
        for (inclusive, exclusive) in BOUNDS {
            Self::add_bounds(site, inclusive, exclusive, &mut all)?;
        }
        all.extend(site.number("multipleOf")?.cloned().map(Self::MultipleOf));
        for (fewest, most, measure) in SIZES {
            all.extend(site.count(fewest)?.map(|limit| Self::AtLeast(limit, measure)));
            all.extend(site.count(most)?.map(|limit| Self::AtMost(limit, measure)));
        }
        let old_lists = site.map("dependencies")?.filter(|(_, list)| list.is_array());
        for (present, list) in site.map("dependentRequired")?.chain(old_lists) {
            for required in site.names_in(list)? {
                all.push(Self::Needs { present: present.clone(), required: required.to_owned() });
            }
        }
        if site.keyword("uniqueItems").is_some_and(|flag| flag == true) {
            all.push(Self::Unique);
        }
        if let Some(stated) = site.keyword("contentEncoding")
            && site.draft == Draft::Draft7
        {
            let known = ENCODINGS.iter().find(|(name, _)| stated == name);
            all.extend(known.map(|(name, encoding)| Self::Encoded(name, encoding)));
        }
        if let Some(source) = site.keyword("pattern") {
            let pattern = source.as_str().and_then(Pattern::compile);
            let problem = "not a usable JSON Schema: the pattern is invalid, or too large.";
            all.push(Self::Pattern(pattern.ok_or_else(|| site.error(source, problem))?));
        }
        Ok(all)
    }

    fn add_bounds(
        site: &Site<'_>,
        (inclusive, or_equal): Comparison,
        (exclusive, unequal): Comparison,
        all: &mut Vec<Self>,
    ) -> Result<(), SchemaError> {
        let bound = |op, limit: &Number| Self::Bound(op, limit.clone(), compile_bound(op, limit));
        if site.draft == Draft::Draft4 {
            let is_exclusive = site.keyword(exclusive).is_some_and(|flag| flag == true);
            let op = if is_exclusive { unequal } else { or_equal };
            all.extend(site.number(inclusive)?.map(|limit| bound(op, limit)));
        } else {
            all.extend(site.number(inclusive)?.map(|limit| bound(or_equal, limit)));
            all.extend(site.number(exclusive)?.map(|limit| bound(unequal, limit)));
        }
        Ok(())
    }

    /// An assertion about one type of value holds of all the others.
    pub fn holds_of(&self, value: Node<'_>) -> bool {
        match (self, value.kind()) {
            (Self::Listed(listed), _) => listed.includes(value),
            (Self::WrittenAsInteger, Kind::Number) => value.is_written_as_integer(),
            (Self::Bound(_, _, bound), Kind::Number) => {
                value.pay_to_read() && value.as_number().is_some_and(|it| check_bound(bound, &it))
            }
            (Self::MultipleOf(divisor), Kind::Number) => {
                value.pay_to_read() && is_multiple(value, divisor)
            }
            (Self::AtLeast(limit, measure), kind) if kind == measure.kind() => {
                measure.reaches(value, *limit)
            }
            (Self::AtMost(limit, measure), kind) if kind == measure.kind() => {
                !measure.reaches(value, limit.saturating_add(1))
            }
            (Self::Needs { present, required }, Kind::Object) => {
                !has_member(value, present) || has_member(value, required)
            }
            (Self::Unique, Kind::Array) => value.has_unique_elements(),
            (Self::Pattern(pattern), Kind::String) => pattern.matches(value),
            (Self::Encoded(_, encoding), Kind::String) => {
                value.pay_to_read()
                    && value.as_str().is_some_and(|text| encoding.decode(text.as_bytes()).is_ok())
            }
            _ => true,
        }
    }
}

pub(super) fn has_member(object: Node<'_>, name: &str) -> bool {
    object.members().take_while(|member| member.key.spend(1)).any(|member| member.name == name)
}

fn is_multiple(value: Node<'_>, divisor: &Number) -> bool {
    match (divisor.as_u64(), divisor.as_f64().unwrap_or_default()) {
        (Some(whole @ 1..), _) => numeric::is_multiple_of_whole(&value, whole),
        // A reference can lead to a divisor that the meta-schema would refuse.
        (_, ..=0.0) => value.equals(&0.into()),
        (_, float) if float.fract() == 0.0 => numeric::is_multiple_of_integer(&value, float),
        (_, float) => numeric::is_multiple_of_float(&value, float),
    }
}

impl Measure {
    fn kind(self) -> Kind {
        match self {
            Self::Characters => Kind::String,
            Self::Elements => Kind::Array,
            Self::Members => Kind::Object,
        }
    }

    /// Whether the value has at least `count` of these.
    fn reaches(self, value: Node<'_>, count: usize) -> bool {
        let Some(last) = count.checked_sub(1) else { return true };
        if value.span().len() < count {
            return false;
        }
        match self {
            Self::Characters => {
                value.pay_to_read()
                    && value.as_str().is_some_and(|text| text.chars().nth(last).is_some())
            }
            Self::Elements => value.elements().take_while(|it| it.spend(1)).nth(last).is_some(),
            Self::Members => value.members().take_while(|it| it.key.spend(1)).nth(last).is_some(),
        }
    }

    fn counted(self, count: usize) -> String {
        let (one, several) = match self {
            Self::Characters => ("character", "characters"),
            Self::Elements => ("item", "items"),
            Self::Members => ("property", "properties"),
        };
        format!("{count} {}", if count == 1 { one } else { several })
    }
}

/// What is wrong with a value of which the assertion does not hold.
impl fmt::Display for Assertion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrittenAsInteger => write!(f, "the value is not of type \"integer\""),
            Self::Listed(listed) => write!(f, "the value is not {listed}"),
            Self::Bound(op, limit, _) => {
                let relation = match op {
                    BoundOp::Gte => "less than the minimum",
                    BoundOp::Gt => "less than or equal to the minimum",
                    BoundOp::Lte => "greater than the maximum",
                    BoundOp::Lt => "greater than or equal to the maximum",
                };
                write!(f, "the value is {relation} of {limit}")
            }
            Self::MultipleOf(divisor) => write!(f, "the value is not a multiple of {divisor}"),
            Self::AtLeast(limit, measure) => {
                write!(f, "the value has fewer than {}", measure.counted(*limit))
            }
            Self::AtMost(limit, measure) => {
                write!(f, "the value has more than {}", measure.counted(*limit))
            }
            Self::Needs { present, required } => {
                write!(f, "{} is a required property beside {}", quoted(required), quoted(present))
            }
            Self::Encoded(name, _) => write!(f, "the value is not in {name}"),
            Self::Unique => write!(f, "the value has two equal items"),
            Self::Pattern(pattern) => write!(f, "the value does not match {}", pattern.source()),
        }
    }
}
