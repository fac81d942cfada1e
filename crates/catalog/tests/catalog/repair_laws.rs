//! The laws of repair. The fuzzer uses them too.

use serde_json::Value;
use toolgate_catalog::{Mended, Mode, Repairs, Role, Schema, Verdict};
use toolgate_json::Document;

use crate::generate::Dice;

pub const IGNORED: &str = "toolCallId";

pub fn repair(schema: &Schema, text: &str) -> Option<Mended> {
    let ignore = [IGNORED.to_owned()];
    let mut repairs = Repairs::default();
    repairs.nulls = true;
    repairs.strings = true;
    repairs.ignore = &ignore;
    schema.repair(text, repairs)
}

pub fn is_valid(schema: &Schema, text: &str) -> bool {
    schema.check(Document::parse(text, 64).unwrap().root(), Mode::Strict) == Verdict::Valid
}

/// How often each outcome came up, so that a test can tell that it tried them all.
#[derive(Debug, Default)]
pub struct Tally {
    pub valid: usize,
    pub changed: usize,
    pub saved: usize,
}

pub fn obeys_the_laws_of_repair(dice: &mut Dice<'_>, tally: &mut Tally) {
    let source = dice.root_schema();
    let Ok(schema) = Schema::compile(&source, Role::Arguments) else { return };
    for _ in 0..12 {
        let mut sent = dice.object(2);
        spoil(&mut sent, &mut dice.0.by_ref().copied());
        if dice.0.next().is_some_and(|roll| roll % 4 == 0) {
            sent[IGNORED] = "1".into();
        }
        let text = format!("{sent:#}");
        let case = format!("\nschema: {source}\nvalue: {sent}");
        let was_valid = is_valid(&schema, &text);
        tally.valid += usize::from(was_valid);
        let Some(mended) = repair(&schema, &text) else { continue };
        assert!(!was_valid, "a valid call is changed{case}");
        assert_eq!(repair(&schema, &mended.text), None, "not idempotent{case}");
        assert!(mended.text.len() < text.len(), "{case}");

        let value: Value = serde_json::from_str(&mended.text).expect(&case);
        if value.get(IGNORED).is_none() {
            sent.as_object_mut().unwrap().remove(IGNORED);
        }
        assert!(is_a_repair_of(&value, &sent), "it became {value}{case}");
        if value != sent {
            tally.changed += 1;
            tally.saved += usize::from(is_valid(&schema, &mended.text));
        }
    }
}

/// Now and then puts a value into a string or null in its place.
fn spoil(value: &mut Value, dice: &mut impl Iterator<Item = u8>) {
    let children: Vec<_> = match value {
        Value::Array(elements) => elements.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => return,
    };
    for child in children {
        spoil(child, dice);
        match dice.next().map(|roll| roll % 8) {
            Some(0..=2) => *child = child.to_string().into(),
            Some(3) => *child = Value::Null,
            _ => {}
        }
    }
}

/// Whether `mended` differs from `sent` only by opened strings and removed nulls.
fn is_a_repair_of(mended: &Value, sent: &Value) -> bool {
    match (mended, sent) {
        _ if mended == sent => true,
        (Value::Null | Value::String(_), _) => false,
        (_, Value::String(text)) => {
            serde_json::from_str(text).is_ok_and(|held| is_a_repair_of(mended, &held))
        }
        (Value::Array(mended), Value::Array(sent)) => {
            mended.len() == sent.len() && mended.iter().zip(sent).all(|(a, b)| is_a_repair_of(a, b))
        }
        (Value::Object(mended), Value::Object(sent)) => {
            mended.keys().all(|name| sent.contains_key(name))
                && sent.iter().all(|(name, value)| match mended.get(name) {
                    Some(kept) => is_a_repair_of(kept, value),
                    None => value.is_null(),
                })
        }
        _ => false,
    }
}
