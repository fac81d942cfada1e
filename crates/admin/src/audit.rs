//! The routes below `/audit`.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    pub session_id: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EntryQuery {
    pub session_id: Option<String>,
    pub caller: Option<String>,
    pub tool: Option<String>,
    pub decision: Option<String>,
    pub call_id: Option<String>,
    /// The id of a policy that decided.
    pub policy: Option<String>,
    /// The id of a shadow rule that would have stopped the call.
    pub shadow: Option<String>,
    #[schemars(with = "Option<Time>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "Option<Time>")]
    pub until: Option<Timestamp>,
    /// The first matches past this position, rather than the newest.
    pub after: Option<i64>,
    /// 100 by default, and 10,000 at most.
    pub limit: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EntryList {
    /// Oldest first.
    pub entries: Vec<FoundEntry>,
    /// Give it as `after` to read on. No entry will ever appear at or before this position.
    pub next: i64,
    /// The newest position in the store.
    pub end: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoundEntry {
    pub position: i64,
    pub entry: Box<RawValue>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PublicKey {
    /// Ed25519, in unpadded base64url.
    pub public_key: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SummaryQuery {
    pub session_id: Option<String>,
    pub caller: Option<String>,
    pub tool: Option<String>,
    pub decision: Option<String>,
    pub call_id: Option<String>,
    pub policy: Option<String>,
    pub shadow: Option<String>,
    #[schemars(with = "Option<Time>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "Option<Time>")]
    pub until: Option<Timestamp>,
}

impl From<SummaryQuery> for EntryQuery {
    fn from(query: SummaryQuery) -> Self {
        let SummaryQuery {
            session_id,
            caller,
            tool,
            decision,
            call_id,
            policy,
            shadow,
            since,
            until,
        } = query;
        let (after, limit) = (None, None);
        Self {
            session_id,
            caller,
            tool,
            decision,
            call_id,
            policy,
            shadow,
            since,
            until,
            after,
            limit,
        }
    }
}

/// The decisions in the matching entries. Names past the first 10,000 count as `(others)`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub total: Tally,
    /// A decision counts for each policy that made it.
    pub policies: BTreeMap<String, Tally>,
    pub tools: BTreeMap<String, Tally>,
    pub callers: BTreeMap<String, Tally>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub allow: u64,
    pub deny: u64,
    pub advisory_deny: u64,
    pub redact: u64,
}

impl Tally {
    pub fn total(self) -> u64 {
        self.allow + self.deny + self.advisory_deny + self.redact
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.allow += other.allow;
        self.deny += other.deny;
        self.advisory_deny += other.advisory_deny;
        self.redact += other.redact;
    }
}
