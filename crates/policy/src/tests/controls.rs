//! Annotations, paths, hints, resources and prompts.

use serde_json::{Value, json};
use toolgate_catalog::{Catalog, Options};
use toolgate_json::{Document, MAX_DEPTH};
use toolgate_wire::{Caller, Cause};

use super::{FILES, PERMIT_ALL, entries};
use crate::{
    Bundle, Hints, PolicyOptions, PolicySettings, Problems, Rules, Ruling, Suppositions, Trial,
};

const PAY: &str = r#"forbid (principal, action == Action::"pay", resource);"#;
const ANY: &str = "forbid (principal, action, resource)";

fn load(policies: &str) -> Result<Rules, Problems> {
    let catalog = Catalog::load(&json!(entries()).to_string(), &Options::default()).unwrap();
    let text = format!("{PERMIT_ALL}\n{policies}");
    let bundle = Bundle::from_texts([("rules.cedar".into(), text)].into(), Vec::new())?;
    let settings = PolicySettings {
        path_arguments: vec!["path".into(), "tags".into()],
        resources: Some(Vec::new()),
        ..PolicySettings::default()
    };
    Rules::with_settings(vec![catalog], &bundle, &PolicyOptions::default(), &settings)
}

fn rule(rules: &Rules, tool: &str, arguments: &str) -> Ruling {
    let arguments = Document::parse(arguments, MAX_DEPTH).unwrap();
    let (caller, now) = (Caller::anonymous(), jiff::Timestamp::UNIX_EPOCH);
    let trial = Trial {
        tool,
        arguments: Some(arguments.root()),
        caller: &caller,
        labels: &[],
        now,
        exception: None,
    };
    let given = Suppositions { server: Some(FILES.into()), ..Suppositions::default() };
    rules.try_out_with(&trial, &given).unwrap()
}

