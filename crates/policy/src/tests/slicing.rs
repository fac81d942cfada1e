//! Asking only a tool's own policies, about only what they read, changes no decision.

use cedar_policy::{Authorizer, Context, Decision, Entities, PolicySet, Request};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::{Callee, Resource};

const TOOLS: [&str; 5] = ["read_file", "anything", "call_tool", "pay", "only_excepted"];
const PRINCIPALS: &[&str] = &["principal", "principal", r#"principal in Group::"staff""#];
const ACTIONS_AND_RESOURCES: &[&str] = &[
    "action, resource",
    r#"action in Action::"call_tool", resource"#,
    r#"action == Action::"read_file", resource"#,
    r#"action == Action::"toolgate/call_tool", resource"#,
    r#"action == Action::"toolgate/exception", resource"#,
    r#"action in [Action::"pay", Action::"toolgate/exception"], resource"#,
    r#"action in [Action::"pay", Action::"call_tool"], resource"#,
    r#"action, resource == Tool::"pay""#,
    r#"action, resource is Tool in Server::"http://files.example/mcp""#,
    r#"action in [Action::"pay", Action::"anything"], resource in Server::"http://bank.example/mcp""#,
];
const TESTS: &[&str] = &[
    r#"resource.tool_name == "read_file""#,
    r#"resource.tool_name == "only_excepted""#,
    r#"["pay", "call_tool"].contains(resource.tool_name)"#,
    r#"resource.tool_name like "*a*l*""#,
    r#"resource in [Tool::"anything", Tool::"pay"]"#,
    r#"resource in Server::"http://bank.example/mcp""#,
    r#"action == Action::"pay""#,
    r#"action in [Action::"read_file", Action::"toolgate/exception"]"#,
    "resource.catalog_exception",
    r#"resource.sensitivity_level == "pii""#,
    r#"context.compliance_domain == "external""#,
    r#"context.session_labels.contains("pii")"#,
    "context.session_sensitivity_rank > 0",
    "(context.arguments has limit && context.arguments.limit > 10)",
    r#"principal in Group::"staff""#,
    "(principal has level && principal.level > 1)",
];

fn policy() -> impl Strategy<Value = String> {
    let condition = select(TESTS).prop_map(String::from).prop_recursive(2, 4, 2, |inner| {
        let pair = (inner.clone(), select(&["&&", "||"][..]), inner.clone());
        prop_oneof![
            3 => pair.prop_map(|(left, operator, right)| format!("({left} {operator} {right})")),
            1 => inner.prop_map(|condition| format!("!({condition})")),
        ]
    });
    let clause = (select(&["when", "when", "unless"][..]), condition)
        .prop_map(|(kind, condition)| format!("{kind} {{ {condition} }}"));
    let effect = select(&["permit", "permit", "forbid"][..]);
    (effect, select(PRINCIPALS), select(ACTIONS_AND_RESOURCES), prop::collection::vec(clause, 0..3))
        .prop_map(|(effect, who, callee, clauses)| {
            format!("{effect} ({who}, {callee}) {};", clauses.join(" "))
        })
}

fn resource(rules: &Rules, name: &str) -> Resource {
    let own = rules.catalogs()[0].resources().find(|tool| tool.name == name);
    own.cloned().unwrap_or_else(|| rules.default_exception(name, FILES))
}

/// Cedar alone, with every policy, and everything that it could read.
fn whole_set_allows(set: &PolicySet, tool: &Resource, staff: bool, pii: bool, limit: i64) -> bool {
    let excepted = tool.name == "only_excepted";
    let action = match tool.name.as_str() {
        "only_excepted" => "toolgate/exception",
        "call_tool" => "toolgate/call_tool",
        name => name,
    };
    let uid = |kind, id: &str| json!({"type": kind, "id": id});
    let agent = uid("Agent", "a");
    let action = uid("Action", action);
    let resource = uid("Tool", &tool.name);
    let groups = Vec::from_iter(staff.then(|| uid("Group", "staff")));
    let attributes = json!({
        "tool_name": tool.name,
        "sensitivity_level": tool.sensitivity_level,
        "catalog_exception": excepted,
    });
    let entities = json!([
        {"uid": agent, "attrs": {"level": i64::from(staff) + 1}, "parents": groups},
        {"uid": action, "attrs": {}, "parents": [uid("Action", "call_tool")]},
        {"uid": resource, "attrs": attributes, "parents": [uid("Server", &tool.server)]},
    ]);
    let context = json!({
        "arguments": {"limit": limit},
        "compliance_domain": tool.compliance_domain,
        "session_labels": Vec::from_iter(pii.then_some("pii")),
        "session_sensitivity_rank": if pii { 3 } else { 0 },
    });
    let [agent, action, resource] =
        [agent, action, resource].map(|uid| cedar_policy::EntityUid::from_json(uid).unwrap());
    let context = Context::from_json_value(context, None).unwrap();
    let request = Request::new(agent, action, resource, context, None).unwrap();
    let entities = Entities::from_json_value(entities, None).unwrap();
    let response = Authorizer::new().is_authorized(&request, set, &entities);
    assert_eq!(response.diagnostics().errors().count(), 0);
    response.decision() == Decision::Allow
}

fn caller(staff: bool) -> Caller {
    Caller {
        groups: Vec::from_iter(staff.then(|| "staff".into())),
        claims: [("level".into(), json!(i64::from(staff) + 1))].into_iter().collect(),
        ..Caller::named("a")
    }
}

fn is_listed(rules: &Rules, name: &str, staff: bool) -> bool {
    let tool = &resource(rules, name);
    let excepted = name == "only_excepted";
    let callee =
        Callee { catalog: &rules.catalogs()[0], tool, catalogued: !excepted, excepted, item: None };
    rules.could_permit(callee, &caller(staff)).unwrap()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn slices_decide_as_the_whole_set_and_a_callable_tool_is_listed(
        policies in prop::collection::vec(policy(), 2..8),
        situations in prop::collection::vec((any::<bool>(), any::<bool>(), 9..13_i64), 3),
    ) {
        let text = String::from_iter(policies.into_iter().filter(|policy| load(policy).is_ok()));
        let rules = load(&text).unwrap();
        let set = text.parse().unwrap();
        for (staff, pii, limit) in situations {
            let labels = Vec::from_iter(pii.then(|| "pii".into()));
            let arguments = json!({"limit": limit}).to_string();
            for tool in TOOLS {
                let verdict = decide_for(&rules, &caller(staff), &labels, tool, &arguments);
                let expected = whole_set_allows(&set, &resource(&rules, tool), staff, pii, limit);
                prop_assert_eq!((verdict.allowed, verdict.failed), (expected, false), "{}", tool);
                prop_assert!(!expected || is_listed(&rules, tool, staff), "{}", tool);
            }
        }
    }
}

#[test]
fn only_a_definite_denial_hides_a_tool() {
    let rules = load(
        r#"permit (principal, action == Action::"read_file", resource)
           when { context.arguments.limit < 10 };
           forbid (principal, action, resource) when { context.session_labels.contains("pii") };
           permit (principal, action == Action::"pay", resource);
           forbid (principal, action, resource in Server::"http://bank.example/mcp")
           unless { principal in Group::"staff" };"#,
    );
    let rules = rules.unwrap();
    let listed = |staff| Vec::from_iter(TOOLS.into_iter().filter(|t| is_listed(&rules, t, staff)));
    assert_eq!(listed(false), ["read_file"]);
    assert_eq!(listed(true), ["read_file", "pay"]);
}
