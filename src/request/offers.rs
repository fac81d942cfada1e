//! Requests about resources and prompts, where the service decides those.

use toolgate_json::{Kind, Node};
use toolgate_wire::{Offer, Purpose};

use super::draft::{Draft, Matter};
use super::envelope::Envelope;
use crate::gate::Context;
use crate::matching::{Expect, OfferList};
use crate::message::{INVALID_PARAMS, Refusal, case_variant};

const SUBSCRIPTIONS: &str = "resourceSubscriptions";
const MAX_NAMES: usize = 100;
const MAX_NAME_BYTES: usize = 8 << 10;

/// `None` for a request that needs no decision.
pub(super) fn screen(
    context: &Context,
    message: &Envelope<'_>,
    method: &str,
) -> Result<Option<Draft>, Refusal> {
    let checked = &context.settings().checked_offers;
    if checked.is_empty() {
        return Ok(None);
    }
    if let Some(list) = OfferList::of_method(method) {
        let is_filtered = checked.contains(&list.offer()) && !context.settings().advisory;
        return Ok(is_filtered.then(|| Draft::new(Matter::Other, Expect::Offers(list))));
    }
    let (offer, purpose, holder) = match method {
        "resources/read" => (Offer::Resource, Purpose::Read, message.params),
        "prompts/get" => (Offer::Prompt, Purpose::Read, message.params),
        "resources/subscribe" => (Offer::Resource, Purpose::Subscribe, message.params),
        "completion/complete" => {
            let reference = exact(message.params, "ref")?;
            (offer_of(reference)?, Purpose::Complete, reference)
        }
        "subscriptions/listen" if checked.contains(&Offer::Resource) => return listen(message),
        _ => return Ok(None),
    };
    if !checked.contains(&offer) {
        return Ok(None);
    }
    let names = vec![name(exact(holder, offer.key())?, offer.key())?];
    Ok(Some(Draft::new(Matter::Use { offer, purpose, names }, Expect::Private)))
}

fn listen(message: &Envelope<'_>) -> Result<Option<Draft>, Refusal> {
    let notifications = exact(message.params, "notifications")?;
    if exact(notifications, "resource_subscriptions")?.is_some() {
        return Err(invalid(format!("write `resource_subscriptions` as `{SUBSCRIPTIONS}`")));
    }
    let Some(uris) = exact(notifications, SUBSCRIPTIONS)? else { return Ok(None) };
    if uris.kind() != Kind::Array || uris.elements().nth(MAX_NAMES).is_some() {
        return Err(invalid(format!("`{SUBSCRIPTIONS}` must list at most {MAX_NAMES} URIs")));
    }
    let names: Vec<_> =
        uris.elements().map(|uri| name(Some(uri), "uri")).collect::<Result<_, _>>()?;
    if names.is_empty() {
        return Ok(None);
    }
    let matter = Matter::Use { offer: Offer::Resource, purpose: Purpose::Subscribe, names };
    Ok(Some(Draft::new(matter, Expect::Other)))
}

fn offer_of(reference: Option<Node<'_>>) -> Result<Offer, Refusal> {
    match exact(reference, "type")?.and_then(Node::as_str).as_deref() {
        Some("ref/resource") => Ok(Offer::Resource),
        Some("ref/prompt") => Ok(Offer::Prompt),
        _ => Err(invalid("`params.ref.type` must be `ref/resource` or `ref/prompt`".into())),
    }
}

/// A member that no server can take another for.
fn exact<'a>(object: Option<Node<'a>>, key: &'static str) -> Result<Option<Node<'a>>, Refusal> {
    let Some(object) = object else { return Ok(None) };
    match case_variant(object, &[key]) {
        Some(_) => Err(invalid(format!("a key differs from `{key}` only by case"))),
        None => Ok(object.get(key).filter(|value| !value.is_null())),
    }
}

fn name(value: Option<Node<'_>>, key: &str) -> Result<String, Refusal> {
    let name = value.and_then(Node::as_str).filter(|name| name.len() <= MAX_NAME_BYTES);
    name.map(Into::into).ok_or_else(|| {
        invalid(format!("`{key}` must be a string of at most {MAX_NAME_BYTES} bytes"))
    })
}

fn invalid(rule: String) -> Refusal {
    Refusal::invalid(rule).with_rpc_code(INVALID_PARAMS)
}
