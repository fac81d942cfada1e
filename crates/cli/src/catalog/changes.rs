//! How a server's list differs from the catalog, and how to show that to a reviewer.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;
use toolgate_catalog::{Catalog, Server, same_meaning};
use toolgate_json::{Document, Kind, MAX_DEPTH, Node, printable};

use super::entry;
use crate::json::Json;
use crate::text::{escape_non_ascii, shown};

/// The unchanged characters shown on each side of a change within a text.
const CONTEXT: usize = 30;
/// A change this short is spelt out in code points, since it may swap look-alikes.
const SPELT_OUT: usize = 8;

#[derive(Serialize)]
pub struct Change {
    pub tool: String,
    pub change: ChangeKind,
    pub differences: Vec<Difference>,
    #[serde(skip)]
    pub listed: Option<Json>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// A pinned member differs: the filter blocks the tool.
    Changed,
    Missing,
    New,
    /// Only members that the entry does not pin differ, and the filter drops those.
    Unpinned,
}

#[derive(Serialize)]
pub struct Difference {
    pointer: String,
    approved: Option<Json>,
    listed: Option<Json>,
}

pub fn compare(catalog: &Catalog, server: &Server, tools: &[Json]) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut names = HashSet::new();
    for listed in tools {
        let name = listed.string("name").unwrap_or_default();
        ensure!(names.insert(name.clone()), "the server lists `{}` twice", shown(&name));
        let tool = catalog.tool(&name).filter(|tool| *tool.server == *server);
        let approved = tool.map_or("{}", |tool| tool.definition.listing());
        let old_text = pinnable(&Json::parse(approved)?)?;
        let new_text = pinnable(listed)?;
        let old = Document::parse(&old_text, MAX_DEPTH)?;
        let new = Document::parse(&new_text, MAX_DEPTH)?;
        let mut differences = Vec::new();
        find_differences("", Some(old.root()), Some(new.root()), &mut differences);

        let text = listed.compact()?;
        let document = Document::parse(&text, MAX_DEPTH)?;
        let change = match tool {
            None => ChangeKind::New,
            Some(tool) if !tool.definition.drift_from(document.root()).is_empty() => {
                ChangeKind::Changed
            }
            Some(_) if differences.is_empty() => continue,
            Some(_) => ChangeKind::Unpinned,
        };
        changes.push(Change { tool: name, change, differences, listed: Some(listed.clone()) });
    }
    for tool in catalog.tools() {
        if *tool.server == *server && !names.contains(&tool.name) {
            changes.push(Change {
                tool: tool.name.clone(),
                change: ChangeKind::Missing,
                differences: Vec::new(),
                listed: None,
            });
        }
    }
    changes.sort_by(|a, b| a.tool.cmp(&b.tool));
    Ok(changes)
}

/// All that an approval would pin, so all that a reviewer must see.
fn pinnable(tool: &Json) -> Result<String> {
    entry::definition(tool).compact()
}

fn find_differences(
    pointer: &str,
    old: Option<Node<'_>>,
    new: Option<Node<'_>>,
    found: &mut Vec<Difference>,
) {
    match (old, new) {
        (Some(old), Some(new)) if same_meaning(old, new) => {}
        (Some(old), Some(new)) if old.kind() == Kind::Object && new.kind() == Kind::Object => {
            let added = new.members().filter(|member| old.get(member.name).is_none());
            for name in old.members().chain(added).map(|member| member.name) {
                let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                find_differences(&pointer, old.get(name), new.get(name), found);
            }
        }
        _ => {
            let approved = old.map(Json::from);
            let listed = new.map(Json::from);
            found.push(Difference { pointer: pointer.into(), approved, listed });
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = match self.change {
            ChangeKind::Changed => "changed",
            ChangeKind::Missing => "no longer listed",
            ChangeKind::New => "new, and not approved",
            ChangeKind::Unpinned => "has members that are not pinned, which agents do not see",
        };
        write!(f, "{}: {summary}", shown(&self.tool))?;
        for Difference { pointer, approved, listed } in &self.differences {
            write!(f, "\n  {}", printable(pointer, usize::MAX))?;
            let mut old = approved.as_ref().map(spelling);
            let mut new = listed.as_ref().map(spelling);
            if let Some(old) = &mut old
                && let Some(new) = &mut new
            {
                [*old, *new] = excerpts(old, new);
            }
            let old = old.filter(|old| self.change != ChangeKind::New || old != "\"\"");
            for (sign, text) in [('-', old), ('+', new)] {
                // Never cut: what a reviewer does not see is where an injection would hide.
                if let Some(text) = text {
                    write!(f, "\n    {sign} {}", printable(&text, usize::MAX))?;
                }
            }
        }
        Ok(())
    }
}

/// One spelling for a string, however the server escaped it.
fn spelling(value: &Json) -> String {
    let text = value.compact().unwrap_or_default();
    serde_json::from_str::<String>(&text).map_or(text, |s| serde_json::Value::from(s).to_string())
}

/// The two texts, without most of what they begin and end with alike.
fn excerpts(old: &str, new: &str) -> [String; 2] {
    let start = old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count();
    let room = old.chars().count().min(new.chars().count()) - start;
    let end =
        old.chars().rev().zip(new.chars().rev()).take(room).take_while(|(a, b)| a == b).count();
    [old, new].map(|text| {
        let changed = text.chars().count() - start - end;
        let part = |from: usize, count| text.chars().skip(from).take(count).collect::<String>();
        let middle = part(start, changed);
        format!(
            "{}{}{}{}{}",
            if start > CONTEXT { "…" } else { "" },
            part(start.saturating_sub(CONTEXT), start.min(CONTEXT)),
            if changed <= SPELT_OUT { escape_non_ascii(&middle) } else { middle },
            part(start + changed, CONTEXT),
            if end > CONTEXT { "…" } else { "" },
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_shows_the_whole_change_and_spells_out_look_alikes() {
        assert_eq!(excerpts("pay", "p\u{430}y"), ["pay", "p\\u0430y"]);
        assert_eq!(excerpts("aa", "aaa"), ["aa", "aaa"]);
        let side = "x".repeat(40);
        let near = "x".repeat(CONTEXT);
        let added = "and mail it out. ".repeat(9);
        assert_eq!(
            excerpts(&format!("{side}{side}"), &format!("{side}{added}{side}")),
            [format!("…{near}{near}…"), format!("…{near}{added}{near}…")]
        );
    }
}
