//! What the filter mended in a call, as it travels beside the [`Check`](crate::Check).

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::MalformedCheck;
use crate::proto::CheckRequest;

const KEY: &str = "repaired";

/// Names fields, escaped and bounded, and never holds values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Repaired {
    /// The JSON Pointers of the first few of `count` mended fields.
    pub fields: Vec<String>,
    pub count: usize,
}

impl Repaired {
    pub fn new(fields: Vec<String>, count: usize) -> Self {
        Self { fields, count }
    }
}

impl fmt::Display for Repaired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.fields.join("`, `"))?;
        match self.count.saturating_sub(self.fields.len()) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

impl CheckRequest {
    /// Says that the call's body is not as the client sent it.
    pub fn mark_repaired(&mut self, repaired: &Repaired) {
        self.set_extension(KEY, serde_json::json!(repaired).to_string());
    }

    pub fn repaired(&self) -> Result<Option<Repaired>, MalformedCheck> {
        self.json_extension(KEY)
    }
}
