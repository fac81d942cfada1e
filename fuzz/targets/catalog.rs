//! Any text as a catalog. Its definition hashes are set right first, so that some load.
#![no_main]

use serde_json::Value;
use toolgate_catalog::{Catalog, Mode, Options, definition_hash};
use toolgate_json::{Document, canonical};

fn sealed(text: &str) -> Option<String> {
    let document = Document::parse(text, 100).ok().filter(|d| d.unportable().is_none())?;
    let hashes = document.root().elements().filter_map(|entry| {
        let hash = definition_hash(entry.get("approved_definition")?);
        Some((entry.get("definition_hash")?, format!("\"{hash}\"")))
    });
    let hashes: Vec<_> = hashes.collect();
    Some(document.root().rewrite_owned(&hashes))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let sealed = sealed(text);
    let load = |text: &str| Catalog::load(text, &Options::default());
    let (catalog, text) = match (load(sealed.as_deref().unwrap_or(text)), &sealed) {
        (Err(error), _) => {
            return assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
        (Ok(catalog), Some(text)) => (catalog, text),
        (Ok(_), None) => return,
    };
    let document = Document::parse(text, 100).unwrap();
    assert_eq!(load(&canonical(document.root())).unwrap().hash(), catalog.hash());

    let entries: Vec<Value> = serde_json::from_str(text).unwrap();
    assert_eq!(entries.len(), catalog.tools().len());
    for entry in entries {
        let definition = &catalog.tool(entry["tool_name"].as_str().unwrap()).unwrap().definition;
        let listed: Value = serde_json::from_str(definition.listing()).unwrap();
        assert_eq!(listed["inputSchema"], entry["approved_definition"]["input_schema"]);
        // The definition serves as a value too, since it shares names with its schema.
        let listing = Document::parse(definition.listing(), 100).unwrap();
        assert!(definition.drift_from(listing.root()).is_empty());
        definition.input.check(listing.root(), Mode::Redact);
    }
});
