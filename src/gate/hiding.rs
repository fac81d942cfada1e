//! A finding names fields, and a client or a server chooses those names. So one can be a match.

use toolgate_detect::Detectors;
use toolgate_wire::{Finding, Repaired};

pub(crate) fn in_finding(detectors: &Detectors, finding: &Finding) -> Finding {
    let mut finding = finding.clone();
    match &mut finding {
        Finding::Refused { reason, .. } | Finding::Logged { reason, .. } => hide(detectors, reason),
        Finding::Redacted { fields, .. } => fields.iter_mut().for_each(|it| hide(detectors, it)),
    }
    finding
}

pub(crate) fn in_repaired(detectors: &Detectors, repaired: &Repaired) -> Repaired {
    let mut repaired = repaired.clone();
    repaired.fields.iter_mut().for_each(|field| hide(detectors, field));
    repaired
}

fn hide(detectors: &Detectors, text: &mut String) {
    *text = detectors.hide(text).into_owned();
}
