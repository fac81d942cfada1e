use std::sync::Arc;

// A quick hash is safe here, since no client chooses a key.
use foldhash::HashMap;

use crate::overrides::{OnDrift, Overrides};
use crate::{Definition, Fault, Mode, Server, Vocabulary};

/// A catalog that loaded whole; see [`Catalog::load`].
#[derive(Debug)]
pub struct Catalog {
    pub(crate) hash: String,
    pub(crate) tools: Vec<Tool>,
    /// In the order of `tools`.
    pub(crate) overrides: Vec<Overrides>,
    pub(crate) places: HashMap<String, usize>,
    /// By a server's URL, and then by the name that this server lists.
    pub(crate) listed_places: HashMap<String, HashMap<String, usize>>,
    pub(crate) servers: Vec<Arc<Server>>,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) warnings: Vec<Fault>,
}

/// An entry, with its defaults filled in.
#[derive(Debug)]
pub struct Tool {
    pub name: String,
    pub server: Arc<Server>,
    pub definition: Definition,
    pub definition_hash: String,
    pub compliance_domain: String,
    pub requires_baa: bool,
    pub sensitivity_level: String,
    pub added_at: String,
    pub approved_by: String,
    pub mode: Mode,
}

impl Catalog {
    /// `sha256:` and the hex digest of the canonical entries, sorted by name.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Sorted by name, so a tool's place is the same wherever this catalog is loaded.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.get(self.place_of(name)?)
    }

    /// The tool that this server lists under this name, which need not be its `tool_name`.
    pub fn listed_tool(&self, server: &Server, listed_name: &str) -> Option<&Tool> {
        self.tools.get(*self.listed_places.get(&server.url)?.get(listed_name)?)
    }

    /// The tool's place in [`tools`](Self::tools).
    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    /// The mode for the tool's results. [`Tool::mode`] is the one for its arguments.
    pub fn result_mode(&self, tool: &Tool) -> Mode {
        self.overrides_of(tool).and_then(|overrides| overrides.result_mode).unwrap_or(tool.mode)
    }

    /// `None` leaves it to the deployment.
    pub fn on_drift(&self, tool: &Tool) -> Option<OnDrift> {
        self.overrides_of(tool)?.on_drift
    }

    fn overrides_of(&self, tool: &Tool) -> Option<&Overrides> {
        self.overrides.get(self.place_of(&tool.name)?)
    }

    /// Sorted by URL.
    pub fn servers(&self) -> &[Arc<Server>] {
        &self.servers
    }

    /// The server with this URL, or else the only one with this display name.
    pub fn server(&self, url_or_name: &str) -> Option<&Arc<Server>> {
        self.servers.iter().find(|server| server.url == url_or_name).or_else(|| {
            let mut named = self.servers.iter().filter(|server| server.display_name == url_or_name);
            match (named.next(), named.next()) {
                (Some(only), None) => Some(only),
                _ => None,
            }
        })
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    /// What the catalog asks for that Envoy cannot enforce.
    pub fn warnings(&self) -> &[Fault] {
        &self.warnings
    }
}
