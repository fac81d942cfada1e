//! Any text as a request's query, a redirect's location and a resource's URI, with the `url` crate
//! as the witness.
#![no_main]

#[path = "../../crates/policy/src/uri.rs"]
mod uri;

use std::rc::Rc;

use serde_json::json;
use toolgate_catalog::{Catalog, Options, definition_hash};
use toolgate_filter::{BodyStep, Exchange, Gate, HeadStep, MemoryHost};
use toolgate_json::Document;
use url::Url;

const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

thread_local! {
    static GATE: Rc<Gate> = load();
}

fn load() -> Rc<Gate> {
    let definition = json!({ "description": "", "input_schema": { "type": "object" } });
    let hash = definition_hash(Document::parse(&definition.to_string(), 8).unwrap().root());
    let url = "http://crm/mcp?ro=true";
    let catalog = json!([{
        "tool_name": "find",
        "server": { "display_name": "CRM", "transport": "streamable-http", "url": url },
        "approved_definition": definition,
        "definition_hash": hash,
        "added_at": "2026-06-01",
        "approved_by": "security",
    }]);
    let loaded = Catalog::load(&catalog.to_string(), &Options::default()).unwrap();
    let config = json!({ "catalog": catalog, "exempt_paths": ["/up", "/x/*"] }).to_string();
    let host = Box::new(MemoryHost::default());
    Rc::new(Gate::load(config.as_bytes(), Some(loaded.hash()), host).unwrap())
}

fn own_url() -> Url {
    Url::parse("http://p:81/mcp").unwrap()
}

fn begin(path: &str) -> Exchange {
    let headers = [(":method", "POST"), (":authority", "p:81"), (":path", path)].into();
    let (exchange, step) = Exchange::begin(GATE.with(Rc::clone), headers, true);
    assert_eq!(step, HeadStep::Pass(Vec::new()));
    exchange
}

fn the_approved_parameter_stands_alone(query: &str) {
    let rewrite = begin(&format!("/mcp?{query}")).take_header_rewrites().pop().unwrap();
    let sent = own_url().join(&rewrite.value.unwrap()).unwrap();
    let own = sent.query_pairs().filter(|(name, _)| name.trim().eq_ignore_ascii_case("ro"));
    assert_eq!(Vec::from_iter(own.map(|(_, value)| value)), ["true"], "{sent}");
}

fn a_redirect_stays_guarded(location: &str) {
    let mut exchange = begin("/mcp");
    exchange.take_header_rewrites();
    assert_eq!(exchange.on_request_body(PING.len(), true, || PING.into()), BodyStep::Forward(None));
    let headers = [(":status", "307"), ("location", location)].into();
    if let HeadStep::Reply(_) = exchange.on_response_headers(&headers, false) {
        return;
    }
    let rewritten = exchange.take_header_rewrites().pop().and_then(|rewrite| rewrite.value);
    let next = own_url().join(rewritten.as_deref().unwrap_or(location)).unwrap();
    assert_eq!(next.origin(), own_url().origin());
    let is_below_exempt = next.path().strip_prefix("/x/").is_some_and(|rest| {
        rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'/')
    });
    assert!(next.path() != "/up" && !is_below_exempt, "{next}");
}

fn a_normal_uri_cannot_climb(text: &str) {
    let Ok(normal) = uri::normal(text) else { return };
    assert!(!normal.contains(|it: char| it.is_control() || it == '\\'), "{normal:?}");
    let path = uri::file_path(&normal).unwrap_or_default();
    assert!(path.split('/').all(|segment| segment != ".."), "{normal}");
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    a_normal_uri_cannot_climb(text);
    // Envoy refuses such a header before the filter sees it.
    if !text.contains(|it: char| it.is_ascii_control()) {
        the_approved_parameter_stands_alone(text);
        a_redirect_stays_guarded(text);
    }
});
