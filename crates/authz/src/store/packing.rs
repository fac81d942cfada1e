//! Packs an entry's text into less than a third of its size, without loss.
//!
//! Most of an entry is cMCP's member names, hashes in hex, and what its row says anyway. A general
//! compressor leaves half again as much, since it cannot turn hex into bytes. An entry is ASCII, so
//! the bytes from 0x80 on are free to stand for these.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use uuid::Uuid;

/// Stores hold these by their place, so the list can only grow, and only with a new format.
const PHRASES: [&str; 52] = [
    r#"{"call_id":""#,
    r#"{"call_id":null,"detail":{"#,
    r#"","detail":{"added_at":""#,
    r#"","detail":{"caller":""#,
    r#"","approved_by":""#,
    r#"","caller":""#,
    r#"","client_id":""#,
    r#"","compliance_domain":""#,
    r#"","count":"#,
    r#"","error_code":""#,
    r#"","groups":[""#,
    r#"","observed_at":""#,
    r#"","reason":""#,
    r#"","redacted_count":"#,
    r#","redacted_fields":[""#,
    r#"","trace_id":""#,
    r#""bundle_hash":"sha256:"#,
    r#"","catalog_hash":"sha256:"#,
    r#"","enforcement":"enforcing","labels":["#,
    r#""},"effective_data_class":""#,
    r#""]},"effective_data_class":""#,
    r#"},"effective_data_class":null,"entry_hash":""#,
    r#"","entry_hash":""#,
    r#"","entry_id":""#,
    r#"","entry_type":"tool_call"#,
    r#"","entry_type":"tool_list"#,
    r#"","entry_type":""#,
    r#"","evidence_class":"hash-only","execution_id":null,"external_execution_evidence":null,"latency_us":null,"policy_decision":""#,
    r#"allow","policy_rule_matched":""#,
    r#"deny","policy_rule_matched":""#,
    r#"","policy_rule_matched":null,"prev_entry_hash":""#,
    r#"","prev_entry_hash":""#,
    r#"","request_payload_hash":"sha256:"#,
    r#"","request_payload_hash":null,"response_inspection_result":null,"response_payload_hash":null,"sequence_number":"#,
    r#"","response_inspection_result":null,"response_payload_hash":null,"sequence_number":"#,
    r#","server_identity":"http://"#,
    r#","server_identity":"https://"#,
    r#","server_identity":null,"session_id":""#,
    r#"","session_id":""#,
    r#"","session_sensitivity_after":""#,
    r#"","session_sensitivity_before":""#,
    r#"","timestamp_utc":""#,
    r#"","tool_name":""#,
    r#"","tool_name":null,"workflow_id":null}"#,
    r#"","workflow_id":null}"#,
    "public",
    "internal",
    "external",
    "confidential",
    ".svc.cluster.local",
    "POLICY_DENY",
    "SCHEMA_VIOLATION",
];
const FIRST_PHRASE: u8 = 0x80;
const SESSION_ID: u8 = 0xfa;
const CALLER: u8 = 0xfb;
const TIMESTAMP: u8 = 0xfc;
const UUID: u8 = 0xfd;
/// Then come a length, and as many bytes.
const HEX: u8 = 0xfe;
/// Then comes a byte that stands for itself.
const VERBATIM: u8 = 0xff;

/// Without a finder nothing is packed, and nothing is lost.
static FINDER: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(PHRASES).ok()
});

/// What the entry's row and its session's row hold, as the entry would spell it.
pub(super) struct Known<'a> {
    pub session_id: &'a str,
    pub caller: &'a str,
    pub timestamp: &'a str,
}

pub(super) fn pack(text: &str, known: &Known<'_>) -> Vec<u8> {
    let mut packed = Vec::with_capacity(text.len() / 2);
    let mut done = 0;
    for phrase in FINDER.iter().flat_map(|finder| finder.find_iter(text)) {
        pack_value(text.get(done..phrase.start()).unwrap_or_default(), known, &mut packed);
        packed.push(FIRST_PHRASE + phrase.pattern().as_u32() as u8);
        done = phrase.end();
    }
    pack_value(text.get(done..).unwrap_or_default(), known, &mut packed);
    packed
}

