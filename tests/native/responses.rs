use toolgate_filter::Release;

use crate::laws::{EVENTS, JSON, only_checked_results_reach_the_client};
use crate::rig::{CALL, LIST, RESULT_BYTES, awaiting_body, receive};

const PROGRESS: &str =
    r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"message":"é😀"}}"#;
const RESULT: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"MARKER"}],"structuredContent":{"rows":[{"id":7,"z":"MARKER"}]}}}"#;
const REDACTED: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"{\"rows\":[{\"id\":7}]}"}],"structuredContent":{"rows":[{"id":7}]}}}"#;
const TOOLS: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"find","description":"MARKER"},{"name":"MARKER"}]}}"#;

/// What the client receives, which is the same wherever the body is cut.
fn at_every_cut(request: &str, media_type: &str, body: &str) -> String {
    let bytes: Vec<_> = body.as_bytes().chunks(1).collect();
    let received = receive(request, media_type, &bytes);
    for cut in 0..=body.len() {
        let cut_once =
            only_checked_results_reach_the_client(request, media_type, body.as_bytes(), cut);
        assert_eq!(cut_once, received);
    }
    assert!(!received.contains("MARKER"), "{received}");
    received
}

#[test]
fn a_stream_reads_the_same_with_any_line_ending() {
    let stream =
        |result| format!(": hello\nid: 1\ndata: {PROGRESS}\n\nevent: message\ndata: {result}\n\n");
    for ending in ["\n", "\r\n", "\r"] {
        let sent = format!("\u{feff}{}", stream(RESULT)).replace('\n', ending);
        assert_eq!(at_every_cut(CALL, EVENTS, &sent), stream(REDACTED));
    }
}

#[test]
fn a_result_over_several_data_lines_is_checked() {
    let split =
        |result: &str| format!("data: {}\n\n", result.replace(r#""id":1,"#, "\"id\":1,\ndata: "));
    assert_eq!(
        at_every_cut(CALL, EVENTS, &split(RESULT).replace("data: ", "data:")),
        split(REDACTED)
    );
}

#[test]
fn a_json_body_ends_with_its_first_value() {
    assert_eq!(at_every_cut(CALL, JSON, &format!("{RESULT}\n{RESULT}")), format!("{REDACTED}\n"));
}

#[test]
fn a_list_holds_only_approved_text() {
    for (media_type, body) in [(JSON, TOOLS.into()), (EVENTS, format!("data: {TOOLS}\n\n"))] {
        assert!(at_every_cut(LIST, media_type, &body).contains(r#""name":"find""#));
    }
}

#[test]
fn what_cannot_be_checked_becomes_an_error() {
    let cases = [
        (RESULT.replace("MARKER", &"MARKER".repeat(RESULT_BYTES / 6)), "RESPONSE_TOO_LARGE"),
        (RESULT.replace(r#""id":1"#, r#""id":2"#), "RESPONSE_UNMATCHED"),
        (TOOLS.into(), "RESPONSE_UNMATCHED"),
        (RESULT.replace(r#""id":7"#, r#""id":"MARKER""#), "RESPONSE_SCHEMA_VIOLATION"),
        (RESULT.replace(r#""id":7"#, r#""id":7,"id":7"#), "RESPONSE_UNREADABLE"),
        (RESULT.replace("structuredContent", "structuredcontent"), "RESPONSE_UNREADABLE"),
        (format!("[{RESULT}]"), "RESPONSE_UNREADABLE"),
    ];
    for (message, code) in cases {
        for (media_type, body) in
            [(JSON, message.clone()), (EVENTS, format!("data: {message}\n\n"))]
        {
            let received = at_every_cut(CALL, media_type, &body);
            assert!(received.contains(code), "{body} gave {received}");
        }
    }
}

#[test]
fn an_unfinished_event_is_never_released() {
    assert_eq!(at_every_cut(CALL, EVENTS, &format!("data: {RESULT}\n")), "");
}

#[test]
fn a_chunk_that_the_proxy_does_not_hand_over_ends_the_response() {
    for (media_type, rest) in [(JSON, RESULT.into()), (EVENTS, format!("data: {RESULT}\n\n"))] {
        let mut exchange = awaiting_body(CALL, media_type);
        assert_eq!(exchange.on_unreadable_response_body(), Release::Cut);
        assert_eq!(exchange.on_response_body(rest.as_bytes(), true), Release::Cut);
    }
}
