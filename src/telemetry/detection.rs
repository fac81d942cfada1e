//! What detectors found in a message that went on.

use toolgate_detect::{Action, Hit};
use toolgate_wire::{Cause, ErrorCode, Finding, Stage};

use super::{Decision, Parties, Telemetry};
use crate::host::Host;

pub(crate) struct Detection<'a> {
    pub stage: Stage,
    pub call_id: &'a str,
    /// Its name in the catalog or in an exception.
    pub tool: Option<&'a str>,
    pub hits: &'a [Hit],
    /// The service has entered the hits in the audit chain itself.
    pub entered: bool,
}

impl Telemetry {
    pub fn count_hits(&self, host: &dyn Host, hits: &[Hit]) {
        for Hit { detector, action, .. } in hits {
            let name = ["toolgate.detections.outcome.", self.would_be(), action.as_str()].concat();
            self.counters.add(host, [&name, ".detector.", detector].concat(), 1);
        }
    }

    pub fn record_detection(&self, host: &dyn Host, parties: &Parties<'_>, it: &Detection<'_>) {
        if it.hits.is_empty() {
            return;
        }
        self.count_hits(host, it.hits);
        let outcome = match it.hits.iter().any(|hit| hit.action == Action::Mask) {
            true => [self.would_be(), "masked"].concat(),
            false => "detected".into(),
        };
        let describe = |hit: &Hit| format!("`{}` at `{}`", hit.detector, hit.field);
        let reason = Vec::from_iter(it.hits.iter().map(describe)).join(", ");
        let decision = Decision {
            finding: Some(&Finding::Logged { code: ErrorCode::PolicyDeny, reason }),
            cause: Some(Cause::SensitiveData),
            entered: it.entered,
            ..Decision::new(it.stage, it.call_id, it.tool)
        };
        self.publish(host, parties, &decision, &outcome);
        self.queue_event(host, parties, &decision, it.hits);
    }

    fn would_be(&self) -> &'static str {
        if self.advisory { "would_be_" } else { "" }
    }
}
