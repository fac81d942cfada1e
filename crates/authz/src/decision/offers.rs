//! Decides which of the resources or prompts that a server has listed a caller sees.

use toolgate_policy::{Callee, Rules};
use toolgate_wire::{ErrorCode, Offer};

use super::{Origin, Refusal};

/// The places of the names to hide. It stops early once nobody `is_waiting`.
pub(crate) fn hidden_offers(
    rules: &Rules,
    origin: &Origin,
    offer: Offer,
    names: &[String],
    is_waiting: impl Fn() -> bool,
) -> Result<Vec<usize>, Refusal> {
    let catalog = origin.catalog(rules)?;
    let mut hidden = Vec::new();
    for (place, name) in names.iter().enumerate() {
        if !is_waiting() {
            return Err(ErrorCode::AuthzUnavailable.into());
        }
        let item = rules.item(catalog, &origin.server, offer, name);
        let is_shown =
            item.and_then(|it| rules.could_permit(Callee::of_item(catalog, &it), &origin.caller));
        if is_shown != Ok(true) {
            hidden.push(place);
        }
    }
    Ok(hidden)
}
