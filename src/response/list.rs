//! A `tools/list` result, cut down to approved definitions.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use toolgate_catalog::{Definition, Tool};
use toolgate_json::{Kind, Node, printable};
use toolgate_wire::{ErrorCode, Exception, Finding};

use super::result::Checked;
use super::shape::{refuse_case_variants, refuse_foreign};
use super::withheld::{catalog_changed, unreadable};
use crate::gate::{Context, drift};
use crate::matching::Listing;
use crate::message::{Addressee, Refusal};

pub(super) fn check<'a>(
    context: &Context,
    listing: &Listing,
    result: Node<'a>,
    to: &Addressee,
) -> Result<Checked<'a>, Refusal> {
    refuse_foreign(result, &["tools"])?;
    refuse_case_variants(result, &["cacheScope"])?;
    let tools = result.get("tools").filter(|tools| tools.kind() == Kind::Array);
    let tools = tools.ok_or_else(|| unreadable("its `tools` is not an array"))?;
    let permitted =
        listing.permitted.as_ref().map(|set| set.membership(&context.settings().catalog));
    let permitted = permitted.map(|test| test.ok_or_else(catalog_changed)).transpose()?;

    let drifted = find_drift(context, listing, tools);
    let mut seen = HashSet::new();
    let mut shown = Vec::new();
    for (name, listed) in named(tools) {
        let exception = listing.exceptions.iter().find(|exception| exception.tool == name);
        let tool = context.tool(&name);
        if (tool.is_none() && exception.is_none()) || !seen.insert(name.clone()) {
            continue;
        }
        let blocked =
            drifted.contains_key(&*name) && context.settings().blocks_drift && exception.is_none();
        shown.extend(match tool {
            Some(_) if blocked || permitted.as_ref().is_some_and(|permits| !permits(&name)) => None,
            Some(tool) => Some(Cow::Borrowed(tool.definition.listing())),
            None => exception.and_then(|exception| excepted(exception, listed)),
        });
    }

    let mut text = format!("[{}]", shown.join(","));
    let mut replacements = Vec::new();
    // One caller's list must not be served to another from a cache.
    match result.get("cacheScope") {
        _ if permitted.is_none() => {}
        Some(cache_scope) => replacements.push((cache_scope, r#""private""#.to_owned())),
        None if to.typed_results || result.get("ttlMs").is_some() => {
            text.push_str(r#","cacheScope":"private""#)
        }
        None => {}
    }
    replacements.push((tools, text));
    // Under `block`, the service enters drift in the audit chain as it learns of it.
    let logged = !drifted.is_empty() && !context.settings().blocks_drift;
    Ok(Checked {
        replacements: Some(replacements),
        finding: logged.then(|| drift_finding(&drifted)),
    })
}

fn named(tools: Node<'_>) -> impl Iterator<Item = (Cow<'_, str>, Node<'_>)> {
    tools.elements().filter_map(|listed| Some((listed.get("name")?.as_str()?, listed)))
}

/// The catalog tools that the list contradicts, each with a member that differs.
fn find_drift<'s>(
    context: &'s Context,
    listing: &Listing,
    tools: Node<'_>,
) -> HashMap<&'s str, &'static str> {
    // A tool that is listed twice has drifted if either differs.
    let mut listed_tools: HashMap<&str, (&Tool, Option<&str>)> = HashMap::new();
    for (name, listed) in named(tools) {
        let Some(tool) = context.tool(&name) else { continue };
        let (_, member) = listed_tools.entry(&tool.name).or_insert((tool, None));
        *member = member.or_else(|| tool.definition.drift_from(listed).first().copied());
    }
    let service_blocks: HashSet<_> = listing.drifted.iter().collect();
    for (tool, member) in listed_tools.values() {
        drift::observe(context, tool, *member, service_blocks.contains(&tool.name));
    }
    listed_tools.into_iter().filter_map(|(name, (_, member))| Some((name, member?))).collect()
}

/// An operator who gave no definition has admitted the server's own.
fn excepted<'a>(exception: &Exception, listed: Node<'a>) -> Option<Cow<'a, str>> {
    match &exception.definition {
        Some(json) => {
            Some(Definition::parse(&exception.tool, json).ok()?.listing().to_owned().into())
        }
        None => refuse_case_variants(listed, &["name"]).ok().map(|()| listed.raw().into()),
    }
}

fn drift_finding(drifted: &HashMap<&str, &str>) -> Finding {
    let mut changes: Vec<_> =
        drifted.iter().map(|(tool, member)| format!("`{member}` of `{tool}`")).collect();
    changes.sort();
    let reason =
        format!("the list differs from the catalog in {}", printable(&changes.join(", "), 500));
    Finding::Logged { code: ErrorCode::CatalogDrift, reason }
}
