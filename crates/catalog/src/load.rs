//! From a catalog's text to a [`Catalog`], or to all of its faults.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolgate_json::{Document, Kind, MAX_DEPTH, Node, Positions, canonical, printable, sha256_hex};

use crate::fault::Flaw;
use crate::member::text_at;
use crate::overrides::{Overrides, mode_at};
use crate::{
    Catalog, Definition, Fault, LoadError, Mode, Sensitivity, Server, Tool, Vocabulary,
    definition_hash, entry_schema,
};

pub const MAX_CATALOG_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub tool_names: ToolNames,
    pub sensitivity: Sensitivity,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ToolNames {
    /// A name with a capital fails the load, as in cMCP.
    #[default]
    Lowercase,
    /// Names may have capitals.
    Exact,
}

impl Catalog {
    pub fn load(text: &str, options: &Options) -> Result<Self, LoadError> {
        if text.len() > MAX_CATALOG_BYTES {
            let limit = MAX_CATALOG_BYTES >> 20;
            let message = format!("it is larger than {limit} MiB. Split it by server.");
            return Err(LoadError::single(None, message));
        }
        let text = text.trim_start_matches('\u{feff}');
        let document = Document::parse(text, MAX_DEPTH).map_err(|error| {
            let position = Positions::new(text).at(error.offset);
            LoadError::single(Some(position), format!("not valid JSON: {}.", error.problem))
        })?;
        if document.root().kind() != Kind::Array {
            let message = "it is not an array of entries. `toolgate catalog import` makes a catalog from a tool list.";
            return Err(LoadError::single(None, message.into()));
        }
        let mut loader = Loader {
            tool_names: options.tool_names,
            vocabulary: Vocabulary::new(&options.sensitivity)?,
            positions: Positions::new(text),
            names: HashSet::new(),
            listed_names: HashSet::new(),
            servers: BTreeMap::new(),
            tools: Vec::new(),
            faults: Vec::new(),
            warnings: Vec::new(),
        };
        for (number, entry) in (1..).zip(document.root().elements()) {
            loader.add(number, entry);
        }
        loader.finish()
    }
}

struct Loader<'a> {
    tool_names: ToolNames,
    vocabulary: Vocabulary,
    positions: Positions<'a>,
    names: HashSet<String>,
    /// Each with its server's URL.
    listed_names: HashSet<(String, String)>,
    servers: BTreeMap<String, Arc<Server>>,
    tools: Vec<(Tool, Node<'a>)>,
    faults: Vec<Fault>,
    warnings: Vec<Fault>,
}

impl<'a> Loader<'a> {
    fn add(&mut self, number: usize, entry: Node<'a>) {
        let mut flaws = entry_schema::ENTRY.flaws(entry);
        let well_formed = |field: &str| {
            !flaws.iter().any(|flaw| {
                flaw.field.as_deref().is_none_or(|f| f.split('.').next() == Some(field))
            })
        };
        let name = text_at(entry, "tool_name");
        let listed_name = text_at(entry, "server_tool_name").or(name.clone()).unwrap_or_default();
        let server = well_formed("server").then(|| self.server(entry));
        let definition = if well_formed("approved_definition") {
            entry.get("approved_definition")
        } else {
            None
        };
        let definition = definition.map(|node| {
            Definition::read(&listed_name, node).map_err(|flaw| Flaw {
                field: flaw.field.map(|field| format!("approved_definition.{field}")),
                ..flaw
            })
        });
        let server = server.and_then(|read| read.map_err(|flaw| flaws.push(flaw)).ok());
        let definition = definition.and_then(|read| read.map_err(|flaw| flaws.push(flaw)).ok());
        let of_name = name.as_deref().and_then(|name| self.name_flaw(entry, name));
        let of_listed_name =
            server.as_ref().and_then(|server| self.listed_name_flaw(entry, server, listed_name));
        flaws.extend(of_name.or(of_listed_name));
        flaws.extend(hash_flaw(entry));
        flaws.extend(self.label_flaw(entry));

        let label = name.as_deref().map_or(format!("#{number}"), |name| printable(name, 128));
        let mut notes: Vec<_> = flaws.into_iter().map(|flaw| (flaw, true)).collect();
        notes.extend(unenforced(entry).map(|flaw| (flaw, false)));
        notes.extend(corrections(entry, definition.as_ref()).map(|flaw| (flaw, false)));
        notes.sort_by_key(|(flaw, _)| flaw.offset);
        for (Flaw { offset, field, message }, fatal) in notes {
            let position = Some(self.positions.at(offset));
            let list = if fatal { &mut self.faults } else { &mut self.warnings };
            list.push(Fault { position, entry: Some(label.clone()), field, message });
        }

        if let (Some(name), Some(server), Some(definition)) = (name, server, definition) {
            self.tools.push((tool(entry, name, server, definition), entry));
        }
    }

    fn server(&mut self, entry: Node<'_>) -> Result<Arc<Server>, Flaw> {
        let server = Server::read(entry)?;
        let known = self.servers.entry(server.url.clone()).or_insert_with(|| server.clone().into());
        if !known.connects_like(&server) {
            let message =
                "an earlier entry gives this URL another transport or pin. Make them agree.";
            return Err(Flaw::at(entry, "/server", message));
        }
        Ok(Arc::clone(known))
    }

