//! A key without a value reads as no key at all, which for some keys turns a check off. That is
//! what a template's unset variable leaves behind, so it is refused.

use anyhow::{Result, bail};
use serde_json::Value;

const GUARDS: [&str; 18] = [
    "admin_tls",
    "audiences",
    "authz",
    "bundle_hash",
    "ca_file",
    "catalog_hash",
    "client_ca",
    "cors",
    "credential",
    "forward_caller",
    "groups_claim",
    "identity",
    "jwt",
    "module_sha256",
    "policies",
    "public_url",
    "session_claim",
    "tls",
];

/// At the top of the file. For these an empty list is a value.
const LISTS: [&str; 3] = ["detectors", "prompts", "resources"];

/// The keys below these are the operator's own words.
const FREE_FORM: [&str; 5] = ["claims", "labels", "record_arguments", "selector", "sensitivity"];

pub fn refuse(yaml: &str) -> Result<()> {
    let options = serde_saphyr::options! { with_snippet: false };
    let mut file: Value = serde_saphyr::from_str_with_options(yaml, options)?;
    if let Some(keys) = file.as_object_mut() {
        for (implied, by) in [("authz", "policies"), ("identity", "jwt")] {
            if keys.contains_key(by) && keys.get(implied).is_some_and(Value::is_null) {
                keys.remove(implied);
            }
        }
    }
    let empty_list = LISTS.into_iter().find(|key| file.get(key).is_some_and(Value::is_null));
    if let Some(key) = first_empty(&file).or(empty_list.map(str::to_owned)) {
        bail!("`{key}` has no value; give it one, or remove the key to do without it");
    }
    Ok(())
}

fn first_empty(value: &Value) -> Option<String> {
    match value {
        Value::Array(elements) => elements.iter().find_map(first_empty),
        Value::Object(members) => members.iter().find_map(|(key, value)| {
            if GUARDS.contains(&key.as_str()) && is_empty(value) {
                Some(key.clone())
            } else if FREE_FORM.contains(&key.as_str()) {
                None
            } else {
                first_empty(value).map(|below| format!("{key}.{below}"))
            }
        }),
        _ => None,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(elements) => elements.is_empty(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_without_a_value_is_named() {
        for (yaml, key) in [
            ("policies:", "policies"),
            ("catalog_hash: ''", "catalog_hash"),
            ("jwt: ~", "jwt"),
            ("resources:", "resources"),
            ("service:\n  tls: {cert: a, key: b, client_ca: }", "service.tls.client_ca"),
            ("routes: [{server: a}, {server: b, audiences: []}]", "routes.audiences"),
        ] {
            let message = refuse(yaml).unwrap_err().to_string();
            assert!(message.starts_with(&format!("`{key}` has no value")), "{message}");
        }
    }

    #[test]
    fn other_empty_keys_pass() {
        for yaml in [
            "",
            "routes: []",
            "resources: []",
            "authz: {}",
            "policies: p\nauthz:",
            "kubernetes: {selector: {tls: ''}}",
        ] {
            assert!(refuse(yaml).is_ok(), "{yaml}");
        }
    }
}
