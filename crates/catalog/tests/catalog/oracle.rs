//! Schemas with every keyword of every dialect, and the `jsonschema` crate as the judge of what
//! they mean. The fuzzer uses this too.

use serde_json::{Map, Value, json};
use toolgate_catalog::{Mode, Role, Schema, Verdict};
use toolgate_json::{Document, InPlace};

use crate::generate::Dice;
use crate::laws::always_swept;

const DIALECTS: [&str; 5] = [
    "https://json-schema.org/draft/2020-12/schema",
    "https://json-schema.org/draft/2019-09/schema",
    "http://json-schema.org/draft-07/schema#",
    "http://json-schema.org/draft-06/schema#",
    "http://json-schema.org/draft-04/schema#",
];
const TYPES: [&str; 7] = ["object", "array", "string", "integer", "number", "boolean", "null"];
const NAMES: [&str; 4] = ["a", "b", "ab", "é"];
const NUMBERS: [&str; 14] = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "1.0",
    "0.5",
    "0.1",
    "0.3",
    "-0.0",
    "1e2",
    "9007199254740993",
    "18446744073709551615",
    "1e300",
];
const STRINGS: [&str; 6] = [r#""""#, r#""a""#, r#""\u0061""#, r#""ab""#, r#""é😀""#, r#""1\n""#];
const PATTERNS: [&str; 6] = ["^a", "b$", "^.{2}$", "\\d", "^(?=.*b)a", "^(?!ab)."];
const ENCODINGS: [&str; 5] = ["base64url", "base32", "base32hex", "base16", "7bit"];
const BOUNDS: [&str; 4] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
/// `jsonschema` overflows on a divisor that is not positive.
const DIVISORS: [&str; 7] = ["1", "2", "1.0", "0.5", "0.1", "9007199254740993", "1e300"];
const COUNTS: [&str; 8] = [
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "minContains",
    "maxContains",
];
const APPLICATORS: [&str; 11] = [
    "items",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "not",
    "if",
    "then",
    "else",
];
const LISTS: [&str; 5] = ["allOf", "anyOf", "oneOf", "prefixItems", "items"];
const REFERENCES: [(&str, &str); 8] = [
    ("$ref", "#"),
    ("$ref", "#/definitions/shared"),
    ("$ref", "https://example.com/root#/components/unchecked"),
    ("$ref", "https://example.com/other"),
    ("$ref", "http://json-schema.org/draft-07/schema#"),
    ("$ref", ""),
    ("$dynamicRef", "#node"),
    ("$recursiveRef", "#"),
];

/// How often each outcome came up, so that a test can tell that it tried them all.
#[derive(Debug, Default)]
pub struct Tally {
    pub unusable: usize,
    pub valid: usize,
    pub invalid: usize,
    pub swept: usize,
}

pub fn agrees_with_jsonschema(dice: &mut Dice<'_>, tally: &mut Tally) {
    let source = dice.any_root_schema();
    let oracle = jsonschema::options_for::<InPlace>().offline().should_validate_formats(false);
    let (schema, oracle) = match (Schema::compile(&source, Role::Result), oracle.build(&source)) {
        (Ok(schema), Ok(oracle)) if schema.corrected().is_none() => (schema, oracle),
        // For `unevaluatedProperties`, it follows `$dynamicRef` even in a dialect without one.
        (Ok(_), Err(error)) if error.to_string().starts_with("Anchor") => return,
        (Ok(schema), Err(error)) => {
            assert!(schema.corrected().is_some(), "{source} loads despite: {error}");
            return tally.unusable += 1;
        }
        (Err(_), Err(_)) => return tally.unusable += 1,
        (Err(error), Ok(_)) if is_toolgates_own_limit(&error.problem) => return,
        // Before 2019-09 an id beside `$ref` means nothing, but it takes the root's all the same.
        (Err(error), Ok(_)) if has_idle_id(&source) && error.problem.contains("/root'") => return,
        // It overlooks a malformed part that no verdict depends on.
        (Err(error), Ok(_)) if error.pointer.starts_with("/components/") => return,
        // Nor does it look for a meta-schema that only such a part refers to.
        (Err(error), Ok(_)) if error.problem.contains("'http://json-schema.org") => return,
        (refused, Ok(_)) => panic!("{source} does not load as it is: {:?}", refused.err()),
    };
    let swept = always_swept(&source, Role::Result);
    for _ in 0..8 {
        let text = dice.any_value(3);
        let document = Document::parse(&text, 16).unwrap();
        let is_valid = oracle.is_valid(document.root());
        assert_eq!(schema.validates(document.root()), is_valid, "{text} under {source}");
        let is_whole = |schema: &Schema| schema.check(document.root(), Mode::Log) == Verdict::Valid;
        if let Some(swept) = &swept {
            assert_eq!(is_whole(&schema), is_whole(swept), "sweeping {text} under {source}");
            tally.swept += 1;
        }
        *(if is_valid { &mut tally.valid } else { &mut tally.invalid }) += 1;
    }
}

fn has_idle_id(root: &Value) -> bool {
    root["$ref"].is_string() && root["$schema"].as_str().is_some_and(|it| it.contains("draft-0"))
}

fn is_toolgates_own_limit(problem: &str) -> bool {
    problem.contains("too costly") || problem.contains("without look-around")
}

impl Dice<'_> {
    /// It has a second resource, and a part that no meta-schema looks at.
    pub fn any_root_schema(&mut self) -> Value {
        let dialect = self.pick(&DIALECTS);
        let mut root = self.resource("https://example.com/root", dialect, 3);
        let others = if self.below(8) == 1 { self.pick(&DIALECTS) } else { dialect };
        root["definitions"]["other"] = self.resource("https://example.com/other", others, 2);
        root["components"] = json!({ "unchecked": self.keywords(1) });
        root
    }

    fn resource(&mut self, uri: &str, dialect: &str, depth: usize) -> Value {
        let mut resource = self.keywords(depth);
        resource["definitions"] = json!({ "shared": self.keywords(1) });
        resource["$schema"] = dialect.into();
        resource[if dialect.contains("04") { "id" } else { "$id" }] = uri.into();
        if dialect.contains("2019") {
            resource["$recursiveAnchor"] = (self.below(3) > 0).into();
        } else {
            resource[self.pick(&["$dynamicAnchor", "$dynamicAnchor", "$anchor"])] = "node".into();
        }
        resource
    }

    fn any_schema(&mut self, depth: usize) -> Value {
        match self.below(12) {
            0 => json!({}),
            1 => (self.below(2) == 0).into(),
            2 => {
                let (keyword, target) = self.pick(&REFERENCES);
                json!({ keyword: target })
            }
            _ => self.keywords(depth),
        }
    }

    fn keywords(&mut self, depth: usize) -> Value {
        let each = self.several(3, |dice| {
            let applies_others = depth > 0 && dice.below(3) > 0;
            let (keyword, value) =
                if applies_others { dice.applicator(depth - 1) } else { dice.assertion() };
            let is_garbled = dice.below(128) == 1 && keyword != "multipleOf";
            (keyword.to_owned(), if is_garbled { dice.parsed_value() } else { value })
        });
        each.into_iter().collect::<Map<_, _>>().into()
    }

    fn assertion(&mut self) -> (&'static str, Value) {
        match self.below(12) {
            0 | 1 => ("type", self.pick(&TYPES).into()),
            2 => ("type", json!([self.pick(&TYPES[..3]), self.pick(&TYPES[3..])])),
            3 => ("const", self.parsed_value()),
            4 => ("enum", self.several(4, Self::parsed_value).into()),
            5 if self.below(4) == 1 => ("multipleOf", self.pick(&DIVISORS).parse().unwrap()),
            5 => (self.pick(&BOUNDS), self.pick(&NUMBERS).parse().unwrap()),
            6 | 7 => (self.pick(&COUNTS), self.below(3).into()),
            8 if self.below(4) == 1 => ("contentEncoding", self.pick(&ENCODINGS).into()),
            8 => ("pattern", self.pick(&PATTERNS).into()),
            9 => (self.pick(&["uniqueItems", "uniqueItems", "exclusiveMinimum"]), true.into()),
            10 => ("required", json!([self.pick(&NAMES)])),
            _ => {
                let needs = json!({ self.pick(&NAMES): [self.pick(&NAMES)] });
                (self.pick(&["dependentRequired", "dependencies"]), needs)
            }
        }
    }

    fn applicator(&mut self, depth: usize) -> (&'static str, Value) {
        let map = |dice: &mut Self, keys: &[&str]| -> Value {
            let each = dice.several(2, |it| (it.pick(keys), it.any_schema(depth)));
            each.into_iter().collect()
        };
        match self.below(16) {
            0..=2 => ("properties", map(self, &NAMES)),
            3 => ("patternProperties", map(self, &PATTERNS[..4])),
            4 => (self.pick(&["dependentSchemas", "dependencies"]), map(self, &NAMES)),
            5..=8 => (self.pick(&LISTS), self.several(3, |dice| dice.any_schema(depth)).into()),
            9 => (self.pick(&["unevaluatedItems", "unevaluatedProperties"]), false.into()),
            10 => {
                let (keyword, target) = self.pick(&REFERENCES[1..4]);
                (keyword, target.into())
            }
            _ => (self.pick(&APPLICATORS), self.any_schema(depth)),
        }
    }

    fn parsed_value(&mut self) -> Value {
        self.any_value(1).parse().unwrap()
    }

    /// As text, since the spelling of numbers and strings must not matter.
    pub fn any_value(&mut self, depth: usize) -> String {
        match self.below(if depth == 0 { 5 } else { 12 }) {
            0 | 1 => self.pick(&NUMBERS).into(),
            2 | 3 => self.pick(&STRINGS).into(),
            4 => self.pick(&["null", "true", "false", "[]", "{}"]).into(),
            5..=7 => format!("[{}]", self.several(3, |dice| dice.any_value(depth - 1)).join(",")),
            _ => {
                let mut members = Vec::new();
                for name in NAMES {
                    if self.below(2) == 1 {
                        members.push(format!("\"{name}\":{}", self.any_value(depth - 1)));
                    }
                }
                format!("{{{}}}", members.join(","))
            }
        }
    }
}
