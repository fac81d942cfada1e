//! Cedar: a bundle is validated against the catalogs once, then asked about calls and lists.
//!
//! There is no I/O here: the texts of a bundle and the time of a call are passed in.

mod amount;
mod analysis;
mod assessment;
mod bundle;
mod case;
mod cmcp;
mod distinctions;
mod entity_types;
mod evaluate;
mod held;
mod offers;
mod problem;
mod rules;
mod schema;
mod settings;
mod shape;
mod slices;
mod terms;
#[cfg(test)]
mod tests;
mod trial;
mod uri;
mod validate;
mod values;
mod wildcard;
mod within;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::Offer;

pub use amount::{Amount, NoAmount};
pub use assessment::{Assessment, Condition, Standing, Verdict, ids_of, reasons_of};
pub use bundle::{Bundle, WrittenRule};
pub use case::{Callee, Facts};
pub use held::{HeldCatalog, Hints, Resource};
pub use offers::Item;
pub use problem::{Problem, Problems};
pub use rules::Rules;
pub use schema::{cedar_schema, cedar_schema_with};
pub use settings::{OfferRule, PolicySettings};
pub use terms::{Limit, Terms};
pub use trial::{Ruling, Suppositions, Trial};
pub use validate::check_without_catalog;

/// The group of the tools' actions.
const CALL_TOOL: &str = "call_tool";
/// The group of the actions that read a resource or a prompt.
const READ: &str = "toolgate/read";
const READ_ACTIONS: [&str; 2] = [Offer::Resource.action(), Offer::Prompt.action()];
/// The action of a tool that only a break-glass exception admits.
const EXCEPTION: &str = "toolgate/exception";
/// The action of a tool that is itself named `call_tool`, since no action can be its own group.
const TOOL_NAMED_CALL_TOOL: &str = "toolgate/call_tool";

fn action_of(tool: &str) -> &str {
    if tool == CALL_TOOL { TOOL_NAMED_CALL_TOOL } else { tool }
}

fn group_of(action: &str) -> &'static str {
    if READ_ACTIONS.contains(&action) { READ } else { CALL_TOOL }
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
