//! What must hold of any text, with `serde_json` as the witness. The fuzz targets use these too.

use serde_json::Value;
use toolgate_json::{Document, Problem, canonical, canonical_value};

/// Below `serde_json`'s own limit, so that only ours is ever met.
const DEPTH: usize = 100;

pub fn reads_as_serde_json_does(text: &str) {
    let witness = serde_json::from_str::<Value>(text);
    match Document::parse(text, DEPTH) {
        // The witness rounds a number that is too small to zero.
        Ok(document) if witness.is_err() => assert!(document.unportable().is_some(), "{text}"),
        Ok(document) => {
            let (root, witness) = (document.root(), witness.expect(text));
            assert!(root.equals(&witness), "{text}");
            assert_eq!(count_members(&witness), count_colons(text), "a duplicate key in {text}");
            assert_eq!(root.rewrite(&[]), text.trim_ascii());
            assert_eq!(serde_json::from_str::<Value>(&root.compact()).expect(text), witness);
        }
        Err(error) => match (error.problem, witness) {
            (Problem::TooDeep(_), _) | (_, Err(_)) => {}
            (Problem::DuplicateKey(_), Ok(witness)) => {
                assert!(count_members(&witness) < count_colons(text), "{text}");
            }
            (problem, Ok(_)) => panic!("{problem} in the valid {text}"),
        },
    }
}

pub fn canonical_form_keeps_the_meaning(text: &str) {
    let Ok(document) = Document::parse(text, DEPTH) else { return };
    let form = canonical(document.root());
    assert!(form.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{form}");
    if document.unportable().is_some() {
        return;
    }
    let again = Document::parse(&form, DEPTH).expect(&form);
    assert_eq!(canonical(again.root()), form);
    let witness: Value = serde_json::from_str(text).expect(text);
    assert!(again.root().equals(&witness), "{text} became {form}");
    let built = canonical_value(&witness);
    assert_eq!(serde_json::from_str::<Value>(&built).expect(&built), witness);
}

fn count_members(value: &Value) -> usize {
    match value {
        Value::Array(elements) => elements.iter().map(count_members).sum(),
        Value::Object(members) => members.values().map(|value| 1 + count_members(value)).sum(),
        _ => 0,
    }
}

/// The members that a valid text spells, repeated ones included.
fn count_colons(text: &str) -> usize {
    let (mut bytes, mut in_string, mut count) = (text.bytes(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b':' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}
