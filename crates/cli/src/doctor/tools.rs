//! Are the approved tools listed as they were approved, and no others?

use std::collections::HashSet;

use anyhow::Result;
use toolgate_catalog::{DEFINITION_MEMBERS, Definition};
use toolgate_json::{Document, MAX_DEPTH};

use super::{Agent, Expected, Verdict, Visit};
use crate::json::Json;
use crate::text::{counted, shown};

const MAX_NAMES: usize = 20;

/// Names that are safe for a terminal.
#[derive(Default)]
struct Differences {
    unapproved: Vec<String>,
    changed: Vec<String>,
    missing: Vec<String>,
    /// How many approved tools are listed.
    listed: usize,
}

pub fn check(agent: &Agent, visit: &Visit, expected: &Expected<'_>) -> Result<Verdict> {
    Ok(match &visit.list {
        Ok(tools) if tools.is_empty() => empty(visit),
        Ok(tools) => Differences::between(agent, tools, expected)?.verdict(visit),
        Err(failure) => {
            Verdict::finding(format!("An agent gets no list of tools: {}.", agent.quote(failure)))
        }
    })
}

fn empty(visit: &Visit) -> Verdict {
    let cause = match visit.asks_service {
        Some(true) => "Policy lets this caller call nothing, or ",
        Some(false) => "The route is bound to no server of the catalog, or ",
        None if visit.is_filtered() => {
            "The route is bound to no server of the catalog, policy hides every tool, or "
        }
        None => return Verdict::finding("The list is empty."),
    };
    Verdict::finding(format!(
        "The list is empty. {cause}the server lists no tool as the proxy's catalog approves it."
    ))
}

impl Differences {
    fn between(agent: &Agent, tools: &[Json], expected: &Expected<'_>) -> Result<Self> {
        let Expected { catalog, server, .. } = expected;
        let mut differences = Self::default();
        let mut seen = HashSet::new();
        for listed in tools {
            let name = listed.string("name").unwrap_or_default();
            let Some(tool) = catalog.listed_tool(server, &name) else {
                differences.unapproved.push(format!("`{}`", agent.quote(name)));
                continue;
            };
            seen.insert(&tool.name);
            let members = differing_members(&tool.definition, listed)?;
            if !members.is_empty() {
                differences.changed.push(format!("`{}` ({})", shown(&name), members.join(", ")));
            }
        }
        let approved = catalog.tools().iter().filter(|tool| tool.server.url == server.url);
        let missing = approved.filter(|tool| !seen.contains(&tool.name));
        let missing = missing.map(|tool| format!("`{}`", shown(tool.definition.name()))).collect();
        Ok(Self { missing, listed: seen.len(), ..differences })
    }

    fn verdict(&self, visit: &Visit) -> Verdict {
        let groups = [
            ("Listed but not approved", &self.unapproved),
            ("Listed with another definition", &self.changed),
            ("Approved but not listed", &self.missing),
        ];
        let groups = groups.iter().filter(|(_, names)| !names.is_empty());
        let facts: Vec<_> =
            groups.map(|(kind, names)| format!("{kind}: {}.", some(names))).collect();
        let facts = facts.join(" ");
        let matching = format!("The list has {} as approved", counted(self.listed, "tool"));
        let shows_too_much = !self.unapproved.is_empty() || !self.changed.is_empty();
        if !visit.is_filtered() {
            if facts.is_empty() {
                return Verdict::unknown(format!("{matching}, but no filter holds it to that."));
            }
            return Verdict::finding(facts);
        }
        if shows_too_much {
            return Verdict::finding(format!(
                "{facts} The proxy has another catalog, the route leads to another server, or an \
                 exception is in force."
            ));
        }
        if self.missing.is_empty() {
            return Verdict::ok(format!("{matching}, and no other."));
        }
        let causes = "drift, a server that has dropped a tool, or another catalog on the proxy";
        if visit.asks_service == Some(false) {
            return Verdict::finding(format!("{facts} No policy applies, so look for {causes}."));
        }
        Verdict::unknown(format!(
            "{matching}, and no other. {facts} Policy may hide tools from this caller. An agent \
             cannot tell that from {causes}."
        ))
    }
}

/// Unlike drift, this counts a member that the entry leaves out, which the filter would drop.
fn differing_members(approved: &Definition, listed: &Json) -> Result<Vec<&'static str>> {
    let text = listed.compact()?;
    let listed = Document::parse(&text, MAX_DEPTH)?;
    let pinned = Json::parse(approved.listing())?;
    let is_added = |name: &&str| {
        pinned.get(name).is_none() && listed.root().get(name).is_some_and(|it| !it.is_null())
    };
    let mut members = approved.drift_from(listed.root());
    members.extend(DEFINITION_MEMBERS.into_iter().map(|(_, name)| name).filter(is_added));
    Ok(members)
}

fn some(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMES) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
