//! The routes below `/callers`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SuspensionRequest {
    /// For the evidence. The caller is not told it.
    pub reason: Option<String>,
    /// A named operator acts on this person's behalf.
    pub authorized_by: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Suspension {
    pub caller: String,
    pub reason: Option<String>,
    pub suspended_by: Option<String>,
    #[schemars(with = "Time")]
    pub suspended_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SuspensionList {
    pub suspensions: Vec<Suspension>,
}
