use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolgate_json::printable;

use crate::LoadError;

const BUILT_IN: [(&str, u32); 7] = [
    ("public", 0),
    ("internal", 1),
    ("confidential", 2),
    ("pii", 3),
    ("hipaa_phi", 4),
    ("mnpi", 4),
    ("trade_secret", 4),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Sensitivity {
    /// Labels to add to the built-in ones, with their ranks.
    pub vocabulary: BTreeMap<String, u32>,
}

/// Every sensitivity label that a catalog may use, with its rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vocabulary(BTreeMap<String, u32>);

impl Vocabulary {
    pub fn new(sensitivity: &Sensitivity) -> Result<Self, LoadError> {
        let mut ranks = BTreeMap::from(BUILT_IN.map(|(label, rank)| (label.to_owned(), rank)));
        for (label, rank) in &sensitivity.vocabulary {
            if ranks.insert(label.clone(), *rank).is_some() {
                let label = printable(label, 64);
                let message = format!(
                    "sensitivity.vocabulary redefines the built-in label `{label}`. Remove it there."
                );
                return Err(LoadError::single(None, message));
            }
        }
        Ok(Self(ranks))
    }

    pub fn rank(&self, label: &str) -> Option<u32> {
        self.0.get(label).copied()
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0.iter().map(|(label, rank)| (label.as_str(), *rank))
    }
}
