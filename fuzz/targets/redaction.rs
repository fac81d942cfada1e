//! Generated schemas and values, against the laws of redaction.
#![no_main]

#[path = "../../crates/catalog/tests/catalog/generate.rs"]
mod generate;
#[path = "../../crates/catalog/tests/catalog/laws.rs"]
mod laws;

use toolgate_catalog::Role;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let role = if input.len().is_multiple_of(2) { Role::Arguments } else { Role::Result };
    let (schema, values) = input.split_at(input.len() / 2);
    let schema = generate::Dice(schema.iter()).root_schema();
    let Some(subject) = laws::Subject::new(&schema, role) else { return };
    let mut dice = generate::Dice(values.iter());
    for _ in 0..3 {
        subject.obeys_the_laws(&dice.object(3).to_string());
    }
});
