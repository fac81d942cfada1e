//! Schemas with every keyword, against the `jsonschema` crate.
#![no_main]

#[path = "../../crates/catalog/tests/catalog/generate.rs"]
mod generate;
#[path = "../../crates/catalog/tests/catalog/laws.rs"]
mod laws;
#[path = "../../crates/catalog/tests/catalog/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    oracle::agrees_with_jsonschema(&mut generate::Dice(input.iter()), &mut Default::default());
});
