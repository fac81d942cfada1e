//! Any text, through the built-in detectors.
#![no_main]

use std::sync::LazyLock;

use serde_json::{Value, json};
use toolgate_detect::{Detector, Detectors, Direction, Scan};
use toolgate_json::{Document, quoted};

static QUICK: LazyLock<Detectors> = LazyLock::new(|| built_in_with(None));
/// Beside an operator's own pattern, no part of a text is skipped. This one matches everywhere.
static THOROUGH: LazyLock<Detectors> = LazyLock::new(|| {
    built_in_with(Some(json!({ "name": "any", "pattern": "(?s).", "arguments": "note" })))
});

fn built_in_with(own: Option<Value>) -> Detectors {
    let names = ["payment_card", "iban", "us_ssn", "email", "secret"];
    let built_in = names.map(|name| json!({ "builtin": name, "results": "mask" }));
    let configs = built_in.into_iter().chain(own).collect();
    Detectors::new(&serde_json::from_value::<Vec<Detector>>(configs).unwrap()).unwrap()
}

fn masked(detectors: &Detectors, json: &str) -> Option<Value> {
    let document = Document::parse(json, 0).unwrap();
    let mut scan = Scan::new(detectors, Direction::Results);
    scan.value(document.root());
    let masked = document.root().rewrite_owned(&scan.masks);
    (!scan.hits(document.root()).is_empty()).then(|| masked.parse().unwrap())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let plain = quoted(text);
    let units = text.encode_utf16().map(|unit| format!("\\u{unit:04x}"));
    let escaped = format!("\"{}\"", String::from_iter(units));
    let expected = masked(&THOROUGH, &plain);
    for json in [plain, escaped] {
        assert_eq!(masked(&QUICK, &json), expected, "{json}");
        assert!(expected.is_none() || QUICK.may_match(Direction::Results, &json), "{json}");
    }
    assert_eq!(QUICK.hide(text) != text, expected.is_some());
});
