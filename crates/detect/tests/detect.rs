//! Tokens are put together here, so that no scanner takes this file for a leak.

#![cfg(test)]

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use toolgate_detect::{Action, Detector, Detectors, Direction, Scan};
use toolgate_json::Document;

fn detectors(configs: Value) -> Result<Detectors, String> {
    Detectors::new(&serde_json::from_value::<Vec<Detector>>(configs).map_err(|it| it.to_string())?)
}

fn built_in() -> Detectors {
    let names = ["payment_card", "iban", "us_ssn", "email", "secret"];
    detectors(names.map(|name| json!({"builtin": name, "results": "mask"})).into()).unwrap()
}

fn masked_json(detectors: &Detectors, json: &str) -> Value {
    let document = Document::parse(json, 16).unwrap();
    let mut scan = Scan::new(detectors, Direction::Results);
    scan.value(document.root());
    assert!(scan.masks.is_empty() || detectors.may_match(Direction::Results, json));
    document.root().rewrite_owned(&scan.masks).parse().unwrap()
}

fn masked(detectors: &Detectors, text: &str) -> Value {
    masked_json(detectors, &json!(text).to_string())
}

#[test]
fn each_form_is_masked_whole() {
    let body = "a1B2".repeat(25);
    let token = |prefix: &str| ("secret", format!("{prefix}{body}"));
    let pem = |kind: &str| format!("-----BEGIN {kind} KEY-----\n{body}\n-----END {kind} KEY-----");
    let cards = [
        "4111111111111111",
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "2223003122003222",
        "3782 822463 10005",
        "6011111111111117",
        "3566002020360505",
        "36227206271667",
        "6205500000000000004",
    ];
    let ibans = ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "NO9386011117947"];
    let prefixes = [
        "ghp_",
        "github_pat_",
        "glpat-",
        "xoxb-123-",
        "sk_live_",
        "AIzaSy",
        "sk-ant-api03-",
        "npm_",
        "pypi-AgE",
        "sk-proj-abcT3BlbkFJ",
        "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.",
    ];
    let forms = cards
        .map(|it| ("payment_card", it.to_owned()))
        .into_iter()
        .chain(ibans.map(|it| ("iban", it.to_owned())))
        .chain(prefixes.map(token))
        .chain(
            [pem("PRIVATE"), pem("RSA PRIVATE"), format!("AKIA{}", "B7".repeat(8))]
                .map(|it| ("secret", it)),
        )
        .chain([("us_ssn", "078-05-1120".into()), ("email", "jürgen.o+x@mail.example.de".into())]);
    let detectors = built_in();
    for (name, form) in forms {
        assert_eq!(masked(&detectors, &form), format!("[{name}]"));
        let twice = format!("({form}), \"{form}\". ");
        assert_eq!(masked(&detectors, &twice), format!("([{name}]), \"[{name}]\". "));
    }
}

#[test]
fn a_form_with_few_clues_is_found_at_any_place_in_plain_words() {
    let long = "a".repeat(200);
    let forms = [
        format!("{long}@{long}.example"),
        format!("hf_{long}"),
        format!("AIzaSy{long}"),
        format!("SG.{:.22}.{long}", long),
        format!("eyJ{long}.eyJ{long}.{long}"),
        format!("sk-{long}T3BlbkFJ{long}"),
        format!("ASIA{}", "B".repeat(16)),
        format!("-----BEGIN ENCRYPTED PRIVATE KEY-----\n{long}\n-----END PRIVATE KEY-----"),
        "GB82 WEST 1234 5698 7654 32".into(),
        "4111 1111 1111 1111".into(),
    ];
    let (detectors, words) = (built_in(), "so ".repeat(100));
    for form in forms {
        for shift in 0..130 {
            let before = format!("1 {words}{}", " ".repeat(shift));
            let masked = masked(&detectors, &format!("{before}{form} {words}"));
            let rest = masked.as_str().unwrap().strip_prefix(&before).unwrap();
            assert!(rest.starts_with('[') && rest.ends_with(&format!("] {words}")), "{rest}");
        }
    }
}

#[test]
fn what_only_resembles_a_form_stays() {
    let detectors = built_in();
    for text in [
        "4111111111111112",
        "a4111111111111111",
        "41111111111111110",
        "0.4111111111111111",
        "41111111-1111-1111-8111-111111111111",
        "1798612345678905",
        "20261230054152",
        "DE89 3704 0044 0532 0130 01",
        "DE893704004405320130001",
        "XX89370400440532013000",
        "000-12-3456",
        "900-12-3456",
        "1-123-45-6789",
        "serde@1.0.200",
        "ghp_short",
        "ASIAPACIFICREGIONALOFFICE",
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
    ] {
        assert_eq!(masked(&detectors, text), text);
    }
}

