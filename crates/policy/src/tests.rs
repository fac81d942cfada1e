//! Catalogs and bundles for the tests of this crate.

mod controls;
mod decisions;
mod loading;
mod slicing;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use toolgate_catalog::{Catalog, Options};
use toolgate_json::{Document, MAX_DEPTH, canonical_value, sha256_hex};
use toolgate_wire::Caller;

use crate::{Bundle, ClaimType, PolicyOptions, Problems, Rules, Trial, Verdict};

const FILES: &str = "http://files.example/mcp";
const BANK: &str = "http://bank.example/mcp";
const PERMIT_ALL: &str = "permit (principal, action, resource);";

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn entry(name: &str, url: &str, label: &str, schema: Value) -> Value {
    let definition = json!({"description": "", "input_schema": schema});
    json!({
        "tool_name": name,
        "server": {"display_name": url, "transport": "streamable-http", "url": url},
        "definition_hash": format!("sha256:{}", sha256_hex(canonical_value(&definition))),
        "approved_definition": definition,
        "sensitivity_level": label,
        "compliance_domain": if url == BANK { "financial" } else { "external" },
        "added_at": "2026-01-15T09:00:00Z",
        "approved_by": "security-team",
    })
}

fn entries() -> Vec<Value> {
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let read = object(json!({
        "path": {"type": "string"},
        "limit": {"type": "integer", "default": 10},
        "mode": {"enum": ["text", "binary"]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "note": {"type": ["string", "null"]},
        "range": object(json!({"from": {"type": "integer"}})),
        "either": {"type": ["string", "integer"]},
        "extras": {"type": "object"},
    }));
    let mut pay = object(json!({"amount": {"type": "number"}, "limit": {"type": "integer"}}));
    pay["required"] = json!(["amount"]);
    vec![
        entry("read_file", FILES, "pii", read),
        entry("anything", FILES, "public", json!({"type": "object"})),
        entry("call_tool", FILES, "public", object(json!({}))),
        entry("pay", BANK, "mnpi", pay),
    ]
}

fn load_with(catalogs: &[Vec<Value>], policies: &str) -> Result<Rules, Problems> {
    let catalog = |entries| Catalog::load(&json!(entries).to_string(), &Options::default());
    let catalogs = catalogs.iter().map(|entries| catalog(entries).unwrap()).collect();
    let bundle = Bundle::from_texts([("rules.cedar".into(), policies.into())].into(), Vec::new())?;
    let claims = [("level".into(), ClaimType::Long), ("aud".into(), ClaimType::StringSet)].into();
    Rules::new(catalogs, &bundle, &PolicyOptions { claims, ..PolicyOptions::default() })
}

fn load(policies: &str) -> Result<Rules, Problems> {
    load_with(&[entries()], policies)
}

/// A tool that the catalog lacks is admitted by an exception on the first server.
fn decide_for(
    rules: &Rules,
    caller: &Caller,
    labels: &[String],
    tool: &str,
    arguments: &str,
) -> Verdict {
    let arguments = Document::parse(arguments, MAX_DEPTH).unwrap();
    let exception = rules.first_catalog().unwrap().tool(tool).is_none().then_some(FILES);
    let now = "2026-03-01T12:00:00Z".parse().unwrap();
    let trial = Trial { tool, arguments: Some(arguments.root()), caller, labels, now, exception };
    rules.try_out(&trial).unwrap()
}

fn decide(rules: &Rules, tool: &str, arguments: &str) -> Verdict {
    decide_for(rules, &Caller::anonymous(), &[], tool, arguments)
}
