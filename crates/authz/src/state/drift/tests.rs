//! Times are in seconds: first by the proxy's clock, then by the service's.

use serde_json::json;

use super::DriftEffect::{Blocked, Doubted, Lifted, Unchanged};
use super::*;

/// How far a clock is off.
const SKEWS: [i64; 5] = [-90_000, -300, 0, 300, 90_000];

impl Drift {
    fn block(&mut self, observed: i64, arrived: i64) -> DriftEffect {
        self.change(Some("description"), observed, arrived)
    }

    fn all_clear(&mut self, observed: i64, arrived: i64) -> DriftEffect {
        self.change(None, observed, arrived)
    }

    fn change(&mut self, member: Option<&str>, observed: i64, arrived: i64) -> DriftEffect {
        let change = DriftChange {
            server: "s".into(),
            tool: "t".into(),
            definition_hash: "h".into(),
            member: member.map(Into::into),
            unix_micros: observed.saturating_mul(1_000_000),
        };
        let effect = self.note(&change, Timestamp::from_second(arrived).unwrap());
        // Another replica, which reads the store, may get the next report.
        *self = serde_json::from_value(json!(self)).unwrap();
        assert_eq!(self.is_blocked("s", "t", "h"), member.is_some() || effect == Doubted);
        assert!(!self.is_blocked("s", "t", "a newly approved definition"));
        effect
    }
}

fn skew_pairs() -> impl Iterator<Item = (i64, i64)> {
    SKEWS.into_iter().flat_map(|proxy| SKEWS.map(|service| (proxy, service)))
}

#[test]
fn a_block_takes_effect_whatever_the_clocks_say() {
    for (proxy, service) in skew_pairs().chain([(i64::MIN, 0), (i64::MAX, 0)]) {
        let mut drift = Drift::default();
        assert_eq!(drift.block(-20, -20), Blocked);
        assert_eq!(drift.all_clear(-10, -10), Lifted);
        assert_eq!(drift.block(proxy, service), Blocked);
        assert_eq!(drift.block(proxy, service), Unchanged);
    }
}

#[test]
fn a_late_all_clear_lifts_nothing_whatever_the_clocks_say() {
    for (blocker, service) in skew_pairs() {
        for clearer in SKEWS {
            let mut drift = Drift::default();
            drift.block(blocker, service);
            // Three workers saw the approved definition before it drifted, and report it after.
            for observed in [-40, -20, -1] {
                assert_eq!(drift.all_clear(observed + clearer, 1 + service), Doubted);
            }
        }
    }
}

#[test]
fn late_all_clears_that_arrive_within_the_confirmation_time_confirm_nothing() {
    for second_arrival in 0..=10 {
        for second_observed in -30..-5 {
            let mut drift = Drift::default();
            drift.block(0, 0);
            assert_eq!(drift.all_clear(-30, 0), Doubted);
            assert_eq!(drift.all_clear(second_observed, second_arrival), Doubted);
        }
    }
}

#[test]
fn a_late_block_does_not_let_a_late_all_clear_undo_a_newer_block() {
    let mut drift = Drift::default();
    drift.block(100, 100);
    drift.block(80, 101);
    assert_eq!(drift.all_clear(82, 101), Doubted);
    assert_eq!(drift.all_clear(102, 102), Lifted);
}

#[test]
fn a_block_keeps_the_latest_time_at_which_it_was_observed() {
    let mut drift = Drift::default();
    for (observed, arrived, kept) in [(100, 100, 100), (80, 101, 100), (102, 102, 102)] {
        drift.block(observed, arrived);
        assert_eq!(drift.blocks().next().unwrap().observed_at.as_second(), kept);
    }
}

#[test]
fn an_all_clear_lifts_at_once_on_the_blockers_clock_or_the_services() {
    for (blocker, service) in skew_pairs() {
        for clearer in [blocker, service] {
            let mut drift = Drift::default();
            drift.block(blocker, service);
            assert_eq!(drift.all_clear(1 + clearer, 1 + service), Lifted);
            assert_eq!(drift.all_clear(2 + clearer, 2 + service), Unchanged);
        }
    }
}

#[test]
fn a_repeated_all_clear_lifts_on_any_clock_however_the_services_has_stepped() {
    for (blocker, before) in skew_pairs() {
        for (clearer, after) in skew_pairs() {
            let mut drift = Drift::default();
            drift.block(blocker, before);
            let mut seconds = 1..=12;
            assert!(seconds.any(|time| drift.all_clear(time + clearer, time + after) == Lifted));
        }
    }
}

#[test]
fn proxies_with_different_clocks_do_not_put_off_each_others_confirmation() {
    let mut drift = Drift::default();
    drift.block(0, 0);
    assert_eq!(drift.all_clear(301, 1), Doubted);
    assert_eq!(drift.all_clear(-294, 6), Doubted);
    assert_eq!(drift.all_clear(312, 12), Lifted);
}

#[test]
fn the_records_of_the_first_release_are_read_and_its_members_written() {
    let record = |member: Option<&str>, time: &str| {
        json!({
            "server": "s",
            "tool_name": "t",
            "definition_hash": "h",
            "member": member,
            "observed_at": time,
        })
    };
    let read = |record| serde_json::from_value::<Drift>(json!({"t": [record]})).unwrap();

    let mut blocked = read(record(Some("title"), "1970-01-01T00:01:40Z"));
    assert_eq!(blocked.all_clear(99, 101), Doubted);
    assert_eq!(blocked.all_clear(102, 102), Lifted);

    let mut cleared = read(record(None, "1970-01-01T00:05:00Z"));
    assert_eq!(cleared.blocks().count(), 0);
    assert_eq!(cleared.block(1, 1), Blocked);
    let mut written = json!(cleared)["t"][0].take();
    written.as_object_mut().unwrap().remove("order");
    assert_eq!(written, record(Some("description"), "1970-01-01T00:00:01Z"));
}
