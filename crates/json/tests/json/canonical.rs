use std::io::{Seek, Write};
use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use toolgate_json::{Document, canonical, sha256_hex};

use crate::laws::canonical_form_keeps_the_meaning;
use crate::texts::{number, seeded, text};

const CPYTHON: &str = r#"
import hashlib, json, sys
for text in json.load(sys.stdin.buffer):
    form = json.dumps(json.loads(text), sort_keys=True, separators=(",", ":"), ensure_ascii=True)
    print(hashlib.sha256(form.encode()).hexdigest(), form)
"#;

fn sample(strategy: impl Strategy<Value = String>, count: usize) -> Vec<String> {
    let mut runner = TestRunner::new(seeded(0));
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

#[test]
fn random_json_hashes_as_cpython_hashes_it() {
    let mut texts = [sample(text(), 1000), sample(number(), 10_000)].concat();
    texts.retain(|text| Document::parse(text, 8).is_ok());
    assert!(texts.len() > 10_500);
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(&serde_json::to_vec(&texts).unwrap()).unwrap();
    input.rewind().unwrap();
    let python = Command::new("python3").args(["-c", CPYTHON]).stdin(input).output().unwrap();
    let printed = String::from_utf8(python.stdout).unwrap();
    assert_eq!(printed.lines().count(), texts.len(), "{:?}", String::from_utf8(python.stderr));

    for (text, expected) in texts.iter().zip(printed.lines()) {
        let form = canonical(Document::parse(text, 8).unwrap().root());
        assert_eq!(format!("{} {form}", sha256_hex(&form)), expected, "{text}");
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_form_is_stable_and_means_the_same(text in text()) {
        canonical_form_keeps_the_meaning(&text);
    }
}
