//! The writer on a real SQLite file. tests/service holds both stores to the same behaviour.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;
use tokio::task::JoinSet;
use toolgate_admin::SessionQuery;
use toolgate_evidence::{Decision, Detail, Entry, Seal, verify_export};
use toolgate_policy::Rules;
use toolgate_wire::ErrorCode;

use super::journal::MAX_SESSION_ENTRIES;
use super::*;
use crate::archive::{Archive, Reader, find_signer};
use crate::state::{Gain, Owner, Regime};
use crate::store::{Changes, Loaded, Location, Wanted};
use crate::testing::rules;

/// Counts commits, and can be told to fail them.
#[derive(Default)]
struct Disk {
    commits: AtomicUsize,
    full: AtomicBool,
    /// The key of a caller that another replica holds.
    locked: Mutex<Option<String>>,
}

struct Watched(Box<dyn Transactions>, Arc<Disk>);

impl Transactions for Watched {
    fn begin(&mut self, wanted: &Wanted<'_>) -> Result<Loaded> {
        let locked_elsewhere = Vec::from_iter(self.1.locked.lock().unwrap().clone());
        Ok(Loaded { locked_elsewhere, ..self.0.begin(wanted)? })
    }

    fn commit(&mut self, changes: &Changes) -> Result<()> {
        if self.1.full.load(Relaxed) {
            self.roll_back();
            anyhow::bail!("the disk is full");
        }
        self.1.commits.fetch_add(1, Relaxed);
        self.0.commit(changes)
    }

    fn roll_back(&mut self) {
        self.0.roll_back();
    }
}

struct Fixture {
    writer: Writer,
    archive: Archive,
    disk: Arc<Disk>,
    rules: Arc<Rules>,
    _directory: TempDir,
}

impl Fixture {
    fn new() -> Arc<Self> {
        let directory = TempDir::new().unwrap();
        let location = Location::Sqlite { path: directory.path().join("state.db"), fsync: false };
        let disk = Arc::<Disk>::default();
        let metrics = Arc::new(Metrics::new(Arc::new(|| 0)));
        let mut store = location.set_up().unwrap();
        let signer = find_signer(None, &location, &mut store).unwrap();
        let watched =
            Box::new(Watched(location.connect().unwrap().into_transactions(), disk.clone()));
        let limits = Limits { idle_expiry: Duration::MAX, refusals_per_minute: 3 };
        Arc::new(Self {
            writer: Writer::start(&Handle::current(), watched, limits, metrics.clone()),
            archive: Archive::new(location, store, signer, metrics),
            disk,
            rules: Arc::new(rules("permit (principal, action, resource);")),
            _directory: directory,
        })
    }

    /// Enters `count` calls that give `label`, and returns the labels from before.
    async fn call(&self, label: &'static str, count: u64) -> Result<Vec<String>, Unavailable> {
        let owner = Owner::new("agent", None);
        let rules = self.rules.clone();
        let needs = Needs::caller(&owner.key);
        let record = move |transaction: &mut Transaction| {
            let before = transaction.state(&owner, &rules).labels.held().to_vec();
            for _ in 0..count {
                transaction.record(
                    &owner,
                    Regime::of(&rules),
                    Entry::default(),
                    &[Gain::of(label)],
                );
            }
            before
        };
        self.writer.run(needs, record).await
    }

    /// The entries of each session, oldest first, once its export has verified.
    async fn chains(&self) -> Vec<(Vec<Value>, Option<Seal>)> {
        let chain = |reader: &mut Reader<'_>, id: &str| {
            let entries = reader.store.session_entries(id).unwrap();
            let export = reader.export(id).unwrap().unwrap();
            assert_eq!(verify_export(&export, None, None).unwrap().entries, entries.len());
            (entries.iter().map(|text| text.parse().unwrap()).collect(), reader.seal(id).unwrap())
        };
        let chains = self.archive.for_operator("", move |reader| {
            let sessions =
                reader.sessions(&SessionQuery { all: true, ..SessionQuery::default() })?;
            Ok(sessions.iter().rev().map(|session| chain(reader, &session.session_id)).collect())
        });
        chains.await.unwrap()
    }
}

