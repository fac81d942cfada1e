//! The rules as other crates see them: made from a [`Bundle`] on disk, and asked offline.

use toolgate_catalog::Catalog;
use toolgate_policy::{self as policy, PolicyOptions, Problem, Problems, Trial, Verdict};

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
}
