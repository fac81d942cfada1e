//! Rules and keys for this crate's tests.

use proptest::test_runner::{Config, RngSeed};
use toolgate_catalog::{Catalog, Options};
use toolgate_evidence::Signer;
use toolgate_policy::{Bundle, PolicyOptions, Rules};

use crate::secrets::Secrets;

/// The example deployment's catalog, under these policies.
pub(crate) fn rules(policies: &str) -> Rules {
    let catalog = Catalog::load(include_str!("../../../catalog/catalog.json"), &Options::default());
    let bundle = Bundle::from_texts([("rules.cedar".into(), policies.into())].into(), Vec::new());
    Rules::new(vec![catalog.unwrap()], &bundle.unwrap(), &PolicyOptions::default()).unwrap()
}

pub(crate) fn secrets(seed: u8) -> Secrets {
    Secrets::of(&Signer::from_pem(&Signer::pem_of([seed; 32]).unwrap()).unwrap()).unwrap()
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
