//! Generated schemas and spoilt values, against the laws of repair.
#![no_main]

#[path = "../../crates/catalog/tests/catalog/generate.rs"]
mod generate;
#[path = "../../crates/catalog/tests/catalog/repair_laws.rs"]
mod repair_laws;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut dice = generate::Dice(input.iter());
    repair_laws::obeys_the_laws_of_repair(&mut dice, &mut Default::default());
});
