//! Policy sees arguments exactly, or the call is denied.

use proptest::prelude::*;

use super::*;
use crate::values::{MAX_VALUES, scaled};

#[derive(Debug, PartialEq)]
enum Evaluation {
    Allowed,
    Forbidden,
    Unreadable,
}
use Evaluation::*;

fn forbidding(head: &str, condition: &str) -> Rules {
    load(&format!("{PERMIT_ALL} forbid (principal, {head}, resource) when {{ {condition} }};"))
        .unwrap()
}

fn outcome(verdict: &Verdict) -> Evaluation {
    match (verdict.allowed, verdict.failed) {
        (true, _) => Allowed,
        (false, false) => Forbidden,
        (false, true) => Unreadable,
    }
}

#[track_caller]
fn assert_outcomes(tool: &str, condition: &str, cases: &[(&str, Evaluation)]) {
    let rules = forbidding(&format!("action == Action::\"{tool}\""), condition);
    for (arguments, expected) in cases {
        assert_eq!(outcome(&decide(&rules, tool, arguments)), *expected, "{arguments}");
    }
}

#[test]
fn an_integer_is_read_however_it_is_spelled_and_never_rounded() {
    let cases = [
        ("{}", Forbidden),
        (r#"{"limit": 9}"#, Allowed),
        (r#"{"limit": 1e1}"#, Forbidden),
        (r#"{"limit": 10.0}"#, Forbidden),
        (r#"{"limit": -9223372036854775808}"#, Allowed),
        (r#"{"limit": 9223372036854775808}"#, Unreadable),
        (r#"{"limit": 9.00000000000000000001}"#, Unreadable),
        (r#"{"limit": 1e99999999999999999999}"#, Unreadable),
        (r#"{"limit": "9"}"#, Unreadable),
        (r#"{"limit": null}"#, Unreadable),
        (r#"{"limit": 9, "path": 1e400}"#, Allowed),
    ];
    assert_outcomes("read_file", "context.arguments.limit >= 10", &cases);
}

#[test]
fn a_number_is_a_decimal_of_four_places() {
    let cases = [
        (r#"{"amount": 100}"#, Allowed),
        (r#"{"amount": -0.5}"#, Allowed),
        (r#"{"amount": 100.0001}"#, Forbidden),
        (r#"{"amount": 100.00001}"#, Unreadable),
        (r#"{"amount": 1e15}"#, Unreadable),
        ("{}", Unreadable),
    ];
    assert_outcomes("pay", r#"context.arguments.amount.greaterThan(decimal("100.0"))"#, &cases);
}

#[test]
fn strings_are_unescaped_and_stay_data() {
    let cases = [
        (r#"{"path": "\u002fetc/passwd"}"#, Forbidden),
        (r#"{"p\u0061th": "/etc/passwd"}"#, Forbidden),
        (r#"{"path": "/home"}"#, Allowed),
        (r#"{"path": {"__extn": {"fn": "ip", "arg": "::1"}}}"#, Unreadable),
        (r#"{"path": {"__entity": {"type": "Group", "id": "x"}}}"#, Unreadable),
        (r#"{"path": "\ud800/etc/passwd"}"#, Unreadable),
    ];
    let condition = r#"context.arguments has path && context.arguments.path like "/etc/*""#;
    assert_outcomes("read_file", condition, &cases);
}

#[test]
fn null_is_absent_and_arrays_are_sets_of_a_bounded_size() {
    let cases = [(r#"{"note": null}"#, Allowed), (r#"{"note": ""}"#, Forbidden)];
    assert_outcomes("read_file", "context.arguments has note", &cases);
    let tags = |count| json!({"tags": vec!["a"; count]}).to_string();
    let cases = [
        (r#"{"tags": ["a", "b", "a"]}"#, Forbidden),
        (r#"{"tags": ["a", 1]}"#, Unreadable),
        (&tags(MAX_VALUES - 2), Allowed),
        (&tags(MAX_VALUES), Unreadable),
    ];
    let condition = r#"context.arguments has tags && context.arguments.tags.contains("b")"#;
    assert_outcomes("read_file", condition, &cases);
}

fn forbidding_under(schema: Value, condition: &str) -> Result<Rules, Problems> {
    let forbid =
        format!(r#"forbid (principal, action == Action::"t", resource) when {{ {condition} }};"#);
    load_with(&[vec![entry("t", FILES, "public", schema)]], &format!("{PERMIT_ALL} {forbid}"))
}

#[test]
fn null_is_absent_for_an_optional_argument_that_admits_it() {
    for n in [json!({"type": "integer", "nullable": true}), json!({"type": ["integer", "null"]})] {
        let schema = json!({"properties": {"n": n}});
        assert!(forbidding_under(schema.clone(), "context.arguments.n > 5").is_err());
        let rules = forbidding_under(schema, "!(context.arguments has n)").unwrap();
        assert_eq!(outcome(&decide(&rules, "t", r#"{"n": null}"#)), Forbidden, "{n}");
        assert_eq!(outcome(&decide(&rules, "t", r#"{"n": 2}"#)), Allowed, "{n}");
    }
}

#[test]
fn null_is_unreadable_for_a_nullable_argument_that_is_required_or_has_a_default() {
    let marked = json!({"type": "integer", "nullable": true});
    let schemas = [
        json!({"properties": {"n": marked}, "required": ["n"]}),
        json!({"properties": {"n": {"type": "integer", "nullable": true, "default": 6}}}),
        json!({"properties": {"n": {"$ref": "#/$defs/n"}}, "required": ["n"], "$defs": {"n": marked}}),
    ];
    for schema in schemas {
        let conditions = [
            ("context.arguments.n > 5", Allowed),
            ("context.arguments has n && context.arguments.n > 5", Allowed),
            ("context.arguments has n", Forbidden),
        ];
        for (condition, of_five) in conditions {
            let rules = forbidding_under(schema.clone(), condition).unwrap();
            for (n, expected) in [("5", of_five), ("6", Forbidden), ("null", Unreadable)] {
                let found = outcome(&decide(&rules, "t", &format!(r#"{{"n": {n}}}"#)));
                assert_eq!(found, expected, "{n} under {schema} and {condition}");
            }
            let cedar = crate::cedar_schema(rules.first_catalog().unwrap(), rules.options());
            assert!(cedar.contains(r#""n": Long"#), "{cedar}");
        }
        let unread = forbidding_under(schema, r#"principal in Group::"guests""#).unwrap();
        assert_eq!(outcome(&decide(&unread, "t", r#"{"n": null}"#)), Allowed);
    }
}

#[test]
fn a_schema_with_a_harmless_fault_has_the_types_that_it_meant() {
    let schema = json!({"properties": {"n": {"type": "float", "required": true}}});
    let rules =
        forbidding_under(schema, r#"context.arguments.n.greaterThan(decimal("1.5"))"#).unwrap();
    assert_eq!(outcome(&decide(&rules, "t", r#"{"n": 1.5}"#)), Allowed);
    assert_eq!(outcome(&decide(&rules, "t", r#"{"n": 1.6}"#)), Forbidden);
}

#[test]
fn a_rule_on_every_tool_holds_where_no_schema_declares_the_argument() {
    let condition = r#"context.arguments has path && context.arguments.path like "/etc/*""#;
    let rules = forbidding("action", condition);
    for tool in ["anything", "only_excepted"] {
        for (arguments, expected) in [
            (r#"{"path": "/etc/passwd"}"#, Forbidden),
            (r#"{"path": "/home", "other": 1}"#, Allowed),
            (r#"{"path": ["/etc/passwd"]}"#, Unreadable),
            (r#"{"PATH": "/etc/passwd"}"#, Unreadable),
        ] {
            assert_eq!(outcome(&decide(&rules, tool, arguments)), expected, "{tool} {arguments}");
        }
    }
}

#[test]
fn a_forbid_that_fails_denies_without_quoting_the_value() {
    let rules = forbidding("action == Action::\"read_file\"", "context.arguments.limit * 2 < 0");
    let verdict = decide(&rules, "read_file", r#"{"limit": 9223372036854775807}"#);
    assert_eq!(outcome(&verdict), Unreadable);
    assert_eq!(verdict.policies, ["rules.cedar#2"]);
    assert_eq!(verdict.reason.unwrap(), "policy could not be evaluated on this call");
}

#[test]
fn the_session_is_its_labels_and_the_highest_of_them() {
    let condition = r#"context.session_sensitivity == "mnpi" &&
        context.session_sensitivity_rank == 4 && context.session_labels.contains("pii")"#;
    let rules = forbidding("action", condition);
    for (labels, expected) in [
        (["pii", "mnpi", "hipaa_phi"], Forbidden),
        (["pii", "hipaa_phi", "mnpi"], Allowed),
        (["public", "internal", "mnpi"], Allowed),
    ] {
        let labels = labels.map(String::from);
        let verdict = decide_for(&rules, &Caller::anonymous(), &labels, "anything", "{}");
        assert_eq!(outcome(&verdict), expected, "{labels:?}");
    }
}

#[test]
fn a_lone_string_is_a_set_of_one() {
    let rules = forbidding("action", r#"principal has aud && principal.aud.contains("guests")"#);
    for (aud, expected) in
        [(json!("guests"), Forbidden), (json!(["staff"]), Allowed), (json!(1), Unreadable)]
    {
        let caller =
            Caller { claims: [("aud".into(), aud)].into_iter().collect(), ..Caller::anonymous() };
        assert_eq!(outcome(&decide_for(&rules, &caller, &[], "anything", "{}")), expected);
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn every_spelling_of_a_number_scales_alike(
        value: i64,
        point in 0..25_usize,
        zeros in 0..30_usize,
    ) {
        let digits = format!("{:026}", value.unsigned_abs());
        let (whole, fraction) = digits.split_at(digits.len() - point);
        let sign = if value < 0 { "-" } else { "" };
        let whole = whole.parse::<u64>().unwrap();
        let mantissa = format!("{sign}{whole}.{fraction}0{}", "0".repeat(zeros));
        prop_assert_eq!(scaled(&format!("{mantissa}e{point}"), 0), Some(value));
        prop_assert_eq!(scaled(&format!("{mantissa}E{:+}", point as i64 - 4), 4), Some(value));
        prop_assert_eq!(scaled(&format!("{mantissa}1e{point}"), 0), None);
    }
}

#[test]
fn a_rule_knows_where_another_tool_is() {
    for (condition, holds) in [
        (format!(r#"Tool::"pay" in Server::"{BANK}""#), true),
        (format!(r#"Tool::"pay" is Tool in Server::"{BANK}""#), true),
        (format!(r#"Tool::"pay" in Server::"{FILES}""#), false),
        (r#"Action::"pay" in Action::"call_tool""#.to_owned(), true),
    ] {
        let forbid = format!("forbid (principal, action, resource) when {{ {condition} }};");
        let rules = load(&format!("{PERMIT_ALL} {forbid}")).unwrap();
        for tool in ["read_file", "pay"] {
            let verdict = decide(&rules, tool, r#"{"amount": 1}"#);
            assert_eq!((verdict.allowed, verdict.failed), (!holds, false), "{tool}: {condition}");
        }
    }
}

#[test]
fn callers_look_alike_unless_a_policy_can_tell_them_apart() {
    let rules = load(
        r#"permit (principal in Group::"staff", action, resource);
        forbid (principal == Agent::"eve", action, resource);
        forbid (principal, action, resource) when { principal has level && principal.level < 2 };"#,
    )
    .unwrap();
    let seen = |id: &str, groups: &[&str], claims: Value| {
        let groups = groups.iter().map(|&group| group.to_owned()).collect();
        let claims = claims.as_object().unwrap().clone();
        let caller = Caller { groups, claims, ..Caller::named(id) };
        let seen = rules.as_policy_sees(&caller);
        let verdict = |caller| decide_for(&rules, caller, &[], "read_file", "{}");
        assert_eq!(verdict(&seen), verdict(&caller));
        seen
    };
    let ada = seen("ada", &["staff"], json!({"level": 3}));
    assert_eq!(seen("eve~", &["chess", "staff"], json!({"level": 3, "aud": "x"})), ada);
    assert_ne!(seen("eve", &["staff"], json!({"level": 3})), ada);
    assert_ne!(seen("ada", &[], json!({"level": 3})), ada);
    assert_ne!(seen("ada", &["staff"], json!({"level": 1})), ada);
}