#[test]
fn an_annotation_or_a_name_that_cannot_apply_fails_the_load() {
    let limit = |text: &str| format!(r#"@id("a") @allow_up_to("{text}") {PAY}"#);
    let sum = |name: &str| format!(r#"@id("a") @allow_up_to("1 per 1h") @sum_of("{name}") {ANY};"#);
    for (policy, fault) in [
        (format!("@shadow_only {PERMIT_ALL}"), "belongs on a `forbid`"),
        (format!(r#"@shadow_only("false") {PAY}"#), "takes no value"),
        (format!(r#"@allow_up_to("1 per 1h") {PAY}"#), "needs an `@id`"),
        (format!(r#"@sum_of("amount") {PAY}"#), "needs `@allow_up_to`"),
        (format!("@unless_approved_by {PAY}"), "name of a group"),
        (limit("2,000 per 24h"), "must be written like"),
        (limit("-1 per 1h"), "must be written like"),
        (limit("5 per month"), "must be written like"),
        (limit("5 per 400d"), "window"),
        (limit("0 per 1h"), "allows nothing"),
        (limit("1.5 per 1h"), "whole number"),
        (sum("amuont"), "no tool"),
        (sum("path"), "needs a number"),
        (
            format!(r#"{ANY} when {{ context has within && context.within.contains("/srv/") }};"#),
            "final slash",
        ),
        (format!(r#"{ANY} when {{ context.within.contains("/srv") }};"#), "optional attribute"),
        (format!(r#"{ANY} when {{ context.detected.contains("a") }};"#), "needs `detectors`"),
        (
            format!(r#"{ANY} when {{ context has uri && context.uri like "CRM://*" }};"#),
            "match nothing",
        ),
        (format!(r#"{ANY} when {{ resource.server_name == "Bank" }};"#), "never holds"),
        (
            r#"forbid (principal, action == Action::"toolgate/get_prompt", resource);"#.into(),
            "needs `prompts`",
        ),
        (
            r#"forbid (principal, action == Action::"toolgate/read", resource);"#.into(),
            "write `action in",
        ),
    ] {
        let message = load(&policy).err().expect(&policy).to_string();
        assert!(message.contains(fault), "{message}");
    }
    for pattern in ["file:*", "*", "https://*.example.com:*/a/*", "*.txt", "crm://a/*"] {
        assert!(
            load(&format!(r#"{ANY} when {{ context has uri && context.uri like "{pattern}" }};"#))
                .is_ok(),
            "{pattern}"
        );
    }
}

#[test]
fn a_misspelt_annotation_warns_and_its_rule_forbids_outright() {
    for name in ["alow_up_to", "allowUpTo", "shadow", "unless_approved", "approved_by"] {
        let rules = load(&format!(r#"@{name}("1 per 1h") @owner("x") {PAY}"#)).unwrap();
        assert_eq!(rules.warnings().len(), 1, "{name}");
        let ruling = rule(&rules, "pay", r#"{"amount": 1}"#);
        assert_eq!((ruling.verdict.allowed, ruling.cause), (false, None));
    }
}

#[test]
fn a_budget_with_a_misspelt_sum_does_not_load() {
    let budget = format!(r#"@id("a") @allow_up_to("9 per 1h") @sumof("amount") {PAY}"#);
    assert!(load(&budget).is_err_and(|it| it.to_string().contains("did you mean `@sum_of`")));
}

#[test]
fn an_amount_is_taken_exactly_or_not_at_all() {
    let policy = format!(r#"@id("a") @allow_up_to("10.5 per hour") @sum_of("amount") {ANY};"#);
    let rules = load(&policy).unwrap();
    let outcome = |arguments| {
        let Ruling { verdict, cause, .. } = rule(&rules, "anything", arguments);
        (verdict.allowed, cause)
    };
    assert_eq!(outcome(r#"{"amount": 1.05e1}"#), (true, None));
    assert_eq!(outcome(r#"{"amount": 10.5001}"#), (false, Some(Cause::LimitReached)));
    for odd in [
        "{}",
        r#"{"amount": -1}"#,
        r#"{"amount": "1"}"#,
        r#"{"amount": 1e30}"#,
        r#"{"amount": 1, "AMOUNT": 99}"#,
    ] {
        assert_eq!(outcome(odd), (false, None), "{odd}");
    }
}

#[test]
fn within_holds_only_directories_that_hold_every_path() {
    let rules = load(&format!(
        r#"{ANY} when {{ context has within && !context.within.contains("/srv/a") }};"#
    ))
    .unwrap();
    let is_allowed =
        |arguments: Value| rule(&rules, "anything", &arguments.to_string()).verdict.allowed;
    for path in ["/srv/a", "/srv/a/", "//srv/./a/x/../y", "/../srv/a/..b", "/srv/a/100% é"] {
        assert!(is_allowed(json!({"path": path})), "{path}");
    }
    for path in [
        "/srv",
        "/srv/ab",
        "/srv/a/..",
        "srv/a",
        "~/a",
        "",
        "/srv/a/.. ",
        "/srv/a/%2e%2e/b",
        "/srv/a/..%2fb",
        "/srv/a/..\\b",
        "/srv/a/x\0",
    ] {
        assert!(!is_allowed(json!({"path": path})), "{path}");
    }
    assert!(is_allowed(json!({"other": "/etc", "path": null, "tags": []})));
    for arguments in [
        json!({"PATH": "/etc"}),
        json!({"a": [{"path": "/etc"}]}),
        json!({"tags": ["/srv/a", "/etc"]}),
        json!({"path": 1}),
        json!({"path": {"path": "/srv/a"}}),
    ] {
        assert!(!is_allowed(arguments.clone()), "{arguments}");
    }
    let can_read = |uri: &str| {
        rule(&rules, "toolgate/read_resource", &json!({"uri": uri}).to_string()).verdict.allowed
    };
    assert_eq!(
        ["file:///srv/a/x", "crm://x", "file:///etc", "file://host/srv/a"].map(can_read),
        [true, true, false, false]
    );
}

#[test]
fn a_rule_for_tools_does_not_cover_a_read() {
    let rules = load(r#"forbid (principal, action in Action::"call_tool", resource);"#).unwrap();
    let read = rule(&rules, "toolgate/read_resource", r#"{"uri": "a://b"}"#);
    assert_eq!((read.verdict.allowed, read.label.as_str()), (true, "pii"));
}

#[test]
fn hints_have_mcps_defaults() {
    for (annotations, expected) in [
        (json!({}), (false, true, true)),
        (json!({"readOnlyHint": true, "destructiveHint": true}), (true, false, true)),
        (json!({"destructiveHint": false, "openWorldHint": false}), (false, false, false)),
    ] {
        let json = json!({"description": "", "input_schema": {"type": "object"}, "annotations": annotations});
        let definition = toolgate_catalog::Definition::parse("a", &json.to_string()).unwrap();
        let Hints { read_only, destructive, open_world } = Hints::of(Some(&definition));
        assert_eq!((read_only, destructive, open_world), expected);
    }
}
