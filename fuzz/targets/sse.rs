//! Any response body, as events or as JSON. The first two bytes choose that, and where it is cut.
#![no_main]

#[path = "../../tests/native/laws.rs"]
mod laws;
#[path = "../../tests/native/rig.rs"]
mod rig;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [choice, cut, body @ ..] = input {
        let request = if choice & 1 == 0 { rig::CALL } else { rig::LIST };
        let media_type = if choice & 2 == 0 { laws::EVENTS } else { laws::JSON };
        let cut = usize::from(*cut) * body.len() / 255;
        laws::only_checked_results_reach_the_client(request, media_type, body, cut);
        if let Ok(body) = std::str::from_utf8(body) {
            laws::only_checked_results_reach_a_session(request, media_type, body);
        }
    }
});
