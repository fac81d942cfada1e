//! No mistyped rule loads.

use super::*;

fn fault(policy: &str) -> String {
    load(policy).err().unwrap_or_else(|| panic!("this loads: {policy}")).to_string()
}

fn on_read_file(condition: &str) -> String {
    format!(
        r#"forbid (principal, action == Action::"read_file", resource) when {{ {condition} }};"#
    )
}

#[test]
fn a_mistyped_head_is_refused() {
    for (head, named) in [
        (r#"principal, action == Action::"raed_file", resource"#, "raed_file"),
        (r#"principal, action in [Action::"pay", Action::"py"], resource"#, r#""py""#),
        (r#"principal, action == Action::"call_tool", resource"#, "action in"),
        (r#"principal, action == Action::"ReadFile", resource"#, r#"write `Action::"read_file"`"#),
        (r#"principal, action, resource == Tool::"raed_file""#, "raed_file"),
        (r#"principal, action, resource == Resource::"pay""#, r#"write `Tool::"pay"`"#),
        (r#"principal, action, resource in Server::"http://bank.example""#, BANK),
        (r#"principal, action, resource == Server::"http://bank.example/mcp""#, "never apply"),
        (r#"principal == Group::"finance", action, resource"#, "never apply"),
        (r#"principal == User::"sam", action, resource"#, "User"),
        (r#"principal is Tool, action, resource"#, "never apply"),
        (r#"principal, action == Action::"pay", resource == Tool::"read_file""#, "never apply"),
        (
            r#"principal, action == Action::"pay", resource in Server::"http://files.example/mcp""#,
            "never apply",
        ),
        ("principal == ?principal, action, resource", "template"),
        ("principal, action", "rules.cedar:1"),
    ] {
        let fault = fault(&format!("forbid ({head});"));
        assert!(fault.contains(named), "{head}: {fault}");
    }
}

#[test]
fn a_mistyped_condition_is_refused() {
    for (condition, named) in [
        ("context.arguments.limt > 1", "known: either, extras, limit"),
        ("context.arguments has limt", "limt"),
        ("context.arguments has limt || context.requires_baa", "limt"),
        ("context.arguments has range.form", "known: from"),
        ("context.arguments has amount", "amount"),
        ("context.arguments has limit.value", "limit.value"),
        ("context has session_label", "session_labels"),
        ("resource has sensitivity", "sensitivity_level"),
        ("principal has levle", "not declared"),
        ("{a: context}.a has typo", "`has` must follow"),
        ("context.arguments.path == \"a\"", "optional attribute"),
        ("context.arguments.limit == \"10\"", "String"),
        ("context.arguments.limit like \"1*\"", "String"),
        ("context.arguments has either", "a union"),
        ("context.arguments has extras.key", "a free-form map"),
        ("context.arguments has mode && context.arguments.mode == \"txt\"", "binary, text"),
        ("context.session_labels.contains(\"PII\")", "never holds \"PII\""),
        ("context.session_labels.containsAny([\"pii\", \"phi\"])", "never holds \"phi\""),
        ("[\"pi\"].contains(context.session_sensitivity)", "never holds \"pi\""),
        ("\"secret\" != resource.sensitivity_level", "never holds \"secret\""),
        ("resource.compliance_domain == \"finance\"", "financial"),
        ("resource.approved_by == \"security\"", "security-team"),
        ("resource.tool_name like \"write_*\"", "never matches"),
        ("resource.tool_name == \"pay\"", "never apply"),
        ("action == Action::\"py\"", "\"py\""),
        ("context.session_sensitivity_rank > 4", "from 0 to 4"),
        ("5 <= context.session_sensitivity_rank", "from 0 to 4"),
        ("context.session_sensitivity_rank == 7", "from 0 to 4"),
        ("context.now < datetime(\"tomorrow\")", "datetime"),
        ("resource.approved_by == “security-team”", "U+201C"),
        ("false", "never apply"),
        ("context.baa_covered", "write `!context.requires_baa`"),
        ("context.session_max_sensitivity == \"pii\"", "session_labels"),
    ] {
        let fault = fault(&on_read_file(condition));
        assert!(fault.contains(named), "{condition}: {fault}");
    }
}

#[test]
fn sound_conditions_load() {
    for condition in [
        "context.arguments.limit > 1",
        "context.arguments has range.from && context.arguments.range.from < 0",
        "context.arguments has mode && context.arguments.mode like \"bin*\"",
        "context.session_sensitivity_rank >= 4 || context.session_sensitivity_rank < 1",
        "context.now.toTime() > duration(\"18h\")",
        "principal has aud && principal.aud.contains(\"agents\")",
        "principal in Group::\"any name\" || principal == Agent::\"any id\"",
    ] {
        let loaded = load(&on_read_file(condition)).map(drop).map_err(|e| e.to_string());
        assert_eq!(loaded, Ok(()), "{condition}");
    }
}

#[test]
fn two_policies_cannot_share_an_id() {
    let policy = format!("@id(\"a\") {PERMIT_ALL}");
    assert!(fault(&format!("{policy}\n{policy}")).contains("rules.cedar:1 has the same @id"));
}

#[test]
fn a_deeply_nested_policy_is_refused_without_a_crash() {
    let condition = format!("{}true{}", "[".repeat(20_000), "].isEmpty()".repeat(20_000));
    assert!(fault(&on_read_file(&condition)).contains("depth"));
}

#[test]
fn a_test_that_a_higher_label_would_hide_is_warned_of() {
    let warnings = |label: &str| {
        let policy = on_read_file(&format!("context.session_sensitivity == \"{label}\""));
        Vec::from_iter(load(&policy).unwrap().warnings().iter().map(ToString::to_string))
    };
    assert!(warnings("pii")[0].contains("once a session has \"mnpi\""));
    assert_eq!(warnings("mnpi"), [""; 0]);
}

#[test]
fn during_a_rollout_a_name_need_be_in_only_one_catalog() {
    let schema = json!({"type": "object", "properties": {"force": {"type": "boolean"}}});
    let next = [entries(), vec![entry("purge", FILES, "public", schema)]].concat();
    let policy = r#"forbid (principal, action == Action::"purge", resource)
        when { context.arguments has force };"#;
    assert!(load(policy).is_err());
    assert!(load_with(&[entries(), next], policy).is_ok());
}

#[test]
fn only_a_policy_for_exceptions_alone_may_name_an_unknown_value() {
    let policy = |actions: &str, condition: &str| {
        format!("forbid (principal, action in [{actions}], resource) when {{ {condition} }};")
    };
    let exception = r#"Action::"toolgate/exception""#;
    for condition in [r#"resource.compliance_domain == "lab""#, r#"resource.approved_by == "sam""#]
    {
        let mixed = policy(&format!(r#"Action::"pay", {exception}"#), condition);
        assert!(fault(&mixed).contains("never holds"), "{condition}");
        assert!(load(&policy(exception, condition)).is_ok(), "{condition}");
    }
    let rules = load(&policy(exception, r#"context.compliance_domain == "lab""#)).unwrap();
    assert_eq!(Vec::from_iter(rules.domains()), ["external", "financial", "lab"]);
}

#[test]
fn a_label_that_no_tool_has_is_warned_of() {
    let without_mnpi = [entries().into_iter().filter(|it| it["tool_name"] != "pay").collect()];
    for (condition, warned) in [
        (r#"context.session_labels.contains("mnpi")"#, true),
        (r#"context.session_sensitivity == "mnpi""#, true),
        (r#"resource.sensitivity_level == "internal""#, true),
        ("context.session_sensitivity_rank > 3", true),
        ("context.session_sensitivity_rank >= 3", false),
        (r#"context.session_labels.contains("pii")"#, false),
    ] {
        let rules = load_with(&without_mnpi, &on_read_file(condition)).unwrap();
        let says_so = |it: &crate::Problem| it.message.starts_with("no tool in the catalog has");
        assert_eq!(rules.warnings().iter().any(says_so), warned, "{condition}");
    }
}

#[test]
fn a_decimal_compared_as_a_long_gets_advice() {
    for test in ["> 1000", "== 1000"] {
        let fault = fault(&format!(
            r#"forbid (principal, action == Action::"pay", resource)
            when {{ context.arguments.amount {test} }};"#
        ));
        assert!(
            fault.contains("greaterThan(decimal(") && fault.contains("numbers: long"),
            "{fault}"
        );
    }
}

#[test]
fn one_mistake_in_a_rule_for_all_tools_is_one_fault() {
    let tool = |number: usize| {
        let kind = if number == 0 { "string" } else { "object" };
        let limit = json!({"type": kind, "properties": {format!("p{number}"): {"type": "string"}}});
        let properties = json!({"limit": limit, "path": {"type": "string"}});
        entry(
            &format!("t{number}"),
            FILES,
            "public",
            json!({"type": "object", "properties": properties}),
        )
    };
    let catalog = [(0..30).map(tool).collect()];
    for condition in [
        r#"context.arguments has limit && context.arguments.limit == 1"#,
        r#"context.arguments has limit && context.arguments.limit == context.arguments.limit && context.arguments.path == "a""#,
    ] {
        let policy = format!("forbid (principal, action, resource) when {{ {condition} }};");
        let faults = load_with(&catalog, &policy).err().unwrap();
        assert_eq!(faults.0.len(), 1, "{faults}");
    }
}

#[test]
fn a_rule_on_another_callers_groups_draws_a_warning() {
    let rules = load(&on_read_file(r#"Agent::"bob" in Group::"staff""#)).unwrap();
    assert!(rules.warnings()[0].message.contains("only the caller's own groups are known"));
}
