//! Random JSON texts, in all the spellings that the grammar allows.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn number() -> impl Strategy<Value = String> {
    let float = any::<u64>().prop_map(f64::from_bits).prop_filter("finite", |f| f.is_finite());
    prop_oneof![
        "-?(0|[1-9][0-9]{0,30})",
        "-?(0|[1-9][0-9]{0,18})(\\.[0-9]{1,20})?([eE][+-]?[0-9]{1,2})?",
        // Between 2^49 and 2^53, two shortest spellings are often equally near.
        "[1-9][0-9]{14,15}\\.(25|5|75|125|375)",
        "[1-9][eE]-?3[0-9]{2}",
        float.prop_map(|float| format!("{float:e}")),
    ]
}

fn string() -> impl Strategy<Value = String> {
    let piece = r#"[a-c]|[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u00[0-7][0-9a-fA-F]|\\ud83d\\ude00"#;
    let whole = |pattern: String| proptest::string::string_regex(&pattern).unwrap();
    prop_oneof![
        8 => whole(format!("\"({piece}){{0,12}}\"")),
        1 => whole(format!("\"({piece}|\\\\u[dD][89c][0-9]{{2}}){{0,3}}\"")),
        2 => whole(r#""(a|b|\\u0061){1,2}""#.into()),
    ]
}

/// Some have duplicate keys, lone surrogates or numbers that overflow.
pub fn text() -> impl Strategy<Value = String> {
    let space = "[ \t\r\n]{0,1}";
    let scalar = prop_oneof!["null|true|false", number(), string()];
    scalar.prop_recursive(4, 40, 6, move |inner| {
        let element = (space, inner, space).prop_map(|(a, value, b)| a + &value + &b).boxed();
        let member = (space, string(), space, element.clone())
            .prop_map(|(a, key, b, value)| format!("{a}{key}{b}:{value}"));
        prop_oneof![
            prop::collection::vec(element, 0..5).prop_map(|all| format!("[{}]", all.join(","))),
            prop::collection::vec(member, 0..5).prop_map(|all| format!("{{{}}}", all.join(","))),
        ]
    })
}

/// A text with one character replaced or removed.
pub fn damaged_text() -> impl Strategy<Value = String> {
    let replacement = r#"[{}\[\]",:\\0e.+\-u \x00\x0c]?"#;
    (text(), any::<prop::sample::Index>(), replacement).prop_map(|(text, place, replacement)| {
        let mut characters: Vec<_> = text.chars().map(String::from).collect();
        *place.get_mut(&mut characters) = replacement;
        characters.concat()
    })
}
