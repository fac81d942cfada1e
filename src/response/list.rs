//! A `tools/list` result, cut down to approved definitions.

use std::borrow::Cow;

// Only names that an operator has approved become keys, so a quick hash is safe.
use foldhash::{HashMap, HashSet};
use toolgate_catalog::{Definition, Tool};
use toolgate_json::{Kind, Node, printable};
use toolgate_wire::{ErrorCode, Exception, Finding};

use super::checked::Checked;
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

    let listed_tools: Vec<_> =
        tools.elements().filter_map(|it| Listed::read(context, it)).collect();
    let drifted = find_drift(context, listing, &listed_tools);
    let mut seen = HashSet::default();
    let mut shown = Vec::new();
    for Listed { name, tool, definition: listed } in listed_tools {
        let name = match tool {
            Some(tool) => Cow::Borrowed(tool.name.as_str()),
            // The approved tool's exception is not for one that the server lists under its name.
            None if context.tool(&name).is_some() => continue,
            None => name,
        };
        let exception = listing.exceptions.iter().find(|exception| exception.tool == name);
        if (tool.is_none() && exception.is_none()) || !seen.insert(name.clone()) {
            continue;
        }
        let blocked =
            drifted.get(&*name).is_some_and(|change| change.blocks) && exception.is_none();
        shown.extend(match tool {
            Some(_) if blocked || permitted.as_ref().is_some_and(|permits| !permits(&name)) => None,
            Some(tool) => Some(tool.definition.listing_like(listed)),
            None => exception.and_then(|exception| excepted(exception, listed)),
        });
    }

    let replacements = match permitted {
        Some(_) => private_list(result, tools, &shown.join(","), to),
        None => vec![(tools, array_of(&shown))],
    };
    Ok(Checked { replacements: Some(replacements), finding: drift_finding(&drifted) })
}

/// Puts `items` in the `list` of a result. One caller's list must not be served to another from a
/// cache.
pub(super) fn private_list<'a>(
    result: Node<'a>,
    list: Node<'a>,
    items: &str,
    to: &Addressee,
) -> Vec<(Node<'a>, String)> {
    match result.get("cacheScope") {
        Some(scope) => vec![(scope, r#""private""#.to_owned()), (list, format!("[{items}]"))],
        None if to.typed_results || result.get("ttlMs").is_some() => {
            vec![(list, format!(r#"[{items}],"cacheScope":"private""#))]
        }
        None => vec![(list, format!("[{items}]"))],
    }
}

/// How a list contradicts a tool's approved definition.
struct Change {
    member: &'static str,
    blocks: bool,
}

/// A tool as its server lists it.
struct Listed<'a> {
    name: Cow<'a, str>,
    tool: Option<&'a Tool>,
    definition: Node<'a>,
}

impl<'a> Listed<'a> {
    fn read(context: &'a Context, definition: Node<'a>) -> Option<Self> {
        let name = definition.get("name")?.as_str()?;
        Some(Self { tool: context.listed_tool(&name), name, definition })
    }
}

fn array_of(items: &[Cow<'_, str>]) -> String {
    let mut text =
        String::with_capacity(2 + items.iter().map(|item| item.len() + 1).sum::<usize>());
    text.push('[');
    for (place, item) in items.iter().enumerate() {
        text.push_str(if place > 0 { "," } else { "" });
        text.push_str(item);
    }
    text.push(']');
    text
}

/// The catalog tools that the list contradicts.
fn find_drift<'s>(
    context: &'s Context,
    listing: &Listing,
    tools: &[Listed<'s>],
) -> HashMap<&'s str, Change> {
    // A tool that is listed twice has drifted if either differs.
    let mut listed_tools: HashMap<&str, (&Tool, Option<&str>)> = HashMap::default();
    for listed in tools {
        let Some(tool) = listed.tool else { continue };
        let (_, member) = listed_tools.entry(&tool.name).or_insert((tool, None));
        *member = member.or_else(|| tool.definition.drift_from(listed.definition).first().copied());
    }
    let service_blocks: HashSet<_> = listing.drifted.iter().collect();
    for (tool, member) in listed_tools.values() {
        drift::observe(context, tool, *member, service_blocks.contains(&tool.name));
    }
    let changes = listed_tools.into_iter().filter_map(|(name, (tool, member))| {
        Some((name, Change { member: member?, blocks: drift::blocks(context, tool) }))
    });
    changes.collect()
}

/// An operator who gave no definition has admitted the server's own.
fn excepted<'a>(exception: &Exception, listed: Node<'a>) -> Option<Cow<'a, str>> {
    match &exception.definition {
        Some(json) => {
            let definition = Definition::parse(&exception.tool, json).ok()?;
            Some(definition.listing_like(listed).into_owned().into())
        }
        None => refuse_case_variants(listed, &["name"]).ok().map(|()| listed.raw().into()),
    }
}

/// Leaves out the blocks, which the service enters in the audit chain as it learns of them.
fn drift_finding(drifted: &HashMap<&str, Change>) -> Option<Finding> {
    let logged = drifted.iter().filter(|(_, change)| !change.blocks);
    let mut changes: Vec<_> =
        logged.map(|(tool, change)| format!("`{}` of `{tool}`", change.member)).collect();
    if changes.is_empty() {
        return None;
    }
    changes.sort();
    let reason =
        format!("the list differs from the catalog in {}", printable(&changes.join(", "), 500));
    Some(Finding::Logged { code: ErrorCode::CatalogDrift, reason })
}
