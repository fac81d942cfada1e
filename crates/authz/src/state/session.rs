//! A caller's labels, and the audit chains that are open for it.
//!
//! Labels belong to the caller. A session is one chain under one catalog and one bundle, so a
//! caller whose proxies hold different catalogs has several at once, all with the same labels.

use serde::{Deserialize, Serialize};
use toolgate_json::{printable, sha256_hex};
use toolgate_policy::Rules;

use super::{Actor, Labels, Refusals};

/// Whose session an entry belongs in.
#[derive(Clone)]
pub(crate) struct Owner {
    pub key: String,
    pub caller: String,
    /// Gives a caller several sessions, where the operator named a claim or a header for that.
    pub partition: Option<String>,
}

impl Owner {
    /// No caller can have it, as theirs are hashes.
    pub const TOOLGATE: &str = "toolgate";

    pub fn new(caller: &str, partition: Option<&str>) -> Self {
        Self {
            key: Self::key_of(caller, partition),
            caller: Self::shown(caller),
            partition: partition.map(|partition| printable(partition, 256)),
        }
    }

    /// A caller's id, as the evidence has it.
    pub fn shown(caller: &str) -> String {
        printable(caller, 512)
    }

    pub fn key_of(caller: &str, partition: Option<&str>) -> String {
        sha256_hex(format!("{}:{caller}{}", caller.len(), partition.unwrap_or_default()))
    }

    /// For what no caller did: exceptions, drift, losses, and requests without an identity.
    pub fn toolgate() -> Self {
        Self { key: Self::TOOLGATE.into(), caller: "(toolgate)".into(), partition: None }
    }
}

/// The terms under which an entry is made. A trace claim covers one set of them.
#[derive(Clone, Copy)]
pub(crate) struct Regime<'a> {
    pub rules: &'a Rules,
    pub catalog_hash: &'a str,
    pub advisory: bool,
}

impl<'a> Regime<'a> {
    /// For what no proxy reported.
    pub fn of(rules: &'a Rules) -> Self {
        Self {
            rules,
            catalog_hash: rules.catalog_hashes().next().unwrap_or_default(),
            advisory: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CallerState {
    pub caller: String,
    #[serde(rename = "scope")]
    pub partition: Option<String>,
    #[serde(flatten)]
    pub labels: Labels,
    pub last_seen: i64,
    pub open: Vec<OpenSession>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusals: Option<Refusals>,
}

impl CallerState {
    pub fn new(owner: &Owner) -> Self {
        Self {
            caller: owner.caller.clone(),
            partition: owner.partition.clone(),
            labels: Labels::default(),
            last_seen: 0,
            open: Vec::new(),
            refusals: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OpenSession {
    pub id: String,
    pub terms: Terms,
    pub length: u64,
    pub tip: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub catalog_hash: String,
    pub bundle_hash: String,
    pub advisory: bool,
}

impl Terms {
    pub fn are(&self, regime: Regime<'_>) -> bool {
        self.catalog_hash == regime.catalog_hash
            && self.bundle_hash == regime.rules.bundle_hash()
            && self.advisory == regime.advisory
    }

    pub fn are_in_force(&self, rules: &Rules) -> bool {
        self.bundle_hash == rules.bundle_hash() && rules.catalog(&self.catalog_hash).is_some()
    }
}

impl From<Regime<'_>> for Terms {
    fn from(Regime { rules, catalog_hash, advisory }: Regime<'_>) -> Self {
        Self {
            catalog_hash: catalog_hash.into(),
            bundle_hash: rules.bundle_hash().into(),
            advisory,
        }
    }
}

/// Why a session ends.
#[derive(Clone, Copy)]
pub(crate) enum Ending<'a> {
    Closed(&'a Actor),
    Reset(&'a Actor),
    Idle,
    Full,
    RulesChanged,
}

impl<'a> Ending<'a> {
    pub fn actor(self) -> Option<&'a Actor> {
        match self {
            Self::Closed(actor) | Self::Reset(actor) => Some(actor),
            Self::Idle | Self::Full | Self::RulesChanged => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Closed(_) => "closed",
            Self::Reset(_) => "reset",
            Self::Idle => "idle",
            Self::Full => "full",
            Self::RulesChanged => "rules_changed",
        }
    }

    pub fn clears_labels(self) -> bool {
        matches!(self, Self::Reset(_) | Self::Idle)
    }
}
