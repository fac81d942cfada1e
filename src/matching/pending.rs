//! What a forwarded request may be answered with.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use toolgate_catalog::{Catalog, Tool};
use toolgate_json::{Document, Node};
use toolgate_wire::Exception;

use crate::message::Addressee;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub to: Addressee,
    pub call_id: String,
    pub expect: Expect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Expect {
    /// A result that is neither a tool's nor a list of tools.
    Other,
    ToolResult(Called),
    ToolList(Listing),
    /// A task's state, which may hold its result. `None` if the request names no known task.
    TaskState(Option<Called>),
    /// The answer to a `ping` that went in a refused request's place, to be replaced with this.
    Refusal(String),
    /// Advisory mode let through what it would have refused.
    Anything,
}

/// The tool that a result comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Called {
    pub name: String,
    pub output: Output,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Output {
    Unchecked,
    /// Held to the catalog's definition with this hash.
    Catalog(String),
    /// Held to this definition, from an exception.
    Exception(String),
}

/// What the service said of a `tools/list`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    /// `None` leaves it to the catalog.
    pub permitted: Option<ToolSet>,
    pub drifted: Vec<String>,
    pub exceptions: Vec<Exception>,
}

/// One bit for each tool of one catalog, which keeps a large set within a ledger entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolSet {
    catalog_hash: String,
    base64: String,
}

impl Called {
    pub fn tool(tool: &Tool) -> Self {
        let output = match tool.definition.output {
            Some(_) => Output::Catalog(tool.definition_hash.clone()),
            None => Output::Unchecked,
        };
        Self { name: tool.name.clone(), output }
    }
}

impl ToolSet {
    pub fn new(catalog: &Catalog, names: &[String]) -> Self {
        let mut bits = vec![0_u8; catalog.tools().len().div_ceil(8)];
        for place in names.iter().filter_map(|name| catalog.place_of(name)) {
            if let Some(byte) = bits.get_mut(place / 8) {
                *byte |= 1 << (place % 8);
            }
        }
        Self { catalog_hash: catalog.hash().to_owned(), base64: BASE64_STANDARD.encode(bits) }
    }

    /// A test for names; `None` if the set was made for another catalog.
    pub fn membership<'c>(&self, catalog: &'c Catalog) -> Option<impl Fn(&str) -> bool + use<'c>> {
        let bits = BASE64_STANDARD
            .decode(&self.base64)
            .ok()
            .filter(|_| self.catalog_hash == catalog.hash())?;
        let has = move |place: usize| {
            bits.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1)
        };
        Some(move |name: &str| catalog.place_of(name).is_some_and(&has))
    }
}

impl Pending {
    pub fn is_answered_by(&self, id: Node<'_>) -> bool {
        let Some(asked) = self.to.id.as_deref() else { return false };
        asked == id.raw()
            || Document::parse(asked, 0).is_ok_and(|asked| id.equals(&asked.root().to_value()))
    }

    pub fn tool_name(&self) -> Option<&str> {
        self.called().map(|called| called.name.as_str())
    }

    pub fn called(&self) -> Option<&Called> {
        match &self.expect {
            Expect::ToolResult(called) | Expect::TaskState(Some(called)) => Some(called),
            _ => None,
        }
    }

    /// The tool whose output schema the answer is held to, or nothing.
    pub fn checked_tool(&self) -> &[u8] {
        let checked = self.called().filter(|called| called.output != Output::Unchecked);
        checked.map_or(b"", |called| called.name.as_bytes())
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}
