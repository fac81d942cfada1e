//! What a deployment tells policy besides its catalog.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_detect::Detector;
use toolgate_wire::Offer;

/// Unlike [`PolicyOptions`](crate::PolicyOptions), it can grow without breaking a program that
/// builds one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PolicySettings {
    pub path_arguments: Vec<String>,
    /// By tool.
    pub record_arguments: BTreeMap<String, Vec<String>>,
    pub detectors: Vec<Detector>,
    /// `None` if policy is not asked about them.
    pub resources: Option<Vec<OfferRule>>,
    pub prompts: Option<Vec<OfferRule>>,
}

/// Labels for some of a server's resources or prompts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OfferRule {
    /// A catalog server's `url` or `display_name`. Default: every server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// A URI, or a prompt's name, in which `*` stands for any text.
    #[serde(rename = "match")]
    pub pattern: String,
    /// Default: the server's highest label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sensitivity_level: Option<String>,
    /// Default: the domain that goes with the server's highest label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compliance_domain: Option<String>,
}

impl PolicySettings {
    pub(crate) fn rules_for(&self, offer: Offer) -> Option<&[OfferRule]> {
        match offer {
            Offer::Resource => self.resources.as_deref(),
            Offer::Prompt => self.prompts.as_deref(),
        }
    }

    /// Those that policy is asked about.
    pub(crate) fn offers(&self) -> impl Iterator<Item = Offer> {
        [Offer::Resource, Offer::Prompt].into_iter().filter(|it| self.rules_for(*it).is_some())
    }

    pub(crate) fn offer_rules(&self) -> impl Iterator<Item = (Offer, &OfferRule)> {
        self.offers().flat_map(|offer| {
            self.rules_for(offer).into_iter().flatten().map(move |rule| (offer, rule))
        })
    }
}

/// The deployment's key.
pub(crate) fn key_of(offer: Offer) -> &'static str {
    match offer {
        Offer::Resource => "resources",
        Offer::Prompt => "prompts",
    }
}
