//! What must hold of any bytes from either side, with `serde_json` as the witness. The fuzz targets
//! use these too.

use serde_json::Value;

use crate::rig::{ALIAS, in_session, receive, send};

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

const CALL_PARAMS: [&str; 6] =
    ["name", "arguments", "_meta", "task", "inputResponses", "requestState"];

/// The schema of the rig's tool, strictly and by hand.
fn conforms(value: &Value) -> bool {
    let only = |object: &Value, name: &str, holds: &dyn Fn(&Value) -> bool| {
        object.as_object().is_some_and(|all| all.iter().all(|(n, value)| n == name && holds(value)))
    };
    let is_row = |row: &Value| only(row, "id", &|id| id.as_f64().is_some_and(|n| n.fract() == 0.0));
    only(value, "rows", &|rows| rows.as_array().is_some_and(|rows| rows.iter().all(is_row)))
}

pub fn only_approved_calls_reach_the_server(body: &[u8]) {
    let forwarded = match send(body) {
        Ok(forwarded) if forwarded.is_empty() => return assert!(body.is_empty()),
        Ok(forwarded) => forwarded,
        Err(reply) => {
            assert!(reply.body.contains("error_code") && reply.body.len() < 8192, "{}", reply.body);
            serde_json::from_str::<serde::de::IgnoredAny>(&reply.body).unwrap();
            return;
        }
    };
    let given: Value = serde_json::from_slice(body).unwrap();
    let message: Value = serde_json::from_slice(&forwarded).unwrap();
    assert_eq!(message["jsonrpc"], "2.0");
    if message["method"] == "tools/call" {
        let arguments = &message["params"]["arguments"];
        assert!(message["params"]["name"] == "find" && !message["id"].is_null());
        assert!(arguments.is_null() || conforms(arguments), "{message}");
        assert!(has_only(&message, &["jsonrpc", "id", "method", "params"]), "{message}");
        assert!(has_only(&message["params"], &CALL_PARAMS), "{message}");
    }
    if forwarded == body {
        return;
    }
    assert_ne!(given, message, "a needless change");
    assert!(is_part_of(&message, &given) || is_aliased(&message), "{given} became {message}");
    let arguments = &given["params"]["arguments"];
    if conforms(arguments) {
        assert_eq!(*arguments, message["params"]["arguments"]);
    }
    if !is_aliased(&message) {
        assert_eq!(send(&forwarded).as_ref(), Ok(&forwarded));
    }
}

fn has_only(object: &Value, names: &[&str]) -> bool {
    object.as_object().is_some_and(|all| all.keys().all(|name| names.contains(&name.as_str())))
}

/// Whether `part` is `whole` without some members.
fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), Value::Object(whole)) => part
            .iter()
            .all(|(name, value)| whole.get(name).is_some_and(|own| is_part_of(value, own))),
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len() && part.iter().zip(whole).all(|(a, b)| is_part_of(a, b))
        }
        _ => part == whole,
    }
}

/// Outside an MCP session, only an id that looks like an alias gets one.
fn is_aliased(message: &Value) -> bool {
    let ids = [&message["id"], &message["params"]["requestId"]];
    ids.iter().any(|id| id.as_str().is_some_and(|id| id.starts_with("toolgate-")))
}

/// Returns what the client receives.
pub fn only_checked_results_reach_the_client(
    request: &str,
    media_type: &str,
    body: &[u8],
    cut: usize,
) -> String {
    let received = receive(request, media_type, &[body]);
    let (first, second) = body.split_at(cut.min(body.len()));
    assert_eq!(receive(request, media_type, &[first, second, &[]]), received, "cut at {cut}");
    assert_checked(media_type, &received);
    received
}

/// `body` answers under the id 1, for which the server is given the alias. Returns what the client
/// receives.
pub fn only_checked_results_reach_a_session(request: &str, media_type: &str, body: &str) -> String {
    let (_, received) =
        in_session(request, media_type, &body.replace(r#""id":1"#, &format!(r#""id":{ALIAS}"#)));
    assert_checked(media_type, &received);
    received
}

fn assert_checked(media_type: &str, received: &str) {
    let messages = if media_type == EVENTS { event_data(received) } else { vec![received.into()] };
    for message in messages.iter().filter_map(|text| serde_json::from_str::<Value>(text).ok()) {
        let result = &message["result"];
        assert!(
            result.get("structuredContent").is_none_or(|s| s.is_null() || conforms(s)),
            "{message}"
        );
        for tool in result["tools"].as_array().into_iter().flatten() {
            assert!(tool["name"] == "find" && tool["description"] == "", "{message}");
        }
    }
}

/// Reads as the laxest client would: it breaks lines wherever Python does, and ignores event names.
fn event_data(stream: &str) -> Vec<String> {
    let breaks =
        ['\r', '\n', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    let mut events = vec![String::new()];
    for line in stream.split(breaks) {
        match line.strip_prefix("data:") {
            Some(data) => events.last_mut().unwrap().extend([data, "\n"]),
            None if line.is_empty() => events.push(String::new()),
            None => {}
        }
    }
    events
}
