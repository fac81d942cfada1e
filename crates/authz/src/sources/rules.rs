//! The rules as other crates see them: made from a [`Bundle`] on disk, and asked offline.

use toolgate_catalog::Catalog;
use toolgate_detect::Detectors;
use toolgate_policy::{
    self as policy, PolicyOptions, PolicySettings, Problem, Problems, Ruling, Suppositions, Trial,
    Verdict,
};

use super::bundle::Bundle;

/// Catalogs, and a bundle that was validated against them.
pub struct Rules(pub(crate) policy::Rules);

impl Rules {
    pub fn new(
        catalogs: Vec<Catalog>,
        bundle: &Bundle,
        options: &PolicyOptions,
    ) -> Result<Self, Problems> {
        policy::Rules::new(catalogs, &bundle.0, options).map(Self)
    }

    pub fn with_settings(
        catalogs: Vec<Catalog>,
        bundle: &Bundle,
        options: &PolicyOptions,
        settings: &PolicySettings,
    ) -> Result<Self, Problems> {
        policy::Rules::with_settings(catalogs, &bundle.0, options, settings).map(Self)
    }

    pub fn detectors(&self) -> &Detectors {
        self.0.detectors()
    }

    /// The groups that enforced rules ask for approval. A group may come more than once.
    pub fn approver_groups(&self) -> impl Iterator<Item = &str> {
        self.0.approver_groups()
    }

    pub fn bundle_hash(&self) -> &str {
        self.0.bundle_hash()
    }

    pub fn catalog_hashes(&self) -> impl Iterator<Item = &str> {
        self.0.catalog_hashes()
    }

    /// The catalog that offline decisions use.
    pub fn first_catalog(&self) -> Option<&Catalog> {
        self.0.first_catalog()
    }

    pub fn options(&self) -> &PolicyOptions {
        self.0.options()
    }

    pub fn warnings(&self) -> &[Problem] {
        self.0.warnings()
    }

    /// Decides offline, under the first catalog.
    /// `None` if neither that catalog nor an exception has the tool.
    pub fn try_out(&self, trial: &Trial<'_>) -> Option<Verdict> {
        self.0.try_out(trial)
    }

    /// For a resource or a prompt, the tool is its action, and an argument has its `uri` or `name`.
    /// The error says what is wrong with the trial.
    pub fn try_out_with(&self, trial: &Trial<'_>, given: &Suppositions) -> Result<Ruling, String> {
        self.0.try_out_with(trial, given)
    }
}
