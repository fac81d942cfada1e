//! A catalog, with what policy needs to know of each of its tools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolgate_catalog::{Catalog, Definition, Tool};

use crate::analysis::Analysis;
use crate::problem::Problem;
use crate::shape::Shape;
use crate::{CALL_TOOL, EXCEPTION, PolicyOptions, READ, READ_ACTIONS, TOOL_NAMED_CALL_TOOL};

pub struct HeldCatalog {
    pub catalog: Catalog,
    pub(crate) tools: BTreeMap<String, ToolRules>,
    /// For each server's URL: the tool with the highest label, and whether any tool needs a BAA.
    most_sensitive: BTreeMap<String, Resource>,
}

pub(crate) struct ToolRules {
    pub resource: Resource,
    pub arguments: Shape,
}

/// A tool as policy sees it.
#[derive(Clone, Debug)]
pub struct Resource {
    pub name: String,
    pub server: String,
    pub server_name: String,
    pub compliance_domain: String,
    pub sensitivity_level: String,
    pub requires_baa: bool,
    pub approved_by: String,
    pub added_at: String,
    pub hints: Hints,
}

/// A tool's pinned annotations, with MCP's defaults.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Hints {
    pub read_only: bool,
    pub destructive: bool,
    pub open_world: bool,
}

impl Default for Hints {
    fn default() -> Self {
        Self::of(None)
    }
}

impl Hints {
    pub fn of(definition: Option<&Definition>) -> Self {
        let hint = |name| definition.and_then(|definition| definition.hint(name));
        let read_only = hint("readOnlyHint").unwrap_or(false);
        Self {
            read_only,
            destructive: !read_only && hint("destructiveHint").unwrap_or(true),
            open_world: hint("openWorldHint").unwrap_or(true),
        }
    }
}

impl HeldCatalog {
    pub(crate) fn new(catalog: Catalog, options: &PolicyOptions) -> Result<Self, Problem> {
        let mut tools = BTreeMap::new();
        for tool in catalog.tools() {
            let name = tool.name.as_str();
            if [EXCEPTION, TOOL_NAMED_CALL_TOOL, READ].contains(&name)
                || READ_ACTIONS.contains(&name)
            {
                let message = format!("the tool name `{}` is reserved", tool.name);
                return Err(Problem::in_file("catalog", message));
            }
            let resource = Resource {
                name: tool.name.clone(),
                server: tool.server.url.clone(),
                server_name: tool.server.display_name.clone(),
                hints: Hints::of(Some(&tool.definition)),
                compliance_domain: tool.compliance_domain.clone(),
                sensitivity_level: tool.sensitivity_level.clone(),
                requires_baa: tool.requires_baa,
                approved_by: tool.approved_by.clone(),
                added_at: tool.added_at.clone(),
            };
            let arguments = input_shape(tool, options);
            tools.insert(tool.name.clone(), ToolRules { resource, arguments });
        }
        let mut most_sensitive = BTreeMap::new();
        let rank = |tool: &Resource| catalog.vocabulary().rank(&tool.sensitivity_level);
        for ToolRules { resource, .. } in tools.values() {
            let most = most_sensitive.entry(resource.server.clone()).or_insert(resource.clone());
            let requires_baa = most.requires_baa || resource.requires_baa;
            if rank(resource) > rank(most) {
                most.clone_from(resource);
            }
            most.requires_baa = requires_baa;
        }
        Ok(Self { catalog, tools, most_sensitive })
    }

    pub(crate) fn most_sensitive_on(&self, server: &str) -> Option<&Resource> {
        self.most_sensitive.get(server)
    }

    /// The tool of that name, if it is approved for `server`.
    pub fn resource(&self, name: &str, server: &str) -> Option<&Resource> {
        self.tool(name).map(|tool| &tool.resource).filter(|tool| tool.server == server)
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.tools.values().map(|tool| &tool.resource)
    }

    pub fn servers(&self) -> impl Iterator<Item = &str> {
        self.resources().map(|tool| tool.server.as_str())
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&ToolRules> {
        self.tools.get(name)
    }

    /// The tools that a policy can apply to.
    pub(crate) fn tools_under<'a>(
        &'a self,
        analysis: &'a Analysis,
    ) -> impl Iterator<Item = &'a ToolRules> {
        let named = analysis.actions.iter().flatten().filter_map(|action| match action.as_str() {
            CALL_TOOL => None,
            TOOL_NAMED_CALL_TOOL => self.tool(CALL_TOOL),
            name => self.tool(name),
        });
        let all = analysis.actions.is_none().then(|| self.tools.values()).into_iter().flatten();
        let server = analysis.server.as_ref();
        named.chain(all).filter(move |tool| server.is_none_or(|url| *url == tool.resource.server))
    }
}

pub(crate) fn input_shape(tool: &Tool, options: &PolicyOptions) -> Shape {
    let definition = &tool.definition;
    let schema = definition.input.corrected().unwrap_or_else(|| definition.input_schema());
    match Shape::of_arguments(&schema, options.numbers) {
        record @ Shape::Record(_) => record,
        _ => Shape::empty(),
    }
}
