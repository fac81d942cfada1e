//! The sensitivity of what a caller has read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Labels {
    /// In the order in which they were gained.
    #[serde(rename = "labels")]
    held: Vec<String>,
    /// For a label that only one call has gained: the proof that its next round must bring.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    proofs: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lapsed: Option<Lapsed>,
}

/// Labels that idleness cleared. They come back if the clock that cleared them turns out wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Lapsed {
    labels: Vec<String>,
    due_at: i64,
}

/// The label of a call that goes ahead.
#[derive(Clone, Copy)]
pub(crate) struct Gain<'a> {
    pub label: &'a str,
    /// What a later round of this call will bring.
    pub next_proof: Option<&'a str>,
}

impl<'a> Gain<'a> {
    pub fn of(label: &'a str) -> Self {
        Self { label, next_proof: None }
    }
}

impl Labels {
    pub fn held(&self) -> &[String] {
        &self.held
    }

    /// Without the label that an earlier round of the call with this proof gained.
    pub fn before_call(&self, proof: Option<&str>) -> Vec<String> {
        let is_own = |label: &String| proof.is_some() && self.proof_of(label) == proof;
        self.held.iter().filter(|label| !is_own(label)).cloned().collect()
    }

    pub fn expects(&self, proof: &str) -> bool {
        self.proofs.values().any(|expected| expected == proof)
    }

    /// A proof is good once, and only until another call gains the same label.
    pub fn gain(&mut self, Gain { label, next_proof }: Gain<'_>) {
        if self.held.iter().all(|held| held != label) {
            self.held.push(label.to_owned());
        }
        match next_proof {
            Some(proof) => self.proofs.insert(label.to_owned(), proof.to_owned()),
            None => self.proofs.remove(label),
        };
    }

    /// Returns whether there was anything to clear.
    pub fn lapse(&mut self, due_at: i64) -> bool {
        let labels = std::mem::take(self).held;
        self.lapsed = (!labels.is_empty()).then_some(Lapsed { labels, due_at });
        self.lapsed.is_some()
    }

    pub fn restore_if_early(&mut self, now: i64) {
        let Some(lapsed) = self.lapsed.take_if(|lapsed| now < lapsed.due_at) else { return };
        lapsed.labels.iter().for_each(|label| self.gain(Gain::of(label)));
    }

    fn proof_of(&self, label: &str) -> Option<&str> {
        self.proofs.get(label).map(String::as_str)
    }
}
