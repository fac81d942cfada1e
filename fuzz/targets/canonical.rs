#![no_main]

#[path = "../../crates/json/tests/json/laws.rs"]
mod laws;

libfuzzer_sys::fuzz_target!(|text: &str| {
    laws::reads_as_serde_json_does(text);
    laws::canonical_form_keeps_the_meaning(text);
});
