//! Which schemas load, and how their work is bounded.

use serde_json::{Value, json};
use toolgate_catalog::{Mode, Role, Schema, Verdict};
use toolgate_json::Document;

fn check(schema: &Value, value: &Value) -> Verdict {
    let text = value.to_string();
    let document = Document::parse(&text, 128).unwrap();
    Schema::compile(schema, Role::Arguments).unwrap().check(document.root(), Mode::Redact)
}

#[track_caller]
fn assert_unloadable(schema: &Value, because: &str) {
    let error = Schema::compile(schema, Role::Arguments).unwrap_err().to_string();
    assert!(error.contains(because), "{error}");
}

#[track_caller]
fn assert_out_of_fuel(verdict: &Verdict) {
    assert!(matches!(verdict, Verdict::Refused(why) if why.to_string().contains("more work")));
}

#[test]
fn no_reference_is_fetched() {
    for target in ["https://schemas.example/a.json", "file:///a.json", "#/$defs/absent"] {
        assert_unloadable(
            &json!({ "properties": { "a": { "$ref": target } } }),
            "does not resolve",
        );
    }
}

#[test]
fn broken_schemas_are_refused() {
    assert_unloadable(&json!({ "$schema": "https://example.com/mine" }), "unsupported dialect");
    assert_unloadable(&json!({ "properties": { "a": { "type": "text" } } }), "/properties/a/type");
    assert_unloadable(&json!({ "pattern": "(" }), "pattern");
    assert_unloadable(&json!({ "patternProperties": { "(?=a)": {} } }), "look-around");
}

#[test]
fn format_is_an_annotation_in_every_dialect() {
    for dialect in
        ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"]
    {
        let schema = json!({ "$schema": dialect, "properties": { "a": { "format": "email" } } });
        assert_eq!(check(&schema, &json!({ "a": "no address" })), Verdict::Valid);
    }
}

#[test]
fn a_schema_that_can_explode_is_refused_at_load() {
    let level = |n: usize| json!({ "$ref": format!("#/$defs/{n}") });
    let mut definitions: Value =
        (0..11).map(|n| (n.to_string(), json!({ "allOf": vec![level(n + 1); 3] }))).collect();
    definitions["11"] = json!({});
    assert_unloadable(&json!({ "$defs": definitions, "$ref": "#/$defs/0" }), "too costly");
    assert_unloadable(&json!({ "anyOf": [{ "$ref": "#" }] }), "applies itself");
}

#[test]
fn a_recursive_schema_is_followed_to_any_allowed_depth() {
    let schema =
        json!({ "properties": { "next": { "anyOf": [{ "$ref": "#" }, { "type": "null" }] } } });
    let nest = |leaf| (0..60).fold(leaf, |next, _| json!({ "next": next }));
    assert_eq!(check(&schema, &nest(json!({}))), Verdict::Valid);
    assert!(
        matches!(check(&schema, &nest(json!({ "z": 1 }))), Verdict::Redacted(r) if r.count == 1)
    );
}

#[test]
fn work_that_doubles_with_depth_is_cut_short() {
    let twice = json!({ "properties": { "a": { "$ref": "#" } }, "patternProperties": { "^a": { "$ref": "#" } } });
    let branch = json!({ "properties": { "a": { "$ref": "#" } }, "required": ["never"] });
    let value = (0..60).fold(json!({}), |inner, _| json!({ "a": inner }));
    // Either verdict is right; the test is that one comes.
    assert!(!matches!(check(&twice, &value), Verdict::Redacted(_)));
    assert!(matches!(check(&json!({ "oneOf": [branch, branch] }), &value), Verdict::Refused(_)));
}

#[test]
fn a_pattern_that_backtracks_too_long_is_a_violation_even_under_not() {
    let rule = json!({ "pattern": "^(a|aa)+\\1(?=b)" });
    let value = json!({ "text": "a".repeat(80) });
    assert_out_of_fuel(&check(&json!({ "properties": { "text": rule } }), &value));
    assert_out_of_fuel(&check(&json!({ "properties": { "text": { "not": rule } } }), &value));
}

#[test]
fn patterns_match_as_they_do_in_jsonschema() {
    let patterns =
        r"^ $ ^$ a ^a|b$ ^a*$ \bé \ba\b a\B ^\w+$ ^\d\s?$ ^.{2}$ \p{L}b [^a] ^\cJ (?<n>a)b";
    let texts =
        ["", "a", "b", "ab", "ba", "a b", "é", "é a", "éa", "éb", "1", "1\u{a0}", "\n", "😀a"];
    for pattern in patterns.split(' ') {
        let schema = json!({ "properties": { "text": { "pattern": pattern } } });
        let witness = jsonschema::validator_for(&schema).unwrap();
        for value in texts.map(|text| json!({ "text": text })) {
            let valid = check(&schema, &value) == Verdict::Valid;
            assert_eq!(valid, witness.is_valid(&value), "{pattern} on {value}");
        }
    }
}

#[test]
fn patterns_that_only_the_web_allows_mean_what_they_do_there() {
    for (pattern, good, bad) in [
        (r"^[\w-\.]+@([\w-]+\.)+[\w-]{2,4}$", "a.b-c@d.ef", "a,b@d.ef"),
        (r"^{\p{L}{2}}$", "{ab}", "{a}"),
        (r"^a[^]$", "a\n", "a"),
        (r"^[\u0020-\uD7FF\uD800\uDC00-\uDBFF\uDFFF]*$", "a😀", "\t"),
    ] {
        let schema = json!({ "properties": { "text": { "pattern": pattern } } });
        let valid = |text: &str| check(&schema, &json!({ "text": text })) == Verdict::Valid;
        assert!(valid(good) && !valid(bad), "{pattern}");
    }
}

#[test]
fn a_long_counted_repetition_is_within_the_bound() {
    let schema = json!({ "properties": { "text": { "pattern": "^.{1,5000}$" } } });
    assert_eq!(check(&schema, &json!({ "text": "aé".repeat(2500) })), Verdict::Valid);
}

#[test]
fn look_around_works_within_its_bound() {
    let schema = json!({ "properties": { "path": { "pattern": "^(?!\\.\\.)[a-z./]+$" } } });
    assert_eq!(check(&schema, &json!({ "path": "docs/a.md" })), Verdict::Valid);
    assert!(matches!(check(&schema, &json!({ "path": "../a.md" })), Verdict::Refused(_)));
}

#[test]
fn unique_items_holds_on_long_arrays() {
    let schema = json!({ "properties": { "rows": { "uniqueItems": true } } });
    let mut rows: Vec<_> = (0..100_000).map(|n| json!({ "n": n })).collect();
    assert_eq!(check(&schema, &json!({ "rows": rows })), Verdict::Valid);
    rows.push(json!({ "n": 7.0 }));
    assert!(matches!(check(&schema, &json!({ "rows": rows })), Verdict::Refused(_)));
}

#[test]
fn free_form_maps_are_listed() {
    let map = json!({ "type": "object" });
    let schema = json!({ "properties": { "inputs": map, "rows": { "items": map }, "n": {} } });
    let found = Schema::compile(&schema, Role::Arguments).unwrap().free_form_maps();
    assert_eq!(found, ["/inputs", "/rows/*"]);
}
