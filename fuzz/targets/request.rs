//! Any request body, through the JSON reader and the whole filter.
#![no_main]

#[path = "../../crates/json/tests/json/laws.rs"]
mod json;
#[path = "../../tests/native/laws.rs"]
mod laws;
#[path = "../../tests/native/rig.rs"]
mod rig;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if let Ok(text) = std::str::from_utf8(body) {
        json::reads_as_serde_json_does(text);
    }
    laws::only_approved_calls_reach_the_server(body);
});
