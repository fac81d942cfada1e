//! Cedar: a bundle is validated against the catalogs once, then asked about calls and lists.
//!
//! There is no I/O here: the texts of a bundle and the time of a call are passed in.

mod analysis;
mod bundle;
mod cmcp;
mod distinctions;
mod entity_types;
mod evaluate;
mod held;
mod problem;
mod rules;
mod schema;
mod shape;
#[cfg(test)]
mod tests;
mod validate;
mod values;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use bundle::Bundle;
pub use evaluate::{Arguments, Callee, Trial, Verdict};
pub use held::{HeldCatalog, Resource};
pub use problem::{Problem, Problems};
pub use rules::Rules;
pub use schema::cedar_schema;
pub use validate::check_without_catalog;

/// The group of all actions.
const CALL_TOOL: &str = "call_tool";
/// The action of a tool that only a break-glass exception admits.
const EXCEPTION: &str = "toolgate/exception";
/// The action of a tool that is itself named `call_tool`, since no action can be its own group.
const TOOL_NAMED_CALL_TOOL: &str = "toolgate/call_tool";

fn action_of(tool: &str) -> &str {
    if tool == CALL_TOOL { TOOL_NAMED_CALL_TOOL } else { tool }
}

/// The operator's part in the Cedar schema.
#[derive(Clone, Debug, Default)]
pub struct PolicyOptions {
    pub claims: BTreeMap<String, ClaimType>,
    pub numbers: Numbers,
    pub callers: Callers,
}

/// The most that proxies can tell of a caller. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Callers {
    Anonymous,
    Named,
    WithClaims,
    #[default]
    WithGroups,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClaimType {
    String,
    Long,
    Bool,
    /// An array of strings. A lone string counts as an array of one, as in `aud`.
    StringSet,
}

/// The Cedar type of an argument whose JSON Schema type is `number`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Numbers {
    #[default]
    Decimal,
    Long,
}
