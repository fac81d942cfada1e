//! What repair makes of a call's arguments. The filter's own tests hold it to the other checks.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use toolgate_catalog::{Repairs, Role, Schema};

use crate::generate::Dice;
use crate::repair_laws::{IGNORED, Tally, is_valid, obeys_the_laws_of_repair, repair};

fn compile(schema: &Value) -> Schema {
    Schema::compile(schema, Role::Arguments).unwrap()
}

#[track_caller]
fn assert_mends(schema: &Value, sent: &Value, expected: &Value) {
    let schema = compile(schema);
    let mended = repair(&schema, &sent.to_string()).unwrap_or_else(|| panic!("{sent} is left"));
    assert_eq!(mended.text, expected.to_string());
    assert!(is_valid(&schema, &mended.text), "{expected}");
}

#[track_caller]
fn assert_leaves(schema: &Value, sent: &Value) {
    assert_eq!(repair(&compile(schema), &sent.to_string()), None, "{sent}");
}

fn of_type(name: &str) -> Value {
    json!({ "type": name })
}

fn with_member(member: &Value) -> Value {
    json!({ "properties": { "a": member } })
}

#[test]
fn a_string_becomes_the_value_that_the_schema_wants() {
    let integer = of_type("integer");
    let model = json!({ "type": "object", "properties": { "n": integer } });
    let cases = json!([
        [integer, "3", 3],
        [of_type("number"), "-0.5", -0.5],
        [of_type("boolean"), "true", true],
        [of_type("array"), "[1,2]", [1, 2]],
        [{ "type": ["integer", "boolean"] }, "false", false],
        [{ "enum": [1, 2, "all"] }, "2", 2],
        [{ "anyOf": [integer, { "const": "auto" }] }, "3", 3],
        [{ "anyOf": [model, of_type("null")] }, r#"{"n":"1"}"#, { "n": 1 }],
        [{ "allOf": [{ "type": ["string", "integer"] }, integer] }, "3", 3],
        [{ "items": integer }, ["1", 2], [1, 2]],
        [{ "prefixItems": [of_type("string"), integer] }, ["1", "2"], ["1", 2]],
        [{ "additionalProperties": integer }, { "k": "1" }, { "k": 1 }],
        [{ "patternProperties": { "^k": integer } }, { "k": "1" }, { "k": 1 }],
        [{ "$ref": "#" , "type": "object" }, r#"{"a":"{}"}"#, { "a": {} }],
    ]);
    for case in cases.as_array().unwrap() {
        assert_mends(&with_member(&case[0]), &json!({ "a": case[1] }), &json!({ "a": case[2] }));
    }
}

#[test]
fn a_string_that_is_not_exactly_one_wanted_value_stays() {
    let schema = with_member(&json!({ "type": ["integer", "boolean", "array", "null"] }));
    let texts = ["", " 3", "3 ", "03", "+3", "0x3", "3,4", "３", "NaN", "True", "null", "\"3\""];
    let broken = ["[1", "[1,]", "['a']", "{}", r#"3,"admin":true"#, r#"[{"k":1,"k":2}]"#];
    for text in texts.into_iter().chain(broken) {
        assert_leaves(&schema, &json!({ "a": text }));
    }
}

#[test]
fn a_string_stays_where_a_string_could_be_meant() {
    for member in [
        json!({}),
        json!({ "type": ["integer", "string"] }),
        json!({ "anyOf": [of_type("integer"), { "type": "string", "minLength": 5 }] }),
        json!({ "enum": [3, "4"] }),
    ] {
        assert_leaves(&with_member(&member), &json!({ "a": "3" }));
    }
    let pair = |a, b| json!({ "properties": { "a": of_type(a), "b": of_type(b) } });
    let either = json!({ "anyOf": [pair("integer", "string"), pair("string", "integer")] });
    assert_leaves(&either, &json!({ "a": "1", "b": "2" }));
}

#[test]
fn a_tag_chooses_the_reading() {
    let kind = |tag, id| json!({ "properties": { "kind": { "const": tag }, "id": of_type(id) } });
    let schema = json!({ "oneOf": [kind("row", "integer"), kind("file", "string")] });
    assert_mends(&schema, &json!({ "kind": "row", "id": "1" }), &json!({ "kind": "row", "id": 1 }));
    assert_leaves(&schema, &json!({ "kind": "file", "id": "1" }));
}

#[test]
fn null_goes_only_from_an_optional_member_that_does_not_admit_it() {
    let with_null = json!({ "a": null });
    let mut schema = with_member(&of_type("string"));
    assert_mends(&schema, &with_null, &json!({}));
    let rows = with_member(&json!({ "items": schema }));
    assert_mends(&rows, &json!({ "a": [with_null] }), &json!({ "a": [{}] }));
    assert_leaves(&schema, &json!({ "undeclared": null }));
    schema["required"] = json!(["a"]);
    assert_leaves(&schema, &with_null);

    for member in [
        json!({}),
        json!({ "type": ["string", "null"] }),
        json!({ "type": "string", "nullable": true }),
        json!({ "anyOf": [of_type("string"), of_type("null")] }),
    ] {
        assert_leaves(&with_member(&member), &with_null);
    }
    assert_leaves(&with_member(&json!({ "items": of_type("string") })), &json!({ "a": [null] }));
}

#[test]
fn an_ignored_member_goes_only_if_it_is_undeclared_and_at_the_top() {
    let sent = json!({ IGNORED: "call_1" });
    let closed = with_member(&with_member(&json!({})));
    assert_mends(&closed, &sent, &json!({}));
    assert_leaves(&closed, &json!({ "a": sent }));
    assert_leaves(&closed, &json!({ "other": 1 }));
    assert_leaves(&json!({ "properties": { IGNORED: of_type("integer") } }), &sent);
    assert_leaves(&json!({ "properties": { "tool_call_id": {} } }), &sent);
    assert_leaves(&json!({ "properties": {}, "additionalProperties": true }), &sent);
}

#[test]
fn each_repair_has_its_own_switch() {
    let schema =
        compile(&json!({ "properties": { "a": of_type("integer"), "b": of_type("integer") } }));
    let fields = |repairs| schema.repair(r#"{"a":"1","b":null,"c":0}"#, repairs).map(|m| m.fields);
    let ignore = ["c".to_owned()];
    let [mut strings, mut nulls, mut ignoring] = [Repairs::default(); 3];
    strings.strings = true;
    nulls.nulls = true;
    ignoring.ignore = &ignore;
    assert_eq!(fields(Repairs::default()), None);
    assert_eq!(
        [strings, nulls, ignoring].map(|one| fields(one).unwrap()),
        [["/a"], ["/b"], ["/c"]]
    );
}

#[test]
fn every_value_keeps_its_spelling() {
    let schema = compile(&json!({ "additionalProperties": of_type("number") }));
    let sent = r#"{ "\u0061": "1.10", "b":1E2, "c": null, "d":"\u0031000000000000000000001" }"#;
    let expected = r#"{ "\u0061": 1.10, "b":1E2, "d":1000000000000000000001 }"#;
    assert_eq!(repair(&schema, sent).unwrap().text, expected);
}

#[test]
fn all_mended_fields_are_counted_and_a_few_are_named() {
    let schema = compile(&with_member(&json!({ "items": of_type("integer") })));
    let mended = repair(&schema, &json!({ "a": vec!["1"; 100_000] }).to_string()).unwrap();
    assert_eq!((mended.count, mended.fields.len()), (100_000, 8));
    assert_eq!(mended.fields[7], "/a/7");
}

#[test]
fn strings_within_strings_are_followed_three_deep() {
    let schema = json!({ "type": "object", "properties": { "a": { "$ref": "#" } } });
    let nested = |depth| (0..depth).fold(json!({}), |inner, _| json!({ "a": inner.to_string() }));
    assert_mends(&schema, &nested(3), &json!({ "a": { "a": { "a": {} } } }));
    assert_leaves(&schema, &nested(4));
}

#[test]
fn readings_that_multiply_are_given_up() {
    let branch = json!({ "properties": { "a": { "$ref": "#" }, "n": of_type("integer") } });
    let schema = json!({ "anyOf": [branch, branch] });
    let nested = |depth, n: Value| (0..depth).fold(json!({ "n": n }), |a, _| json!({ "a": a }));
    assert_mends(&schema, &nested(2, "1".into()), &nested(2, 1.into()));
    assert_leaves(&schema, &nested(60, "1".into()));
}

#[test]
fn strings_within_strings_earn_no_more_work() {
    let own = json!({ "$ref": "#" });
    let members = json!({ "a": own, "rows": { "items": own }, "n": of_type("integer") });
    let branch = json!({ "type": "object", "properties": members });
    let schema = compile(&json!({ "anyOf": [branch, branch] }));
    let costly = (0..7).fold(json!({}), |a, _| json!({ "a": a }));
    let is_mended = |rows: usize, depth| {
        let mut sent = (0..depth).fold(json!({}), |a, _| json!({ "a": a.to_string() }));
        sent["rows"] = vec![costly.clone(); rows].into();
        repair(&schema, &sent.to_string()).is_some()
    };
    // Over half of what the work limit allows, when two passes do.
    let sizes = (0..12).map(|power| 1 << power);
    let rows = sizes.take_while(|rows| is_mended(*rows, 1)).last().unwrap();
    assert!(is_mended(rows / 4, 3));
    assert!(!is_mended(rows, 3));
}

#[test]
fn random_schemas_and_values_obey_the_laws_of_repair() {
    let mut runner = TestRunner::deterministic();
    let mut tally = Tally::default();
    for _ in 0..2000 {
        let bytes = prop::collection::vec(any::<u8>(), 1500).new_tree(&mut runner).unwrap();
        obeys_the_laws_of_repair(&mut Dice(bytes.current().iter()), &mut tally);
    }
    assert!(tally.valid > 1000 && tally.changed > 200 && tally.saved > 30, "{tally:?}");
}
