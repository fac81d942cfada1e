//! A filter with a one-tool catalog, driven as Envoy would drive it.

use std::rc::Rc;

use serde_json::json;
use toolgate_catalog::{Catalog, Options, definition_hash};
use toolgate_filter::{
    BodyStep, Exchange, Gate, HeadStep, Headers, LocalReply, MemoryHost, Release,
};
use toolgate_json::Document;

pub const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"find","arguments":{"rows":[{"id":7}]}}}"#;
pub const LIST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
pub const RESULT_BYTES: usize = 600;
pub const ALIAS: &str = "ALIAS";

thread_local! {
    static GATE: Rc<Gate> = load();
}

fn load() -> Rc<Gate> {
    let row = json!({ "type": "object", "properties": { "id": { "type": "integer" } } });
    let schema =
        json!({ "type": "object", "properties": { "rows": { "type": "array", "items": row } } });
    let definition = json!({ "description": "", "input_schema": schema, "output_schema": schema });
    let hash = definition_hash(Document::parse(&definition.to_string(), 8).unwrap().root());
    let catalog = json!([{
        "tool_name": "find",
        "server": { "display_name": "CRM", "transport": "streamable-http", "url": "http://crm/" },
        "approved_definition": definition,
        "definition_hash": hash,
        "added_at": "2026-06-01",
        "approved_by": "security",
    }]);
    let loaded = Catalog::load(&catalog.to_string(), &Options::default()).unwrap();
    // Under `log`, what one case lists cannot change the next case's verdict.
    let config =
        json!({ "catalog": catalog, "drift": "log", "limits": { "result_bytes": RESULT_BYTES } });
    let host = Box::new(MemoryHost::default());
    Rc::new(Gate::load(config.to_string().as_bytes(), Some(loaded.hash()), host).unwrap())
}

fn begin(body: &[u8]) -> (Exchange, BodyStep) {
    begin_with([(":method", "POST"), (":path", "/")].into(), body)
}

fn begin_with(headers: Headers, body: &[u8]) -> (Exchange, BodyStep) {
    let (mut exchange, step) = Exchange::begin(GATE.with(Rc::clone), headers, true);
    assert_eq!(step, HeadStep::Pass(Vec::new()));
    assert_eq!(exchange.on_request_body(body.len() / 2, false, Vec::new), BodyStep::Hold);
    let step = exchange.on_request_body(body.len(), true, || body.to_vec());
    (exchange, step)
}

/// What the server receives, or else what the client is told.
pub fn send(body: &[u8]) -> Result<Vec<u8>, LocalReply> {
    match begin(body).1 {
        BodyStep::Forward(rewritten) => Ok(rewritten.map_or(body.to_vec(), String::into_bytes)),
        BodyStep::Reply(reply) => Err(reply),
        step => panic!("undecided: {step:?}"),
    }
}

/// The exchange for `request`, once the response's headers have passed.
pub fn awaiting_body(request: &str, media_type: &str) -> Exchange {
    let (mut exchange, step) = begin(request.as_bytes());
    assert_eq!(step, BodyStep::Forward(None));
    pass_head(&mut exchange, media_type);
    exchange
}

/// What the client receives when the server answers `request` in these chunks.
pub fn receive(request: &str, media_type: &str, chunks: &[&[u8]]) -> String {
    relay(awaiting_body(request, media_type), chunks)
}

/// What the server receives of a request in an MCP session, and what the client receives when the
/// server answers with `body`, in which [`ALIAS`] stands for the id that the server saw.
pub fn in_session(request: &str, media_type: &str, body: &str) -> (String, String) {
    let (mut exchange, forwarded) = forwarded_in_session(request);
    let alias = serde_json::from_str::<serde_json::Value>(&forwarded).unwrap()["id"].to_string();
    pass_head(&mut exchange, media_type);
    let received = relay(exchange, &[body.replace(ALIAS, &alias).as_bytes()]);
    (forwarded.replace(&alias, ALIAS), received)
}

pub fn forwarded_in_session(request: &str) -> (Exchange, String) {
    let headers = [(":method", "POST"), (":path", "/"), ("mcp-session-id", "a")].into();
    let (exchange, BodyStep::Forward(Some(forwarded))) = begin_with(headers, request.as_bytes())
    else {
        panic!("{request} was not given an alias");
    };
    (exchange, forwarded)
}

fn pass_head(exchange: &mut Exchange, media_type: &str) {
    let headers = [(":status", "200"), ("content-type", media_type)].into();
    assert_eq!(exchange.on_response_headers(&headers, true), HeadStep::Pass(Vec::new()));
}

fn relay(mut exchange: Exchange, chunks: &[&[u8]]) -> String {
    let mut received = Vec::new();
    for (count, chunk) in (1..).zip(chunks) {
        match exchange.on_response_body(chunk, count == chunks.len()) {
            Release::Unchanged => received.extend_from_slice(chunk),
            Release::Replaced(bytes) => received.extend(bytes),
            Release::Cut => break,
        }
    }
    without_call_ids(&String::from_utf8(received).unwrap())
}

fn without_call_ids(text: &str) -> String {
    const KEY: &str = r#"call_id":""#;
    let is_uuid = |id: &str| id.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    let parts = text.split(KEY).enumerate().map(|(place, part)| match part.split_at_checked(36) {
        Some((id, rest)) if place > 0 && is_uuid(id) => rest,
        _ => part,
    });
    parts.collect::<Vec<_>>().join(KEY)
}
