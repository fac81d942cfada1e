//! Searches on a real SQLite file, against a plain filter. tests/service has PostgreSQL's part.

use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tempfile::TempDir;

use super::*;
use crate::store::{Changes, EntryRow, Location, SessionRow, Wanted};

const ENTRIES: i64 = 3500;
const LISTS: [&str; 4] = ["p0", "p0, p1", "p1, p2", "p10"];

/// Times rise, but for one entry from a wrong clock in each span.
fn row(position: i64) -> EntryRow {
    EntryRow {
        session_id: format!("s{}", position % 3),
        caller: format!("c{}", position % 3),
        entered_at: if position % 1000 == 0 { ENTRIES - position } else { position },
        decision: if position % 50 == 0 { "deny" } else { "allow" }.into(),
        call_id: Some(format!("i{}", position / 2 % 4)),
        tool: (position % 5 > 0).then(|| format!("t{}", position / 900)),
        policies: LISTS.get(position as usize % 7).map(|&list| list.to_owned()),
        shadow: Vec::from_iter((position % 11 < 3).then(|| format!("p{}", position % 11))),
        text: position.to_string(),
    }
}

fn filled(directory: &TempDir) -> Store {
    let location = Location::Sqlite { path: directory.path().join("state.db"), fsync: false };
    let mut store = location.set_up().unwrap();
    let session = |number| {
        let EntryRow { session_id: id, caller, .. } = row(number);
        SessionRow { id, caller_key: caller.clone(), caller }
    };
    let opened = (0..3).map(session).collect();
    let changes =
        Changes { opened, entries: (1..=ENTRIES).map(row).collect(), ..Changes::default() };
    let mut writer = location.connect().unwrap().into_transactions();
    writer
        .begin(&Wanted {
            callers: &[],
            receipts: &[],
            counters: &[],
            approvals_of: &[],
            controls_version: 0,
        })
        .unwrap();
    writer.commit(&changes).unwrap();
    assert_eq!([(); 2].map(|()| store.note_spans().unwrap()), [true, false]);
    store
}

fn matches(filter: &EntryFilter<'_>, row: &EntryRow) -> bool {
    let is = |wanted: Option<&str>, actual: Option<&str>| wanted.is_none() || wanted == actual;
    let mut policies = row.policies.iter().flat_map(|list| list.split(", "));
    is(filter.session_id, Some(&row.session_id))
        && is(filter.caller, Some(&row.caller))
        && is(filter.call_id, row.call_id.as_deref())
        && is(filter.tool, row.tool.as_deref())
        && is(filter.decision, Some(&row.decision))
        && filter.policy.is_none_or(|wanted| policies.any(|policy| policy == wanted))
        && filter.shadow.is_none_or(|wanted| row.shadow.iter().any(|rule| rule == wanted))
        && filter.since.is_none_or(|since| row.entered_at >= since)
        && filter.until.is_none_or(|until| row.entered_at < until)
}

#[test]
fn a_search_finds_what_a_plain_filter_would() {
    let directory = TempDir::new().unwrap();
    let store = std::cell::RefCell::new(filled(&directory));
    let rows: Vec<_> = (1..=ENTRIES).map(|position| (position, row(position))).collect();
    let some = |pattern: &'static str| option::weighted(0.3, pattern);
    let texts =
        ["s[0-2]", "i[0-4]", "c[0-2]", "t[0-4]", "allow|deny", "p[0-3]", "p[0-3]"].map(some);
    let time = || option::weighted(0.4, 0..ENTRIES);
    let cases = (texts, time(), time(), 0..ENTRIES / 2, any::<bool>(), 20..200_usize);
    let config = Config { cases: 150, rng_seed: RngSeed::Fixed(3), ..Config::default() };
    let checked =
        TestRunner::new(config).run(&cases, |(texts, since, until, first, newest, page)| {
            let [session_id, call_id, caller, tool, decision, policy, shadow] =
                texts.each_ref().map(Option::as_deref);
            let filter = EntryFilter {
                session_id,
                call_id,
                caller,
                tool,
                decision,
                policy,
                shadow,
                mention: None,
                since,
                until,
            };
            let positions = first..=ENTRIES - 10;
            let wanted =
                rows.iter().filter(|(at, row)| positions.contains(at) && matches(&filter, row));
            let mut wanted: Vec<_> = wanted.map(|(_, row)| row.text.clone()).collect();
            let direction = if newest { Direction::NewestFirst } else { Direction::OldestFirst };
            if newest {
                wanted.reverse();
            }
            let mut store = store.borrow_mut();
            let mut search = store.search(&filter, positions, direction, page).unwrap();
            let steps = std::iter::from_fn(|| search.step().unwrap());
            prop_assert_eq!(Vec::from_iter(steps.flatten().map(|entry| entry.text)), wanted);
            Ok(())
        });
    checked.unwrap();
}

#[test]
fn index_pages_grow_only_where_that_saves_steps() {
    let directory = TempDir::new().unwrap();
    let mut store = filled(&directory);
    let mut three_steps = |filter| {
        let filter = EntryFilter { caller: Some("c0"), ..filter };
        let mut search = store.search(&filter, 1..=ENTRIES, Direction::OldestFirst, 20).unwrap();
        let found = [(); 3].map(|()| search.step().unwrap().unwrap().len());
        (found, search.effort(), search.next_position().is_some())
    };
    let never_together = EntryFilter { session_id: Some("s1"), ..EntryFilter::default() };
    assert_eq!(three_steps(never_together), ([0, 0, 0], 2020, false));
    let seldom_together = EntryFilter { shadow: Some("p0"), ..EntryFilter::default() };
    assert_eq!(three_steps(seldom_together), ([1, 20, 2], 1040, true));
    let rare = EntryFilter { decision: Some("deny"), ..EntryFilter::default() };
    assert_eq!(three_steps(rare), ([0, 1, 0], 60, true));
}

#[test]
fn a_step_skips_what_any_index_rules_out() {
    let resume_at = |pages: [&[i64]; 2]| overlap(&pages.map(<[i64]>::to_vec), 2).resume_at;
    assert_eq!(resume_at([&[1, 2], &[900, 950]]), Some(900));
    assert_eq!(resume_at([&[1, 2], &[1, 2]]), Some(3));
    assert_eq!(resume_at([&[1, 2], &[2]]), None);
}

#[test]
fn no_page_is_found_by_reading_or_sorting_the_store() {
    let directory = TempDir::new().unwrap();
    let mut store = filled(&directory);
    let mut terms =
        store.terms(&EntryFilter { policy: Some("p0"), ..EntryFilter::default() }).unwrap();
    terms.extend(["caller_hash", "tool_hash", "decision_hash"].map(|it| Term::Many(it, vec![1])));
    terms.extend(["call_hash", "session_hash"].map(|it| Term::Few(it, 1)));
    for term in terms {
        for direction in [Direction::OldestFirst, Direction::NewestFirst] {
            let Some(Statement::Query { sql, params }) =
                page_queries(&term, 1, direction, 10, Dialect::Sqlite).pop()
            else {
                panic!("a term has a query");
            };
            let explain =
                Statement::Query { sql: format!("EXPLAIN QUERY PLAN {sql}").into(), params };
            let plan = store.database.column::<String>("detail", explain).unwrap().join("; ");
            assert!(plan.contains("USING COVERING INDEX"), "{plan}");
            assert!(matches!(term, Term::Few(..)) || !plan.contains("B-TREE"), "{plan}");
        }
    }
}
