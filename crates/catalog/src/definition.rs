//! An `approved_definition`: what agents are shown, and what servers are held to.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;
use toolgate_json::{Document, Kind, MAX_DEPTH, Member, Node, canonical, sha256_hex};

use crate::fault::Flaw;
use crate::meaning::same_meaning;
use crate::mirror::{Mirror, find_mirrors};
use crate::output::{Era, OtherForm};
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

/// The keys of `_meta` that a server may list only to clients with MCP Apps. The second is the
/// older spelling, which the Apps SDK writes too.
const APP_KEYS: [&str; 2] = ["ui", "ui/resourceUri"];

pub fn definition_hash(approved_definition: Node<'_>) -> String {
    format!("sha256:{}", sha256_hex(canonical(approved_definition)))
}

#[derive(Debug)]
pub struct Definition {
    pub input: Schema,
    pub output: Option<Schema>,
    /// The arguments that clients repeat in `Mcp-Param-*` headers.
    pub mirrors: Vec<Mirror>,
    name: String,
    /// Kept as text, which takes a tenth of the memory of a `Value`.
    listing: String,
    /// Each pinned member's name in `tools/list`, and where its value stands in the listing.
    pinned: Vec<(&'static str, Range<usize>)>,
    other_output: Option<Box<OtherForm>>,
    pins_execution: bool,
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
        let pinned = |name| given(definition, name);
        let compile = |name, schema: &Value, role| {
            Schema::compile(schema, role).map_err(|error| {
                Flaw::at(definition, &format!("/{name}{}", error.pointer), &error.problem)
            })
        };
        let input = pinned("input_schema").map(Node::to_value).unwrap_or_default();
        let output = pinned("output_schema").map(Node::to_value);

        let mut listing = format!("{{\"name\":{}", Value::from(tool_name));
        let mut spans = Vec::new();
        for (catalog_name, listed_name) in DEFINITION_MEMBERS {
            if let Some(value) = pinned(catalog_name) {
                listing.extend([",\"", listed_name, "\":"]);
                let start = listing.len();
                listing.push_str(&value.compact());
                spans.push((listed_name, start..listing.len()));
            }
        }
        listing.push('}');

        let mut mirrors = Vec::new();
        find_mirrors(&input, &mut Vec::new(), &mut mirrors);
        Ok(Self {
            input: compile("input_schema", &input, Role::Arguments)?,
            output: output
                .as_ref()
                .map(|schema| compile("output_schema", schema, Role::Result))
                .transpose()?,
            other_output: output.as_ref().and_then(OtherForm::of).map(Box::new),
            pins_execution: pinned("execution").is_some(),
            mirrors,
            name: tool_name.to_owned(),
            listing,
            pinned: spans,
        })
    }

    /// The tool's name on its server, which is the one that agents use.
    pub fn name(&self) -> &str {
        &self.name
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

    pub fn description(&self) -> Option<String> {
        let listing = Document::parse(&self.listing, MAX_DEPTH).ok()?;
        listing.root().get("description")?.as_str().map(Cow::into_owned)
    }

    /// A pinned annotation such as `readOnlyHint`.
    pub fn hint(&self, name: &str) -> Option<bool> {
        let listing = Document::parse(&self.listing, MAX_DEPTH).ok()?;
        listing.root().get("annotations")?.get(name)?.as_bool()
    }

    /// The [listing](Self::listing) in the form in which the server has listed the tool, which is
    /// the form for the client's revision. No text of the server's is in it.
    pub fn listing_like(&self, listed: Node<'_>) -> Cow<'_, str> {
        let drops_execution = self.pins_execution && given(listed, "execution").is_none();
        let other_output = self.other_output.as_ref().zip(given(listed, "outputSchema"));
        let other_output = other_output.and_then(|(other, listed)| other.text_like(listed));
        if !drops_execution && other_output.is_none() {
            return Cow::Borrowed(&self.listing);
        }
        let Ok(listing) = Document::parse(&self.listing, MAX_DEPTH) else {
            return Cow::Borrowed(&self.listing);
        };
        let root = listing.root();
        if let Some(execution) = root.member("execution") {
            execution.set_hidden(drops_execution);
        }
        Cow::Owned(root.rewrite(root.get("outputSchema").zip(other_output).as_slice()))
    }

    /// The form of the output schema that this `structuredContent` is held to.
    pub fn output_for(&self, value: Node<'_>, era: Era) -> Option<&Schema> {
        let approved = self.output.as_ref()?;
        Some(
            self.other_output.as_ref().map_or(approved, |other| other.choose(approved, value, era)),
        )
    }

    /// The pinned members, by their names in `tools/list`, whose meaning differs in `listed`.
    ///
    /// The client's revision has no say, so that no client can have a tool blocked for the others.
    pub fn drift_from(&self, listed: Node<'_>) -> Vec<&'static str> {
        let differs = |(name, span): &&(&str, Range<usize>)| {
            let approved = self.listing.get(span.clone()).unwrap_or_default();
            let listed = given(listed, name);
            let is_verbatim = listed.is_some_and(|listed| listed.is_written_as(approved));
            !is_verbatim
                && !Document::parse(approved, MAX_DEPTH)
                    .is_ok_and(|approved| self.covers(name, approved.root(), listed))
        };
        self.pinned.iter().filter(differs).map(|(name, _)| *name).collect()
    }

    /// Whether a member's approved value covers the listed one.
    fn covers(&self, name: &str, approved: Node<'_>, listed: Option<Node<'_>>) -> bool {
        match (name, listed) {
            (_, Some(listed)) if same_meaning(approved, listed) => true,
            ("_meta", listed) => covers_meta(approved, listed),
            ("outputSchema", Some(listed)) => {
                self.other_output.as_ref().is_some_and(|it| it.text_equal_to(listed).is_some())
            }
            (_, Some(_)) => false,
            // 2026-07-28 has no such member.
            ("execution", None) => true,
            // A catalog must give a description even where the server gives none.
            (_, None) => approved.raw() == "\"\"",
        }
    }
}

fn given<'a>(object: Node<'a>, name: &str) -> Option<Node<'a>> {
    object.get(name).filter(|value| !value.is_null())
}

/// Either side may lack the keys of MCP Apps: the import or this client may not have been shown them.
fn covers_meta(approved: Node<'_>, listed: Option<Node<'_>>) -> bool {
    let is_app_key = |name: &str| APP_KEYS.contains(&name);
    let Some(listed) = listed else {
        return approved.members().all(|member| is_app_key(member.name));
    };
    let is_known =
        |member: Member<'_>| is_app_key(member.name) || approved.get(member.name).is_some();
    let is_kept = |member: Member<'_>| match listed.get(member.name) {
        Some(value) => same_meaning(member.value, value),
        None => is_app_key(member.name),
    };
    // `is_known` goes first, and so bounds the members that `is_kept` searches.
    listed.kind() == Kind::Object
        && listed.members().all(is_known)
        && approved.members().all(is_kept)
}
