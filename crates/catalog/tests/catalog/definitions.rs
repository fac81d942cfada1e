use toolgate_catalog::{Definition, Mirror};
use toolgate_json::Document;

const APPROVED: &str = r#"{
    "description": "Find é",
    "input_schema": {
        "properties": { "n": { "maximum": 100, "x-mcp-header": "Count" } },
        "required": ["n", "m"]
    },
    "output_schema": null,
    "annotations": { "readOnlyHint": true }
}"#;

fn approved() -> Definition {
    Definition::parse("find", APPROVED).unwrap()
}

fn drift_after(old: &str, new: &str) -> Vec<&'static str> {
    let listed = approved().listing().replace(old, new);
    assert_ne!(listed, approved().listing());
    approved().drift_from(Document::parse(&listed, 8).unwrap().root())
}

#[test]
fn a_listing_holds_the_pinned_members_under_their_mcp_names() {
    let expected = r#"{"name":"find","description":"Find é","inputSchema":{"properties":{"n":{"maximum":100,"x-mcp-header":"Count"}},"required":["n","m"]},"annotations":{"readOnlyHint":true}}"#;
    assert_eq!(approved().listing(), expected);
    assert_eq!(approved().mirrors, [Mirror { header: "Count".into(), path: vec!["n".into()] }]);
}

#[test]
fn another_spelling_or_an_unpinned_member_is_no_drift() {
    let harmless = [
        ("é", "\\u00e9"),
        ("100", "1.0e2"),
        (r#"["n","m"]"#, r#"[ "m", "n" ]"#),
        (r#""name""#, r#""title":"Anything","name""#),
    ];
    for (old, new) in harmless {
        assert_eq!(drift_after(old, new), [""; 0], "{new}");
    }
}

#[test]
fn drift_names_the_member() {
    assert_eq!(drift_after("é", "e"), ["description"]);
    assert_eq!(drift_after("100", "101"), ["inputSchema"]);
    assert_eq!(drift_after(r#""maximum""#, r#""title":"","maximum""#), ["inputSchema"]);
    assert_eq!(drift_after(r#""annotations""#, r#""other""#), ["annotations"]);
}
