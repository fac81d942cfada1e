use proptest::prelude::*;
use serde_json::Value;
use toolgate_json::{Document, Node};

use crate::texts::{seeded, text};

fn without(text: &str, names: &[&str]) -> String {
    let document = Document::parse(text, 8).unwrap();
    names.iter().for_each(|name| document.root().member(name).unwrap().set_hidden(true));
    document.root().rewrite(&[])
}

#[test]
fn a_member_leaves_with_one_comma() {
    let text = r#"{ "a": 1.0, "b": [1, 2], "c": "\u00e9" }"#;
    assert_eq!(without(text, &["a"]), r#"{ "b": [1, 2], "c": "\u00e9" }"#);
    assert_eq!(without(text, &["b"]), r#"{ "a": 1.0, "c": "\u00e9" }"#);
    assert_eq!(without(text, &["b", "c"]), r#"{ "a": 1.0 }"#);
    assert_eq!(without(text, &["a", "b", "c"]), "{  }");
}

#[test]
fn a_replacement_leaves_its_neighbours_as_written() {
    let document = Document::parse(r#"{"a": {"b": 1}, "c": 1E2, "d": 0}"#, 8).unwrap();
    let root = document.root();
    let replacements = [(root.get("d").unwrap(), "null"), (root.get("a").unwrap(), "[]")];
    assert_eq!(root.rewrite(&replacements), r#"{"a": [], "c": 1E2, "d": null}"#);
}

fn hide_some(node: Node<'_>, value: &mut Value, choices: &mut impl Iterator<Item = bool>) {
    for (place, element) in node.elements().enumerate() {
        hide_some(element, &mut value[place], choices);
    }
    for member in node.members() {
        hide_some(member.value, &mut value[member.name], choices);
        if choices.next() == Some(true) {
            member.set_hidden(true);
            value.as_object_mut().unwrap().remove(member.name);
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn hiding_members_is_removing_them(text in text(), choices: [bool; 16]) {
        let both = Document::parse(&text, 8).ok().zip(serde_json::from_str(&text).ok());
        if let Some((document, mut expected)) = both {
            hide_some(document.root(), &mut expected, &mut choices.into_iter().cycle());
            for written in [document.root().rewrite(&[]), document.root().compact()] {
                prop_assert_eq!(&serde_json::from_str::<Value>(&written).unwrap(), &expected);
            }
        }
    }
}
