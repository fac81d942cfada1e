//! What a configuration must meet, apart from its form.

use toolgate_catalog::Catalog;
use toolgate_detect::Detectors;
use toolgate_json::{MAX_DEPTH, printable};
use toolgate_wire::Offer;

use crate::budget;
use crate::config::{Additions, ConfigError, Limits, PIN_VARIABLE, key_error};

/// A message's index takes up to eight times its size, and a VM has 1 GiB.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_HELD_BYTES: usize = 256 << 20;

pub(super) fn check_pins(
    catalog: &Catalog,
    configured: Option<&str>,
    env: Option<&str>,
) -> Result<(), ConfigError> {
    if configured.or(env).is_none() {
        let remedy = "`toolgate catalog hash` prints the pin";
        let problem = format!("is missing, and {PIN_VARIABLE} is not set. {remedy}");
        return Err(key_error("catalog_hash", problem));
    }
    for (key, pin) in [("catalog_hash", configured), (PIN_VARIABLE, env)] {
        if let Some(pin) = pin.filter(|pin| pin.trim() != catalog.hash()) {
            let pin = printable(pin, 80);
            let actual = catalog.hash();
            let remedy = "Restore the catalog, or pin the new hash if the change was approved";
            let problem = format!(
                "does not match: the pin is {pin}, and the catalog hashes to {actual}. {remedy}"
            );
            return Err(key_error(key, problem));
        }
    }
    Ok(())
}

pub(super) fn check_limits(limits: Limits) -> Result<(), ConfigError> {
    let ranges = [
        ("limits.request_bytes", limits.request_bytes, 1..=MAX_MESSAGE_BYTES),
        ("limits.result_bytes", limits.result_bytes, 1..=MAX_MESSAGE_BYTES),
        ("limits.depth", limits.depth, 3..=MAX_DEPTH),
        ("limits.held_bytes", limits.held_bytes, 1..=MAX_HELD_BYTES),
    ];
    for (key, value, range) in ranges {
        if !range.contains(&value) {
            return Err(key_error(
                key,
                format!("must be from {} to {}", range.start(), range.end()),
            ));
        }
    }
    if budget::room_for_large(limits.held_bytes) < limits.request_bytes.max(limits.result_bytes) {
        let problem = "is too small: seven eighths of it must hold the largest request and the largest result";
        return Err(key_error("limits.held_bytes", problem));
    }
    Ok(())
}

pub(super) fn detectors(
    additions: &Additions,
    catalog: &Catalog,
    has_authorizer: bool,
) -> Result<Detectors, ConfigError> {
    let at_fault = |problem: String| key_error("detectors", problem);
    let detectors = Detectors::new(&additions.detectors).map_err(at_fault)?;
    detectors.check_labels(|label| catalog.vocabulary().rank(label).is_some()).map_err(at_fault)?;
    if !has_authorizer && detectors.configs().any(|detector| detector.label.is_some()) {
        return Err(at_fault(
            "gives a label, which needs policies: the service keeps labels".into(),
        ));
    }
    Ok(detectors)
}

pub(super) fn checked_offers(
    additions: &Additions,
    has_authorizer: bool,
) -> Result<Vec<Offer>, ConfigError> {
    let mut offers = Vec::new();
    for (key, is_set, offer) in [
        ("check_resources", additions.check_resources, Offer::Resource),
        ("check_prompts", additions.check_prompts, Offer::Prompt),
    ] {
        if is_set && !has_authorizer {
            return Err(key_error(key, "needs `authz`, which decides them"));
        }
        offers.extend(is_set.then_some(offer));
    }
    Ok(offers)
}
