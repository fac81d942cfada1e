use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use toolgate_policy::Rules;

type Labels<const N: usize> = [(&'static str, String); N];

pub(crate) struct Metrics {
    pub commit_duration: Histogram,
    pub store_up: Gauge,
    pub store_errors: Counter,
    pub policy_errors: Counter,
    pub audit_entries: Counter,
    pub events_lost: Counter,
    pub broken_chains: Counter,
    pub refusals_counted: Counter,
    pub checks_shed: Counter,
    pub lists_computed: Counter,
    pub last_reload_successful: Gauge,
    pub exceptions_active: Gauge<u64, AtomicU64>,
    pub drift_blocks: Gauge<u64, AtomicU64>,
    pub callers_suspended: Gauge<u64, AtomicU64>,
    pub approvals_pending: Gauge,
    pub webhook_failures: Counter,
    approvals: Family<Labels<1>, Counter>,
    stops: Family<Labels<1>, Counter>,
    shadow_denials: Family<Labels<1>, Counter>,
    check_duration: Histogram,
    checks_in_flight: Gauge,
    decisions: Family<Labels<2>, Counter>,
    catalogs: Family<Labels<1>, Gauge>,
    bundle: Family<Labels<1>, Gauge>,
    log_lines_dropped: Counter,
    count_dropped_log_lines: Arc<dyn Fn() -> u64 + Send + Sync>,
    registry: Registry,
}

/// Ends when dropped, so that a check which the filter gave up on is timed too.
pub(crate) struct CheckTimer<'a> {
    metrics: &'a Metrics,
    started: Instant,
}

impl Drop for CheckTimer<'_> {
    fn drop(&mut self) {
        self.metrics.checks_in_flight.dec();
        self.metrics.check_duration.observe(self.started.elapsed().as_secs_f64());
    }
}

impl Metrics {
    pub fn new(count_dropped_log_lines: Arc<dyn Fn() -> u64 + Send + Sync>) -> Self {
        fn add<M: Metric + Clone + Default>(to: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            to.register(name, help, metric.clone());
            metric
        }
        fn seconds(to: &mut Registry, name: &str, help: &str) -> Histogram {
            let metric = Histogram::new(exponential_buckets(0.000_125, 2.0, 16));
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("toolgate");
        let r = &mut registry;
        Self {
            decisions: add(r, "decisions", "Tool calls that the service decided"),
            check_duration: seconds(r, "check_duration_seconds", "Time to answer the filter"),
            checks_in_flight: add(r, "checks_in_flight", "Questions that wait for their answer"),
            commit_duration: seconds(r, "commit_duration_seconds", "Time to commit a group"),
            store_up: add(r, "store_up", "Whether the last transaction was committed"),
            store_errors: add(r, "store_errors", "Transactions that failed"),
            policy_errors: add(r, "policy_errors", "Times that policy could not be evaluated"),
            audit_entries: add(r, "audit_entries", "Audit entries committed"),
            events_lost: add(
                r,
                "audit_events_lost",
                "Events that a filter dropped, or that could not be read",
            ),
            broken_chains: add(r, "audit_broken_chains", "Closed sessions that did not verify"),
            refusals_counted: add(r, "refusals_counted", "Refusals entered only as a count"),
            checks_shed: add(r, "checks_shed", "Questions refused as their caller had too many"),
            lists_computed: add(r, "lists_computed", "Lists of tools that were not in the cache"),
            log_lines_dropped: add(r, "log_lines_dropped", "Log lines that nobody read in time"),
            last_reload_successful: add(
                r,
                "last_reload_successful",
                "Whether the last load worked",
            ),
            exceptions_active: add(r, "exceptions_active", "Break-glass exceptions in force"),
            drift_blocks: add(r, "drift_blocks", "Tools blocked for drift"),
            callers_suspended: add(r, "callers_suspended", "Callers that an operator has shut out"),
            approvals: add(r, "approvals", "Requests for approval, and what became of them"),
            approvals_pending: add(r, "approvals_pending", "Requests that wait for an approver"),
            webhook_failures: add(
                r,
                "approval_webhook_failures",
                "Requests that were not announced",
            ),
            stops: add(r, "policy_stops", "Calls that a rule stopped for its limit or an approval"),
            shadow_denials: add(r, "shadow_denials", "Calls that a shadow rule would have stopped"),
            catalogs: add(r, "catalog_info", "The catalogs held"),
            bundle: add(r, "bundle_info", "The policy bundle in force"),
            count_dropped_log_lines,
            registry,
        }
    }

    pub fn time_check(&self) -> CheckTimer<'_> {
        self.checks_in_flight.inc();
        CheckTimer { metrics: self, started: Instant::now() }
    }

    /// `tool` must be a catalog's name, never one that only a client chose.
    pub fn count_decision(&self, refusal: Option<&str>, advisory: bool, tool: Option<&str>) {
        let outcome = refusal.map_or("allowed".into(), |code| {
            let prefix = if advisory { "would_be_" } else { "" };
            format!("{prefix}{}", code.to_lowercase())
        });
        let tool = tool.unwrap_or("_none").to_owned();
        self.decisions.get_or_create(&[("outcome", outcome), ("tool", tool)]).inc();
    }

    /// Takes policies' ids.
    pub fn count_rules(&self, stopped_by: &[String], shadow: &[String]) {
        for (family, ids) in [(&self.stops, stopped_by), (&self.shadow_denials, shadow)] {
            for id in ids {
                family.get_or_create(&[("policy", label_text(id))]).inc();
            }
        }
    }

    pub fn count_approval(&self, outcome: &str) {
        self.approvals.get_or_create(&[("outcome", outcome.into())]).inc();
    }

    pub fn show_rules(&self, rules: &Rules) {
        self.catalogs.clear();
        for hash in rules.catalog_hashes() {
            self.catalogs.get_or_create(&[("hash", hash.into())]).set(1);
        }
        self.bundle.clear();
        self.bundle.get_or_create(&[("hash", rules.bundle_hash().into())]).set(1);
        self.last_reload_successful.set(1);
    }

    /// In Prometheus's text format.
    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        self.log_lines_dropped.inner().store((self.count_dropped_log_lines)(), Ordering::Relaxed);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).map(|()| text)
    }
}

/// An `@id` can be any text.
fn label_text(text: &str) -> String {
    text.replace(|it: char| it.is_control() || "\"\\".contains(it), "_")
}
