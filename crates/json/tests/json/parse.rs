use proptest::prelude::*;
use toolgate_json::{Document, Problem};

use crate::laws::reads_as_serde_json_does;
use crate::texts::{damaged_text, seeded, text};

fn problem(text: &str) -> Problem {
    Document::parse(text, 3).unwrap_err().problem
}

#[test]
fn refuses_what_parsers_read_two_ways() {
    assert_eq!(problem(r#"{"a":1,"a":1}"#), Problem::DuplicateKey("a".into()));
    assert_eq!(problem(r#"[{"x":{"a":1,"\u0061":2}}]"#), Problem::DuplicateKey("a".into()));
    assert_eq!(problem(r#"{"\u0061":1,"a":2}"#), Problem::DuplicateKey("a".into()));
    assert_eq!(problem(r#"{"\ud800":1}"#), Problem::LoneSurrogate);
    assert_eq!(problem("{} {}"), Problem::TrailingData);
    assert_eq!(problem("{}\0"), Problem::TrailingData);
    assert_eq!(problem("\u{feff}{}"), Problem::ByteOrderMark);
    assert_eq!(problem("\"a\nb\""), Problem::ControlCharacter);
    assert_eq!(problem(r#""\x41""#), Problem::InvalidEscape);
    assert_eq!(problem(r#"{"a":"#), Problem::Truncated);
    assert_eq!(problem("NaN"), Problem::Expected("a value"));
    assert_eq!(problem("[1, ]"), Problem::TrailingComma);
    assert_eq!(problem(r#"{"a":1,}"#), Problem::TrailingComma);
    assert_eq!(problem("[1 // one\n]"), Problem::Comment);
}

#[test]
fn finds_a_duplicate_among_many_keys() {
    let members: String = (0..1000).map(|number| format!("\"k{number}\":0,")).collect();
    assert!(Document::parse(&format!("{{{members}\"last\":0}}"), 1).is_ok());
    assert_eq!(problem(&format!("{{{members}\"k500\":0}}")), Problem::DuplicateKey("k500".into()));
}

#[test]
fn depth_is_bounded() {
    assert!(Document::parse("[[[1]]]", 3).is_ok());
    assert_eq!(problem("[[[[]]]]"), Problem::TooDeep(3));
    let endless = "[".repeat(1_000_000);
    assert_eq!(Document::parse(&endless, usize::MAX).unwrap_err().problem, Problem::TooDeep(128));
}

#[test]
fn notes_values_that_are_valid_but_unportable() {
    let noted = |text| Document::parse(text, 3).unwrap().unportable().map(|e| e.problem.clone());
    assert_eq!(noted(r#"["\udc00"]"#), Some(Problem::LoneSurrogate));
    assert_eq!(noted("[1e309]"), Some(Problem::NumberOutOfRange));
    assert_eq!(noted("[1e-999]"), Some(Problem::NumberOutOfRange));
    assert_eq!(noted(r#"["\ud83d\ude00",1e308,5e-324,0.0e-999,18446744073709551616]"#), None);
}

#[test]
fn a_duplicate_key_is_named_safely() {
    let key = format!("\\u001b[2J\\n{}", "x".repeat(500));
    let message = problem(&format!(r#"{{"{key}":1,"{key}":2}}"#)).to_string();
    assert!(message.starts_with(r"duplicate key `\u{1b}[2J\nxxx"), "{message}");
    assert!(message.len() < 120, "{message}");
}

#[test]
fn a_pointer_leads_to_a_value() {
    let document = Document::parse(r#"{"x":[0],"a/b":[{},{"~":true}]}"#, 3).unwrap();
    let root = document.root();
    let target = root.get("a/b").unwrap().elements().nth(1).unwrap().member("~").unwrap();
    assert_eq!(root.pointer_to(target.value), "/a~1b/1/~0");
    assert_eq!(root.pointer_to(target.key), "/a~1b/1/~0");
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn agrees_with_serde_json(text in prop_oneof![text(), damaged_text()]) {
        reads_as_serde_json_does(&text);
    }
}