    fn name_flaw(&mut self, entry: Node<'_>, name: &str) -> Option<Flaw> {
        let message = if !self.names.insert(name.to_owned()) {
            "an earlier entry has this name. Remove one or, if two servers share the name, import one of them with `--prefix`."
        } else if self.tool_names == ToolNames::Lowercase && name.chars().any(char::is_uppercase) {
            "has capitals. Set `tool_names: exact` if the server spells it so."
        } else {
            return None;
        };
        Some(Flaw::at(entry, "/tool_name", message))
    }

    fn listed_name_flaw(&mut self, entry: Node<'_>, server: &Server, name: String) -> Option<Flaw> {
        if name.is_empty() || self.listed_names.insert((server.url.clone(), name)) {
            return None;
        }
        let message = "an earlier entry approves the same tool of the same server. Remove one.";
        Some(Flaw::at(entry, "/server_tool_name", message))
    }

    fn label_flaw(&self, entry: Node<'_>) -> Option<Flaw> {
        let label = text_at(entry, "sensitivity_level")?;
        self.vocabulary.rank(&label).is_none().then(|| {
            let known: Vec<_> = self.vocabulary.labels().map(|(label, _)| label).collect();
            let label = printable(&label, 64);
            let known = known.join(", ");
            let message = format!(
                "unknown label `{label}`. Add it to `sensitivity.vocabulary`, or use: {known}."
            );
            Flaw::at(entry, "/sensitivity_level", message)
        })
    }

    fn finish(mut self) -> Result<Catalog, LoadError> {
        if !self.faults.is_empty() {
            return Err(LoadError { faults: self.faults });
        }
        self.tools.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        let entries: Vec<_> = self.tools.iter().map(|(_, entry)| canonical(*entry)).collect();
        let overrides = self.tools.iter().map(|(_, entry)| Overrides::read(*entry)).collect();
        let tools: Vec<_> = self.tools.into_iter().map(|(tool, _)| tool).collect();
        let mut listed_places = foldhash::HashMap::<_, foldhash::HashMap<_, _>>::default();
        for (place, tool) in tools.iter().enumerate() {
            let of_server = listed_places.entry(tool.server.url.clone()).or_default();
            of_server.insert(tool.definition.name().to_owned(), place);
        }
        Ok(Catalog {
            listed_places,
            overrides,
            hash: format!("sha256:{}", sha256_hex(format!("[{}]", entries.join(",")))),
            places: tools.iter().map(|tool| tool.name.clone()).zip(0..).collect(),
            tools,
            servers: self.servers.into_values().collect(),
            vocabulary: self.vocabulary,
            warnings: self.warnings,
        })
    }
}

fn tool(entry: Node<'_>, name: String, server: Arc<Server>, definition: Definition) -> Tool {
    let text = |field, default: &str| text_at(entry, field).unwrap_or_else(|| default.to_owned());
    Tool {
        name,
        server,
        definition,
        definition_hash: text("definition_hash", ""),
        compliance_domain: text("compliance_domain", "external"),
        requires_baa: entry.get("requires_baa").and_then(Node::as_bool).unwrap_or(false),
        sensitivity_level: text("sensitivity_level", "public"),
        added_at: text("added_at", ""),
        approved_by: text("approved_by", ""),
        mode: mode_at(entry, "schema_validation_mode").unwrap_or(Mode::Redact),
    }
}

fn hash_flaw(entry: Node<'_>) -> Option<Flaw> {
    let actual = definition_hash(entry.get("approved_definition")?);
    (text_at(entry, "definition_hash")? != actual).then(|| {
        let message = format!(
            "does not match the definition, which hashes to {actual}. If the change was approved, run `toolgate catalog seal`."
        );
        Flaw::at(entry, "/definition_hash", message)
    })
}

/// Where the entry's schemas could not be read as they are written.
fn corrections(entry: Node<'_>, definition: Option<&Definition>) -> impl Iterator<Item = Flaw> {
    let input = definition.map(|definition| ("input_schema", &definition.input));
    let output = definition.and_then(|it| Some(("output_schema", it.output.as_ref()?)));
    input.into_iter().chain(output).flat_map(move |(name, schema)| {
        schema.corrections().iter().map(move |note| {
            Flaw::at(entry, &format!("/approved_definition/{name}{}", note.pointer), &note.problem)
        })
    })
}

/// What cMCP would enforce of this entry, and Envoy cannot.
fn unenforced(entry: Node<'_>) -> impl Iterator<Item = Flaw> {
    const SPAWN: &str = "a command in a catalog is never run. Give it as `command` under `routes` in toolgate.yaml.";
    const PROVENANCE: &str = "Envoy cannot verify provenance, so this is not enforced.";
    let in_server = |name| entry.get("server").and_then(|server| server.get(name)).is_some();
    [
        (in_server("spawn"), "/server/spawn", SPAWN),
        (in_server("provenance"), "/server/provenance", PROVENANCE),
        (entry.get("provenance").is_some(), "/provenance", PROVENANCE),
    ]
    .into_iter()
    .filter(|(applies, ..)| *applies)
    .map(move |(_, pointer, message)| Flaw::at(entry, pointer, message))
}
