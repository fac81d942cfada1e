//! Finds entries, in steps whose work does not grow with the store.
//!
//! Each filter has an index, which gives its positions in order. A step reads a page of each index
//! and keeps the positions that all have. The next step skips what any index has ruled out.

use std::ops::{Range, RangeInclusive};

use anyhow::Result;

use super::entries::{StoredEntry, shadow_key};
use super::sql::{Dialect, Statement, query};
use super::text::hash;
use super::{Mention, Store};

/// A step costs as much as hundreds of positions, so filters with little in common get this page.
const LONG_INDEX_PAGE: usize = 1000;

#[derive(Default)]
pub(crate) struct EntryFilter<'a> {
    pub session_id: Option<&'a str>,
    pub call_id: Option<&'a str>,
    pub caller: Option<&'a str>,
    pub tool: Option<&'a str>,
    pub decision: Option<&'a str>,
    pub policy: Option<&'a str>,
    pub shadow: Option<&'a str>,
    /// With `caller`, either is enough. An entry gets its mentions a moment after it is made.
    pub mention: Option<Mention<'a>>,
    pub since: Option<i64>,
    pub until: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    OldestFirst,
    NewestFirst,
}

impl Direction {
    /// Turns a position into a place in the search's order, and back.
    fn order(self, position: i64) -> i64 {
        if self == Self::OldestFirst { position } else { -position }
    }
}

/// An index, and the values of which an entry must have one.
enum Term {
    Everything,
    /// The index is not in the order of positions, but a value has few entries.
    Few(&'static str, i64),
    Many(&'static str, Vec<i64>),
    Mention(i64),
    /// No entry meets two of them.
    Any(Vec<Term>),
}

pub(crate) struct Search<'s> {
    store: &'s mut Store,
    terms: Vec<Term>,
    times: Range<i64>,
    direction: Direction,
    page: usize,
    index_page: usize,
    effort: usize,
    /// What is left to search, as places in the search's order. The last comes first.
    remaining: Vec<RangeInclusive<i64>>,
}

impl Store {
    /// A step reads at most `page` entries.
    pub fn search(
        &mut self,
        filter: &EntryFilter<'_>,
        positions: RangeInclusive<i64>,
        direction: Direction,
        page: usize,
    ) -> Result<Search<'_>> {
        let times = filter.since.unwrap_or(i64::MIN)..filter.until.unwrap_or(i64::MAX);
        let stretches = match filter.since.or(filter.until) {
            Some(_) => self.positions_of(&times)?,
            None => vec![0..=i64::MAX],
        };
        let mut remaining = Vec::new();
        for stretch in stretches {
            let first = *stretch.start().max(positions.start());
            let last = *stretch.end().min(positions.end());
            if first <= last {
                let (one, other) = (direction.order(first), direction.order(last));
                remaining.push(one.min(other)..=one.max(other));
            }
        }
        remaining.sort_by_key(|stretch| -stretch.start());
        let terms = self.terms(filter)?;
        let (index_page, effort) = (page, 0);
        Ok(Search { store: self, terms, times, direction, page, index_page, effort, remaining })
    }

    fn terms(&mut self, filter: &EntryFilter<'_>) -> Result<Vec<Term>> {
        let mut terms = Vec::new();
        for (column, text) in [("call_hash", filter.call_id), ("session_hash", filter.session_id)] {
            terms.extend(text.map(|text| Term::Few(column, hash(text))));
        }
        let caller = filter.caller.map(|id| Term::Many("caller_hash", vec![hash(id)]));
        let mention = filter.mention.as_ref().map(|mention| Term::Mention(mention.key()));
        let either = Vec::from_iter(caller.into_iter().chain(mention));
        if !either.is_empty() {
            terms.push(Term::Any(either));
        }
        for (column, text) in [("tool_hash", filter.tool), ("decision_hash", filter.decision)] {
            terms.extend(text.map(|text| Term::Many(column, vec![hash(text)])));
        }
        for policy in filter.policy.into_iter().chain(filter.shadow.map(shadow_key).as_deref()) {
            let sql = "SELECT DISTINCT policies_hash FROM toolgate_policy_lists
                WHERE policy_hash = $1";
            let lists = self.database.column("policies_hash", query!(sql, hash(policy)))?;
            terms.push(Term::Many("policies_hash", lists));
        }
        if terms.is_empty() {
            terms.push(Term::Everything);
        }
        Ok(terms)
    }
}