#[test]
fn a_failed_candidate_does_not_hide_the_match_that_it_overlaps() {
    assert_eq!(masked(&built_in(), "4000 4111 1111 1111 1111"), "4000 [payment_card]");
}

#[test]
fn a_hit_names_its_field_without_the_match() {
    let detectors = built_in();
    let document =
        Document::parse(r#"{"a/b": {"ada@example.com": [4111111111111111]}}"#, 8).unwrap();
    let mut scan = Scan::new(&detectors, Direction::Results);
    scan.value(document.root());
    let fields = Vec::from_iter(scan.hits(document.root()).into_iter().map(|hit| hit.field));
    assert_eq!(fields, ["/a~1b/[email]/0", "/a~1b/[email]"]);
}

#[test]
fn an_anchor_means_the_end_of_a_string() {
    let own =
        detectors(json!([{"name": "pin", "pattern": "^[0-9]{4}$", "results": "mask"}])).unwrap();
    assert_eq!(masked_json(&own, r#"["1234", "12345"]"#), json!(["[pin]", "12345"]));
}

#[test]
fn a_detector_that_could_not_work_is_refused_by_name() {
    for (config, fault) in [
        (json!({"name": "a", "results": "note"}), "either"),
        (json!({"pattern": "a", "results": "note"}), "`name`"),
        (json!({"name": "a b", "pattern": "a", "results": "note"}), "`name`"),
        (json!({"name": "a", "pattern": "a*", "results": "note"}), "at least one"),
        (json!({"name": "a", "pattern": "(?=a)", "results": "note"}), "look-around"),
        (json!({"name": "a", "pattern": "a+", "results": "mask"}), "bound"),
        (json!({"name": "a", "pattern": r"\w{5000}", "results": "note"}), "too large"),
        (json!({"builtin": "iban", "results": "label"}), "need each other"),
        (json!({"builtin": "iban", "results": "mask", "label": "pii"}), "need each other"),
        (json!({"builtin": "email", "results": "note"}), "same name"),
    ] {
        let first = json!({"builtin": "email", "arguments": "note"});
        let message = detectors(json!([first, config])).err().unwrap();
        assert!(message.contains("detector 2") && message.contains(fault), "{message}");
    }
}

/// As a JSON string, with the characters that `choices` picks written as `\u` escapes.
fn escaped(text: &str, choices: u64) -> String {
    let write = |(place, character): (usize, char)| match choices >> (place % 64) & 1 {
        0 => json!(character)
            .to_string()
            .strip_prefix('"')
            .unwrap()
            .strip_suffix('"')
            .unwrap()
            .to_owned(),
        _ => character
            .encode_utf16(&mut [0; 2])
            .iter()
            .map(|unit| format!("\\u{unit:04x}"))
            .collect(),
    };
    format!("\"{}\"", String::from_iter(text.chars().enumerate().map(write)))
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_escapes_hide_a_match_and_inner_json_stays_valid(
        choices in prop::collection::vec(any::<u64>(), 1..4),
        before in "[a-zé😀\"]{0,4}[\n\t\u{a0} ]",
    ) {
        let text = format!("{before}4111 1111 1111 1111\nada@example.com");
        let json = choices.iter().fold(text, |text, choices| escaped(&text, *choices));
        let mut value = masked_json(&built_in(), &json);
        for _ in 1..choices.len() {
            value = value.as_str().unwrap().parse().unwrap();
        }
        prop_assert_eq!(value, json!(format!("{before}[payment_card]\n[email]")));
    }
}

#[test]
fn a_record_loses_a_match_that_is_anchored_or_long() {
    let id = json!([{"name": "id", "pattern": "^(?:[0-9]{9}|x)$", "results": "note"}]);
    let id = detectors(id).unwrap();
    assert_eq!(id.hide(r#"["123456789"] at /123456789"#), r#"["[id]"] at /[id]"#);
    let long = format!("eyJhbGciOiJub25lIn0.eyJ{}.{}", "a".repeat(5000), "b".repeat(43));
    assert_eq!(built_in().hide(&long), "[secret]");
}

#[test]
fn too_many_masks_make_a_refusal() {
    let digits = detectors(json!([{"name": "digit", "pattern": "[0-9]", "results": "mask"}]));
    let digits = digits.unwrap();
    for (count, action) in [(100_000, Action::Mask), (100_001, Action::Refuse)] {
        let json = json!(["1".repeat(count - 1), "1"]).to_string();
        let document = Document::parse(&json, 1).unwrap();
        let mut scan = Scan::new(&digits, Direction::Results);
        scan.value(document.root());
        assert_eq!(scan.hits(document.root())[0].action, action);
    }
}
