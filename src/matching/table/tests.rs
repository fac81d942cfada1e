use toolgate_catalog::{Catalog, Options};

use super::*;
use crate::host::MemoryHost;

const HOUR: i64 = 3_600_000_000;

fn gate(host: &MemoryHost) -> Rc<Gate> {
    let catalog = Catalog::load("[]", &Options::default()).unwrap();
    Rc::new(Gate::load(br#"{"catalog":[]}"#, Some(catalog.hash()), Box::new(host.clone())).unwrap())
}

/// All of these compete for the same slots.
fn key(number: u8) -> Key {
    let mut digest = [0; 32];
    digest[31] = number;
    Key { table: Table::Answers, digest, owner: 0 }
}

fn value(host: &MemoryHost, number: u8) -> Option<Vec<u8>> {
    Some(key(number).get(host)?.value)
}

#[test]
fn the_end_of_a_request_leaves_a_later_one_with_its_key_alone() {
    let host = MemoryHost::default();
    let gate = gate(&host);
    let first = key(0).reserve(&gate, b"a".into()).unwrap();
    let _second = key(0).reserve(&gate, b"b".into()).unwrap();
    first.finish();
    let row = key(0).get(&host).unwrap();
    assert_eq!((row.value, row.holders, row.finished), (b"b".into(), 1, false));
}

#[test]
fn a_contested_key_yields_neither_value_until_the_first_is_stale() {
    let host = MemoryHost::default();
    let gate = gate(&host);
    let _first = key(0).reserve_or_poison(&gate, b"a".into()).unwrap();
    assert!(key(0).reserve_or_poison(&gate, b"b".into()).is_none());
    assert_eq!(value(&host, 0), Some(Vec::new()));
    host.set_clock(2 * HOUR);
    assert!(key(0).reserve_or_poison(&gate, b"b".into()).is_some());
}

#[test]
fn an_open_connection_keeps_its_row_for_hours_among_abandoned_ones() {
    let host = MemoryHost::default();
    let gate = gate(&host);
    let _open = key(0).reserve(&gate, b"a".into()).unwrap();
    host.set_clock(5 * HOUR);
    for number in 1..100 {
        drop(key(number).reserve(&gate, b"b".into()).unwrap());
    }
    assert_eq!(value(&host, 0), Some(b"a".into()));
    assert_eq!(value(&host, 1), None);
}

#[test]
fn an_awaited_row_outlives_any_number_of_finished_ones() {
    let host = MemoryHost::default();
    let gate = gate(&host);
    drop(key(0).reserve(&gate, b"a".into()).unwrap());
    for number in 1..100 {
        key(number).reserve(&gate, b"b".into()).unwrap().finish();
    }
    assert_eq!(value(&host, 0), Some(b"a".into()));
}

#[test]
fn a_table_full_of_open_connections_still_takes_another() {
    let host = MemoryHost::default();
    let gate = gate(&host);
    let open: Vec<_> = (0..100).filter_map(|number| key(number).reserve(&gate, vec![1])).collect();
    assert_eq!(open.len(), 100);
    assert_eq!(value(&host, 99), Some(vec![1]));
}

#[test]
fn a_flood_of_abandoned_requests_crowds_out_only_its_own_callers() {
    let host = MemoryHost::default();
    let gate = gate(&host);
    drop(Key { owner: 1, ..key(0) }.reserve(&gate, b"a".into()).unwrap());
    for number in 1..100 {
        drop(key(number).reserve(&gate, b"b".into()).unwrap());
    }
    assert_eq!(value(&host, 0), Some(b"a".into()));
    assert_eq!(value(&host, 1), None);
}