impl Search<'_> {
    /// Where the next step begins. `None` at the end.
    pub fn next_position(&self) -> Option<i64> {
        self.remaining.last().map(|stretch| self.direction.order(*stretch.start()))
    }

    /// The most positions that the steps so far can have read of one index.
    pub fn effort(&self) -> usize {
        self.effort
    }

    /// The next matches, which may be none. `None` at the end.
    pub fn step(&mut self) -> Result<Option<Vec<StoredEntry>>> {
        let Some(stretch) = self.remaining.pop() else { return Ok(None) };
        let Overlap { mut places, resume_at, .. } = self.overlap_from(*stretch.start())?;
        places.retain(|place| stretch.contains(place));
        if let Some(next) = resume_at.filter(|next| stretch.contains(next)) {
            self.remaining.push(next..=*stretch.end());
        }
        if places.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let positions = places.into_iter().map(|place| self.direction.order(place)).collect();
        let mut entries = self.store.entries_at(positions, &self.times)?;
        entries.sort_by_key(|entry| self.direction.order(entry.position));
        Ok(Some(entries))
    }

    fn overlap_from(&mut self, start: i64) -> Result<Overlap> {
        let mut pages = Vec::new();
        for term in &self.terms {
            pages.push(read_page(self.store, term, start, self.direction, self.index_page)?);
        }
        self.effort += self.index_page;
        let mut found = overlap(&pages, self.index_page);
        let is_slow = found.skips_little && found.places.len() < self.page / 4;
        self.index_page = if is_slow { self.page.max(LONG_INDEX_PAGE) } else { self.page };
        found.resume_at = found.places.get(self.page).copied().or(found.resume_at);
        found.places.truncate(self.page);
        Ok(found)
    }
}

/// The term's first places from `start` on.
fn read_page(
    store: &mut Store,
    term: &Term,
    start: i64,
    direction: Direction,
    page: usize,
) -> Result<Vec<i64>> {
    let dialect = store.database.dialect();
    let mut places = Vec::new();
    for statement in page_queries(term, direction.order(start), direction, page, dialect) {
        let positions: Vec<i64> = store.database.column("position", statement)?;
        places.extend(positions.into_iter().map(|position| direction.order(position)));
    }
    places.sort_unstable();
    places.truncate(page);
    Ok(places)
}

/// Each is written so that it has only one sensible plan, whatever the database's statistics say.
fn page_queries(
    term: &Term,
    start: i64,
    direction: Direction,
    page: usize,
    dialect: Dialect,
) -> Vec<Statement<'static>> {
    let (from, up_to, order) = match direction {
        Direction::OldestFirst => (">=", "<=", "ASC"),
        Direction::NewestFirst => ("<=", ">=", "DESC"),
    };
    let select = |condition: String, key: &str| {
        format!(
            "SELECT position FROM toolgate_audit_entries WHERE {condition}
            ORDER BY {key} {order} LIMIT {page}"
        )
    };
    match term {
        Term::Everything => vec![query!(select(format!("position {from} $1"), "position"), start)],
        Term::Any(terms) => {
            terms.iter().flat_map(|it| page_queries(it, start, direction, page, dialect)).collect()
        }
        Term::Mention(key) => {
            let sql = format!(
                "SELECT position FROM toolgate_mentions WHERE mention = $2 AND position {from} $1
                ORDER BY position {order} LIMIT {page}"
            );
            vec![query!(sql, start, *key)]
        }
        Term::Few(column, value) => {
            let condition = format!("{column} = $2 AND position + 0 {from} $1");
            vec![query!(select(condition, "position + 0"), start, *value)]
        }
        Term::Many(column, values) => {
            let condition = match dialect {
                Dialect::Sqlite => format!("{column} = $2 AND position {from} $1"),
                Dialect::Postgres => {
                    format!("({column}, position) {from} ($2, $1) AND {column} {up_to} $2")
                }
            };
            let sql = select(condition, &format!("{column} {order}, position"));
            values.iter().map(|value| query!(sql.clone(), start, *value)).collect()
        }
    }
}

#[derive(Debug, PartialEq)]
struct Overlap {
    places: Vec<i64>,
    /// `None` if there can be no more.
    resume_at: Option<i64>,
    /// Beside what was compared. Otherwise skipping gets further than a longer page would.
    skips_little: bool,
}

/// Each page is sorted, and is its term's last unless it is `full`.
fn overlap(pages: &[Vec<i64>], full: usize) -> Overlap {
    let mut places = pages.first().cloned().unwrap_or_default();
    places.retain(|place| pages.iter().all(|page| page.binary_search(place).is_ok()));
    let ends = pages.iter().filter(|page| page.len() == full).filter_map(|page| page.last());
    let Some(&compared) = ends.min() else {
        return Overlap { places, resume_at: None, skips_little: false };
    };
    let next_of = |page: &Vec<i64>| {
        let listed = page.iter().copied().find(|place| *place > compared);
        listed.or((page.len() == full).then_some(compared + 1))
    };
    let nexts: Option<Vec<_>> = pages.iter().map(next_of).collect();
    let resume_at = nexts.and_then(|nexts| nexts.into_iter().max());
    let first = pages.iter().filter_map(|page| page.first()).min().unwrap_or(&compared);
    let skips_little = resume_at.is_some_and(|next| next - compared <= (compared - first) / 4);
    Overlap { places, resume_at, skips_little }
}

#[cfg(test)]
mod tests;
