//! The server's tools, and what was approved of them.

use serde_json::{Value, json};
use toolgate_catalog::{Catalog, Options, definition_hash};
use toolgate_json::Document;

/// Stands wherever the filter must remove something.
pub const SECRET: &str = "SECRET";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// May show `amount`, and not `pin`.
    Balance,
    /// May show `pin`, and not `amount`: each of the two checks passes what the other removes.
    Card,
    /// Has no output schema.
    Lookup,
    /// Its result breaks its output schema.
    Faulty,
    /// Is not approved.
    Purge,
}

impl Tool {
    pub const ALL: [Self; 5] = [Self::Balance, Self::Card, Self::Lookup, Self::Faulty, Self::Purge];
    pub const APPROVED: [Self; 4] = [Self::Balance, Self::Card, Self::Lookup, Self::Faulty];
    pub const WORKING: [Self; 3] = [Self::Balance, Self::Card, Self::Lookup];

    pub fn name(self) -> &'static str {
        match self {
            Self::Balance => "balance",
            Self::Card => "card",
            Self::Lookup => "lookup",
            Self::Faulty => "faulty",
            Self::Purge => "purge",
        }
    }

    /// What the server returns.
    pub fn output(self) -> Value {
        match self {
            Self::Balance => json!({ "amount": "12.50", "pin": SECRET }),
            Self::Card => json!({ "amount": SECRET, "pin": "****" }),
            Self::Lookup => json!({ "city": "Oslo" }),
            Self::Faulty | Self::Purge => json!({ "count": SECRET }),
        }
    }

    /// What a client should see of that, or the code of the refusal that it should get.
    pub fn checked_output(self) -> Result<Value, &'static str> {
        match self {
            Self::Balance => Ok(json!({ "amount": "12.50" })),
            Self::Card => Ok(json!({ "pin": "****" })),
            Self::Lookup => Ok(self.output()),
            Self::Faulty => Err("RESPONSE_SCHEMA_VIOLATION"),
            Self::Purge => Err("TOOL_NOT_IN_CATALOG"),
        }
    }

    pub fn is_shown_in(self, result: &Value) -> bool {
        self.checked_output().is_ok_and(|output| result["structuredContent"] == output)
    }

    /// The tool as the server lists it.
    pub fn listing(self) -> Value {
        let description = if self == Self::Purge { SECRET } else { "" };
        let mut listing = self.with_schemas("inputSchema", "outputSchema");
        listing["name"] = self.name().into();
        listing["description"] = description.into();
        listing
    }

    fn catalog_entry(self, transport: &str) -> Value {
        let mut definition = self.with_schemas("input_schema", "output_schema");
        definition["description"] = "".into();
        let hash = definition_hash(Document::parse(&definition.to_string(), 8).unwrap().root());
        let url = format!("http://bank/{transport}");
        json!({
            "tool_name": self.name(),
            "server": { "display_name": "Bank", "transport": transport, "url": url },
            "approved_definition": definition,
            "definition_hash": hash,
            "added_at": "2026-06-01",
            "approved_by": "security",
        })
    }

    fn with_schemas(self, input_key: &str, output_key: &str) -> Value {
        let object_with = |member: &str, kind: &str| json!({ "type": "object", "properties": { member: { "type": kind } } });
        let mut schemas = json!({ input_key: object_with("account", "string") });
        match self {
            Self::Balance => schemas[output_key] = object_with("amount", "string"),
            Self::Card => schemas[output_key] = object_with("pin", "string"),
            Self::Faulty => schemas[output_key] = object_with("count", "integer"),
            Self::Lookup | Self::Purge => {}
        }
        schemas
    }
}

/// The filter's configuration for a listener that leads to the server over this transport.
pub fn configuration(transport: &str) -> String {
    let catalog = json!(Tool::APPROVED.map(|tool| tool.catalog_entry(transport)));
    let loaded = Catalog::load(&catalog.to_string(), &Options::default()).unwrap();
    let identity = json!({ "source": "header", "trusted_header": "x-caller" });
    json!({ "catalog": catalog, "catalog_hash": loaded.hash(), "identity": identity }).to_string()
}
