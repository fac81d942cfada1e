//! An `approved_definition`: what agents are shown, and what servers are held to.

use serde_json::{Map, Value};
use toolgate_json::{Document, Kind, MAX_DEPTH, Node, canonical, canonical_value, sha256_hex};

use crate::fault::Flaw;
use crate::mirror::{Mirror, find_mirrors};
use crate::{Role, Schema, entry_schema};

/// Each member that a definition can pin: its name in a catalog, and in `tools/list`.
pub const DEFINITION_MEMBERS: [(&str, &str); 8] = [
    ("title", "title"),
    ("description", "description"),
    ("input_schema", "inputSchema"),
    ("output_schema", "outputSchema"),
    ("annotations", "annotations"),
    ("icons", "icons"),
    ("execution", "execution"),
    ("_meta", "_meta"),
];

pub fn definition_hash(approved_definition: Node<'_>) -> String {
    format!("sha256:{}", sha256_hex(canonical(approved_definition)))
}

#[derive(Debug)]
pub struct Definition {
    pub input: Schema,
    pub output: Option<Schema>,
    /// The arguments that clients repeat in `Mcp-Param-*` headers.
    pub mirrors: Vec<Mirror>,
    /// Kept as text, which takes a tenth of the memory of a `Value`.
    listing: String,
}

impl Definition {
    /// Reads a definition that stands alone, as in a break-glass exception.
    pub fn parse(tool_name: &str, json: &str) -> Result<Self, String> {
        let document = Document::parse(json, MAX_DEPTH).map_err(|error| error.to_string())?;
        let describe = |flaw: Flaw| match flaw.field {
            Some(field) => format!("{field}: {}", flaw.message),
            None => flaw.message,
        };
        match entry_schema::DEFINITION.flaws(document.root()).into_iter().next() {
            Some(flaw) => Err(describe(flaw)),
            None => Self::read(tool_name, document.root()).map_err(describe),
        }
    }

    /// Reads a definition whose form has been checked.
    pub(crate) fn read(tool_name: &str, definition: Node<'_>) -> Result<Self, Flaw> {
        let pinned = |name| definition.get(name).filter(|value| !value.is_null());
        let compile = |name, schema: &Value, role| {
            Schema::compile(schema, role).map_err(|error| {
                Flaw::at(definition, &format!("/{name}{}", error.pointer), &error.problem)
            })
        };
        let input = pinned("input_schema").map(Node::to_value).unwrap_or_default();
        let output = pinned("output_schema").map(Node::to_value);

        let mut listing = format!("{{\"name\":{}", Value::from(tool_name));
        for (catalog_name, listed_name) in DEFINITION_MEMBERS {
            if let Some(value) = pinned(catalog_name) {
                listing.extend([",\"", listed_name, "\":", &value.compact()]);
            }
        }
        listing.push('}');

        let mut mirrors = Vec::new();
        find_mirrors(&input, &mut Vec::new(), &mut mirrors);
        Ok(Self {
            input: compile("input_schema", &input, Role::Arguments)?,
            output: output
                .map(|schema| compile("output_schema", &schema, Role::Result))
                .transpose()?,
            mirrors,
            listing,
        })
    }

    /// The tool as a `tools/list` result shows it: its name and pinned members, as written.
    pub fn listing(&self) -> &str {
        &self.listing
    }

    /// Builds the input schema anew on each call.
    pub fn input_schema(&self) -> Value {
        let listing = Document::parse(&self.listing, MAX_DEPTH).ok();
        let schema = listing.as_ref().and_then(|listing| listing.root().get("inputSchema"));
        schema.map(Node::to_value).unwrap_or_default()
    }

    /// The pinned members, by their names in `tools/list`, whose meaning differs in `listed`.
    pub fn drift_from(&self, listed: Node<'_>) -> Vec<&'static str> {
        let Ok(listing) = Document::parse(&self.listing, MAX_DEPTH) else {
            return vec!["name"];
        };
        let differs = |name: &&str| match (listing.root().get(name), listed.get(name)) {
            (None, _) => false,
            (Some(approved), Some(listed)) if !listed.is_null() => {
                approved.raw() != listed.raw() && !same_meaning(approved, listed)
            }
            // A catalog must give a description even where the server gives none.
            (Some(approved), _) => approved.raw() != "\"\"",
        };
        DEFINITION_MEMBERS.into_iter().map(|(_, listed_name)| listed_name).filter(differs).collect()
    }
}

/// Equality that ignores member order, the spelling of numbers and strings, and the order of
/// `required`, `enum` and `type`, which servers often build from unordered sets.
pub fn same_meaning(approved: Node<'_>, listed: Node<'_>) -> bool {
    // Counting first keeps a server from making us build a huge value in memory.
    let plausible = count_values(listed) == count_values(approved);
    plausible && normal_form(approved, false) == normal_form(listed, false)
}

fn count_values(node: Node<'_>) -> usize {
    let children = node.elements().chain(node.members().map(|member| member.value));
    1 + children.map(count_values).sum::<usize>()
}

fn normal_form(node: Node<'_>, unordered: bool) -> Value {
    match node.kind() {
        Kind::Object => {
            let is_set = |name| matches!(name, "required" | "enum" | "type");
            let members =
                node.members().map(|m| (m.name.into(), normal_form(m.value, is_set(m.name))));
            members.collect::<Map<_, _>>().into()
        }
        Kind::Array => {
            let mut elements: Vec<_> = node.elements().map(|e| normal_form(e, false)).collect();
            if unordered {
                elements.sort_by_cached_key(canonical_value);
            }
            elements.into()
        }
        _ => match node.to_value() {
            Value::Number(number) if number.is_f64() => {
                let float = number.as_f64().unwrap_or_default();
                let whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
                if whole { (float as i64).into() } else { float.into() }
            }
            other => other,
        },
    }
}