#[tokio::test]
async fn calls_that_wait_together_share_a_commit_and_see_each_others_labels() {
    let fixture = Fixture::new();
    let call = |fixture: Arc<Fixture>| async move { fixture.call("pii", 1).await.unwrap() };
    let seen = JoinSet::from_iter((0..20).map(|_| call(fixture.clone()))).join_all().await;
    assert_eq!(seen.iter().filter(|labels| labels.is_empty()).count(), 1);
    assert_eq!(fixture.disk.commits.load(Relaxed), 1);
    assert_eq!(fixture.chains().await[0].0.len(), 21);
}

#[tokio::test]
async fn a_failed_commit_leaves_no_label_entry_or_receipt() {
    let fixture = Fixture::new();
    let report = async || {
        let needs = Needs { receipt: Some("batch".into()), ..Needs::default() };
        fixture.writer.run(needs, |transaction| transaction.accept_receipt("batch")).await.ok()
    };
    fixture.call("internal", 1).await.unwrap();
    fixture.disk.full.store(true, Relaxed);
    assert!(fixture.call("pii", 1).await.is_err());
    assert_eq!(report().await, None);
    fixture.disk.full.store(false, Relaxed);
    assert_eq!(fixture.call("public", 1).await.unwrap(), ["internal"]);
    assert_eq!(fixture.chains().await[0].0.len(), 3);
    assert_eq!((report().await, report().await), (Some(true), Some(false)));
}

#[tokio::test]
async fn a_call_that_nobody_waits_for_any_more_is_not_entered() {
    let fixture = Fixture::new();
    tokio::select! {
        biased;
        _ = fixture.call("pii", 1) => panic!("the writer has not run yet"),
        () = std::future::ready(()) => {}
    }
    assert!(fixture.call("public", 1).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_full_session_is_sealed_and_its_successor_keeps_the_labels() {
    let fixture = Fixture::new();
    fixture.call("pii", MAX_SESSION_ENTRIES - 1).await.unwrap();
    let [(full, Some(Seal::Signed { trace_claim, .. })), (next, None)] =
        &fixture.chains().await[..]
    else {
        panic!("expected a sealed session and an open one");
    };
    assert_eq!((full.len() as u64, next.len()), (MAX_SESSION_ENTRIES, 2));
    let trace_claim = serde_json::to_value(trace_claim).unwrap();
    assert_eq!(next[0]["detail"]["previous_tip"], trace_claim["gateway"]["audit_chain"]["tip"]);
    assert_eq!(next[1]["session_sensitivity_before"], "pii");
}

#[tokio::test]
async fn a_locked_caller_waits_alone_and_is_entered_once() {
    let fixture = Fixture::new();
    *fixture.disk.locked.lock().unwrap() = Some(Owner::new("agent", None).key);
    let other = async {
        fixture.writer.run(Needs::caller("other"), |_| ()).await.unwrap();
        assert!(fixture.chains().await.is_empty());
        *fixture.disk.locked.lock().unwrap() = None;
    };
    let (called, ()) = tokio::join!(fixture.call("pii", 1), other);
    assert_eq!((called, fixture.chains().await[0].0.len()), (Ok(Vec::new()), 2));
}

#[tokio::test]
async fn refusals_past_the_rate_are_counted_and_other_entries_are_not() {
    let fixture = Fixture::new();
    let (owner, rules) = (Owner::new("agent", None), fixture.rules.clone());
    let needs = Needs::caller(&owner.key);
    let flood = move |transaction: &mut Transaction| {
        for decision in [Decision::Deny, Decision::AdvisoryDeny, Decision::Allow].repeat(10) {
            let detail =
                Detail { error_code: Some(ErrorCode::PolicyDeny.as_str()), ..Detail::default() };
            let entry = Entry { decision, detail, ..Entry::default() };
            transaction.record(&owner, Regime::of(&rules), entry, &[]);
        }
        transaction.refusals_counted
    };
    assert_eq!(fixture.writer.run(needs, flood).await, Ok(7));
    assert_eq!(fixture.chains().await[0].0.len(), 1 + 3 + 20);
}

#[test]
fn no_two_callers_and_partitions_share_a_session() {
    let owners = [("ab", None), ("a", Some("b")), ("a", None), ("1:a", None), ("toolgate", None)];
    let keys = owners.map(|(caller, partition)| Owner::new(caller, partition).key);
    let keys =
        std::collections::HashSet::<_>::from_iter(keys.into_iter().chain([Owner::toolgate().key]));
    assert_eq!(keys.len(), owners.len() + 1);
}
