//! What a forwarded request may be answered with.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use toolgate_catalog::{Catalog, Tool};
use toolgate_wire::{Exception, Offer};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Expect {
    /// A result that is neither a tool's nor a list of tools.
    Other,
    /// As `Other`, for a resource or a prompt that the authorizer has let this caller read.
    Private,
    ToolResult(Called),
    ToolList(Listing),
    /// A list that the authorizer is to filter.
    Offers(OfferList),
    /// A task's state, which may hold its result. `None` if the request names no known task.
    TaskState(Option<Called>),
    /// The answer to a `ping` that went in a refused request's place, to be replaced with this.
    Refusal(String),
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

/// One bit for each tool of one catalog, which keeps a large set within a table row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolSet {
    catalog_hash: String,
    base64: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum OfferList {
    Resources,
    Templates,
    Prompts,
}

impl OfferList {
    pub fn of_method(method: &str) -> Option<Self> {
        match method {
            "resources/list" => Some(Self::Resources),
            "resources/templates/list" => Some(Self::Templates),
            "prompts/list" => Some(Self::Prompts),
            _ => None,
        }
    }

    pub fn offer(self) -> Offer {
        if self == Self::Prompts { Offer::Prompt } else { Offer::Resource }
    }

    /// The member of the result that holds the list.
    pub fn member(self) -> &'static str {
        match self {
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
            Self::Prompts => "prompts",
        }
    }

    pub fn name_key(self) -> &'static str {
        if self == Self::Templates { "uriTemplate" } else { self.offer().key() }
    }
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
        if self.catalog_hash != catalog.hash() {
            return None;
        }
        let bits = BASE64_STANDARD.decode(&self.base64).ok()?;
        let has = move |place: usize| {
            bits.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1)
        };
        Some(move |name: &str| catalog.place_of(name).is_some_and(&has))
    }
}
