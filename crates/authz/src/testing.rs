//! Rules for this crate's tests.

use toolgate_catalog::{Catalog, Options};
use toolgate_policy::{Bundle, PolicyOptions, Rules};

/// The example deployment's catalog, under these policies.
pub(crate) fn rules(policies: &str) -> Rules {
    let catalog = Catalog::load(include_str!("../../../catalog/catalog.json"), &Options::default());
    let bundle = Bundle::from_texts([("rules.cedar".into(), policies.into())].into(), Vec::new());
    Rules::new(vec![catalog.unwrap()], &bundle.unwrap(), &PolicyOptions::default()).unwrap()
}
