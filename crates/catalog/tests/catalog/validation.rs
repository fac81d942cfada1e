//! What each keyword means, and what a refusal says of it.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use toolgate_catalog::{Mode, Role, Schema, Verdict};
use toolgate_json::Document;

use crate::generate::Dice;
use crate::oracle::{Tally, agrees_with_jsonschema};

fn check(schema: &Value, value: &Value) -> Verdict {
    let text = value.to_string();
    let document = Document::parse(&text, 128).unwrap();
    Schema::compile(schema, Role::Arguments).unwrap().check(document.root(), Mode::Redact)
}

#[test]
fn random_schemas_load_and_validate_as_in_jsonschema() {
    let mut runner = TestRunner::deterministic();
    let mut tally = Tally::default();
    for _ in 0..3000 {
        let bytes = prop::collection::vec(any::<u8>(), 600).new_tree(&mut runner).unwrap();
        agrees_with_jsonschema(&mut Dice(bytes.current().iter()), &mut tally);
    }
    assert!(
        tally.unusable > 300 && tally.valid.min(tally.invalid).min(tally.swept) > 2000,
        "{tally:?}"
    );
}

#[test]
fn a_refusal_says_what_the_field_lacks_and_quotes_no_value() {
    for (rule, value, problem) in [
        (json!({ "type": "number" }), json!("secret"), r#"the value is not of type "number""#),
        (json!({ "const": 1 }), json!("secret"), "the value is not 1"),
        (json!({ "enum": ["a", 1, null] }), json!(7), r#"the value is not one of "a", 1 or null"#),
        (
            json!({ "enum": Vec::from_iter(0..10) }),
            json!(77),
            "the value is not one of 0, 1, 2, 3, 4, 5, 6, 7 or 2 more",
        ),
        (json!({ "maximum": 5 }), json!(77), "the value is greater than the maximum of 5"),
        (json!({ "multipleOf": 0.5 }), json!(7.7), "the value is not a multiple of 0.5"),
        (json!({ "maxLength": 1 }), json!("secret"), "the value has more than 1 character"),
        (json!({ "minItems": 2 }), json!([7]), "the value has fewer than 2 items"),
        (json!({ "pattern": "^a" }), json!("secret"), "the value does not match ^a"),
        (json!({ "uniqueItems": true }), json!([7, 7.0]), "the value has two equal items"),
        (json!({ "contains": false }), json!([7]), "at least 1 of the items must fit `contains`"),
        (json!({ "not": {} }), json!(7), "the value fits what `not` rules out"),
        (json!({ "oneOf": [{}, {}] }), json!(7), "the value fits several branches of `oneOf`"),
        (json!(false), json!(7), "the schema allows no value here"),
        (
            json!({ "dependentRequired": { "a": ["b"] } }),
            json!({ "a": 7 }),
            r#""b" is a required property beside "a""#,
        ),
    ] {
        let verdict = check(&json!({ "properties": { "x": rule } }), &json!({ "x": value }));
        let Verdict::Refused(violation) = verdict else { panic!("{problem}: {verdict:?}") };
        assert_eq!(violation.to_string(), format!("`/x`: {problem}"));
    }
}

#[test]
fn a_tree_whose_tag_comes_last_is_within_the_bound() {
    let node =
        |tag: &str| json!({ "properties": { "left": { "$ref": "#" }, "op": { "const": tag } } });
    let schema = json!({ "oneOf": [node("and"), node("or"), node("not")] });
    let tree = (0..60).fold(json!({ "op": "not" }), |left, _| json!({ "left": left, "op": "not" }));
    assert_eq!(check(&schema, &tree), Verdict::Valid);
}

#[test]
fn only_zero_is_a_multiple_of_a_divisor_that_is_not_positive() {
    for divisor in [0, -1] {
        let x = json!({ "$ref": "#/unchecked" });
        let schema = json!({ "properties": { "x": x }, "unchecked": { "multipleOf": divisor } });
        let is_valid = |x| check(&schema, &json!({ "x": x })) == Verdict::Valid;
        assert_eq!([0, 1, -1].map(is_valid), [true, false, false], "{divisor}");
    }
}

#[test]
fn long_enums_are_within_the_bound() {
    let numbers = Vec::from_iter((0..5000).map(Value::from));
    let strings = Vec::from_iter((0..5000).map(|number| Value::from(number.to_string())));
    for values in [numbers, strings] {
        let schema = json!({ "properties": { "x": { "items": { "enum": values } } } });
        assert_eq!(check(&schema, &json!({ "x": values })), Verdict::Valid);
    }
}

#[test]
fn a_count_too_large_for_an_automaton_still_holds() {
    for pattern in [r"^\p{L}{2,5000}$", r"^(?=\p{L}{2,5000}$)é"] {
        let schema = json!({ "properties": { "x": { "pattern": pattern } } });
        let is_valid = |count| check(&schema, &json!({ "x": "é".repeat(count) })) == Verdict::Valid;
        assert_eq!([1, 2, 5000, 5001].map(is_valid), [false, true, true, false], "{pattern}");
    }
}

#[test]
fn an_argument_that_is_a_schema_is_checked_and_stays_whole() {
    let meta = json!({ "$ref": "https://json-schema.org/draft/2020-12/schema" });
    let schema = json!({ "properties": { "x": meta } });
    let with_type = |name| json!({ "x": { "own": 1, "items": { "type": name, "own": 1 } } });
    assert_eq!(check(&schema, &with_type("string")), Verdict::Valid);
    assert!(matches!(check(&schema, &with_type("text")), Verdict::Refused(_)));
}

#[test]
fn rare_keywords_keep_their_meaning() {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    let draft_2019 = "https://json-schema.org/draft/2019-09/schema";
    let dependencies = json!({
        "properties": { "a": {} },
        "dependencies": { "a": { "properties": { "admin": {} } } },
        "unevaluatedProperties": false,
    });
    let base32 =
        json!({ "$schema": draft_7, "properties": { "a": { "contentEncoding": "base32" } } });
    let recursive = json!({
        "$schema": draft_2019,
        "type": "object",
        "properties": { "a": { "$recursiveRef": "" } },
    });
    let idle = json!({ "properties": { "a": { "$ref": "", "unevaluatedProperties": false } } });
    for (schema, valid, invalid) in [
        (dependencies, json!({ "a": 1 }), json!({ "a": 1, "admin": true })),
        (base32, json!({ "a": "MZXW6YTB" }), json!({ "a": "!!" })),
        (recursive, json!({ "a": {} }), json!({ "a": 1 })),
        (idle, json!({ "a": { "a": {} } }), json!({ "a": { "b": {} } })),
    ] {
        assert_eq!(check(&schema, &valid), Verdict::Valid, "{schema}");
        assert_ne!(check(&schema, &invalid), Verdict::Valid, "{schema}");
    }
}

#[test]
fn a_long_list_under_a_union_of_constants_is_within_the_bound() {
    let constants = Vec::from_iter((100..200).map(|n| json!({ "const": format!("value-{n}") })));
    let schema = json!({ "properties": { "x": { "items": { "oneOf": constants } } } });
    assert_eq!(check(&schema, &json!({ "x": vec!["value-199"; 12_000] })), Verdict::Valid);
}

#[test]
fn a_count_beyond_64_bits_is_an_integer_in_draft_4() {
    let x = json!({ "maxLength": 1e20 });
    let schema =
        json!({ "$schema": "http://json-schema.org/draft-04/schema#", "properties": { "x": x } });
    assert_eq!(check(&schema, &json!({ "x": "a" })), Verdict::Valid);
}

#[test]
fn a_refusal_keeps_to_the_branch_that_the_tag_names() {
    let model = |kind: &str, field: &str| json!({ "properties": { "kind": { "const": kind }, field: {} }, "required": ["kind", field] });
    let branches = [json!({ "$ref": "#/$defs/card" }), model("bank", "iban")];
    let pay = json!({ "anyOf": [{ "oneOf": branches }, { "type": "null" }] });
    let schema =
        json!({ "properties": { "pay": pay }, "$defs": { "card": model("card", "last4") } });
    let unknown_tag =
        r#"`/pay/kind`: it fits no alternative: the value is not "card"; the value is not "bank""#;
    for (value, start) in [
        (json!({ "kind": "bank", "last4": "1" }), r#"`/pay`: it fits no alternative: "iban" is"#),
        (json!({ "kind": "cash", "last4": "1" }), unknown_tag),
        (json!({ "kind": "cash" }), unknown_tag),
    ] {
        let verdict = check(&schema, &json!({ "pay": value }));
        let Verdict::Refused(violation) = verdict else { panic!("{value}: {verdict:?}") };
        assert!(violation.to_string().starts_with(start), "{value}: {violation}");
    }
}

#[test]
fn a_misspelt_type_is_told_the_right_ones() {
    let schema = json!({ "properties": { "x": { "type": "interger" } } });
    let error = Schema::compile(&schema, Role::Arguments).unwrap_err();
    assert_eq!(error.pointer, "/properties/x/type");
    assert!(error.problem.contains(r#"one of "array", "boolean", "integer""#), "{error}");
}
