//! Resources and prompts: each caller gets only those that it may use.

use toolgate_json::{Document, Kind, MAX_DEPTH, Node};

use super::checked::Checked;
use super::shape::{refuse_case_variants, refuse_foreign};
use super::withheld::unreadable;
use crate::matching::OfferList;
use crate::message::{Addressee, Refusal};

/// A shared cache would hand what one caller has read to another, without a decision.
pub(super) fn private(result: Node<'_>) -> Result<Checked<'_>, Refusal> {
    refuse_foreign(result, &[])?;
    refuse_case_variants(result, &["cacheScope"])?;
    let replacement = match (result.get("cacheScope"), result.get("ttlMs")) {
        (Some(scope), _) => Some((scope, r#""private""#.to_owned())),
        (None, Some(ttl)) => Some((ttl, format!(r#"{},"cacheScope":"private""#, ttl.raw()))),
        (None, None) => None,
    };
    Ok(Checked { replacements: replacement.map(|it| vec![it]), finding: None })
}

/// What to ask the authorizer about.
pub(super) fn names(list: OfferList, result: Node<'_>) -> Result<Vec<String>, Refusal> {
    refuse_foreign(result, &[])?;
    refuse_case_variants(result, &[list.member(), "cacheScope"])?;
    let name = |item: Node<'_>| Some(item.get(list.name_key())?.as_str()?.into_owned());
    let names = items(list, result)?.elements().map(name).collect::<Option<_>>();
    names.ok_or_else(|| unreadable(&format!("it lists something without a `{}`", list.name_key())))
}

/// The message without the items at the `hidden` places.
pub(super) fn without(
    list: OfferList,
    message: &str,
    hidden: &[usize],
    to: &Addressee,
) -> Result<String, Refusal> {
    let document = Document::parse(message, MAX_DEPTH).map_err(|_| unreadable("it is not JSON"))?;
    let root = document.root();
    let result = root.get("result").unwrap_or(root);
    let items = items(list, result)?;
    let mut hidden = hidden.to_vec();
    hidden.sort_unstable();
    let shown = items.elements().enumerate().filter(|(at, _)| hidden.binary_search(at).is_err());
    let shown: Vec<_> = shown.map(|(_, item)| item.raw()).collect();
    let replacements = super::list::private_list(result, items, &shown.join(","), to);
    Ok(root.rewrite_owned(&replacements))
}

fn items(list: OfferList, result: Node<'_>) -> Result<Node<'_>, Refusal> {
    let items = result.get(list.member()).filter(|items| items.kind() == Kind::Array);
    items.ok_or_else(|| unreadable(&format!("its `{}` is not an array", list.member())))
}