fn pack_value(value: &str, known: &Known<'_>, packed: &mut Vec<u8>) {
    let is_lower_case = !value.bytes().any(|byte| byte.is_ascii_uppercase());
    if value.is_empty() {
        return;
    }
    if value == known.session_id {
        packed.push(SESSION_ID);
    } else if value == known.caller {
        packed.push(CALLER);
    } else if value == known.timestamp {
        packed.push(TIMESTAMP);
    } else if is_lower_case
        && value.len() == uuid::fmt::Hyphenated::LENGTH
        && let Ok(id) = Uuid::try_parse(value)
    {
        packed.push(UUID);
        packed.extend(id.as_bytes());
    } else if is_lower_case
        && let Ok(length @ 8..) = u8::try_from(value.len() / 2)
        && let Ok(bytes) = hex::decode(value)
    {
        packed.extend([HEX, length]);
        packed.extend(bytes);
    } else {
        for byte in value.bytes() {
            packed.extend((!byte.is_ascii()).then_some(VERBATIM));
            packed.push(byte);
        }
    }
}

/// A damaged row gives a damaged text, which its hash then shows.
pub(super) fn unpack(mut packed: &[u8], known: &Known<'_>) -> String {
    let mut text = Vec::with_capacity(4 * packed.len());
    while let Some(&code) = packed.split_off_first() {
        match code {
            ..FIRST_PHRASE => text.push(code),
            SESSION_ID => text.extend(known.session_id.as_bytes()),
            CALLER => text.extend(known.caller.as_bytes()),
            TIMESTAMP => text.extend(known.timestamp.as_bytes()),
            UUID => {
                let id = packed.split_off(..16).and_then(|bytes| Uuid::from_slice(bytes).ok());
                text.extend(id.unwrap_or_default().to_string().as_bytes());
            }
            HEX => {
                let length = packed.split_off_first().map_or(0, |length| usize::from(*length));
                let bytes = packed.split_off(..length).unwrap_or_default();
                text.extend(hex::encode(bytes).as_bytes());
            }
            VERBATIM => text.extend(packed.split_off_first()),
            _ => {
                let phrase = PHRASES.get(usize::from(code - FIRST_PHRASE));
                text.extend(phrase.unwrap_or(&"?").as_bytes());
            }
        }
    }
    String::from_utf8_lossy(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use toolgate_json::sha256_hex;

    use super::*;

    const KNOWN: Known<'_> = Known {
        session_id: "6f1c2b9e-0000-4000-8000-000000000001",
        caller: "https://login.example#ada",
        timestamp: "2026-03-01T00:00:00.000000+00:00",
    };

    fn piece() -> impl Strategy<Value = String> {
        prop_oneof![
            select(&PHRASES[..]).prop_map(str::to_owned),
            select(vec![KNOWN.session_id, KNOWN.caller, KNOWN.timestamp]).prop_map(str::to_owned),
            "[0-9a-f]{0,520}",
            "[0-9a-fA-F]{16}",
            "[0-9a-fA]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
            "(?s).{0,8}",
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_unpacked_as_it_was(pieces in prop::collection::vec(piece(), 0..8)) {
            let text = pieces.concat();
            prop_assert_eq!(unpack(&pack(&text, &KNOWN), &KNOWN), text);
        }

        #[test]
        fn damaged_bytes_unpack_to_a_text_of_bounded_size(bytes: Vec<u8>) {
            prop_assert!(unpack(&bytes, &KNOWN).len() <= 200 * bytes.len());
        }
    }

    #[test]
    fn the_phrases_are_those_that_stores_of_format_2_hold() {
        assert_eq!(
            sha256_hex(PHRASES.join("\n")),
            "478e4235d9488d27807d98a16b42e00e088df8d832b90a74cad837b5eb7ba51f"
        );
    }
}
