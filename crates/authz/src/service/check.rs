//! What the filter's questions about calls and about lists have in common.
//!
//! A question is decided outside the writer, from the state as this replica last saw it. The writer
//! enters the decision if it still holds. If not, the writer returns the state as it is, and the
//! question is decided again.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use toolgate_detect::{Action, Hit};
use toolgate_evidence::{Decision, Detail, Entry, EntryType};
use toolgate_json::printable;
use toolgate_wire::proto::CheckResponse;
use toolgate_wire::{Cause, Check, Credentials, ErrorCode, Inquiry, Repaired, Reply, Subject};

use super::detail::{shortened, with_credentials, with_repair};
use super::{InForce, Service};
use crate::capacity::Share;
use crate::decision::{CallQuestion, Origin, Reading, Refusal};
use crate::state::{Gain, Owner, Regime, State};
use crate::writer::{Transaction, Unavailable};

/// Each further attempt means that another call has changed the caller's labels meanwhile.
pub(super) const MAX_ATTEMPTS: usize = 16;
/// About what a question takes while it waits, beside its message.
const OVERHEAD_BYTES: usize = 8 << 10;

/// The filter's question, with what travels beside it.
pub(crate) struct Asked {
    pub check: Check,
    pub repaired: Option<Repaired>,
    pub client_id: Option<String>,
    pub ticket: Option<String>,
    pub inquiry: Option<Inquiry>,
    pub detected: Vec<Hit>,
    pub wait_ms: Option<u32>,
    pub bytes: usize,
}

pub(crate) struct Answer {
    /// An encoded response from the cache. Protobuf merges `response` into it.
    pub cached: Option<Arc<[u8]>>,
    pub response: CheckResponse,
}

impl Answer {
    /// The filter reports an `AUTHZ_UNAVAILABLE` denial itself, unless it is marked as entered.
    pub(super) fn entered(reply: Reply) -> Self {
        let needs_mark =
            matches!(&reply, Reply::Deny(it) if it.code == Some(ErrorCode::AuthzUnavailable));
        let mut response = CheckResponse::from(reply);
        if needs_mark {
            response.mark_entered();
        }
        Self { cached: None, response }
    }

    pub(super) fn refused(refusal: Refusal) -> Self {
        let remarks = refusal.remarks.clone();
        let mut answer = Self::entered(refusal.into());
        answer.response.set_remarks(&remarks);
        answer
    }

    /// The filter's first question had too short a timeout for a wait.
    pub(super) fn ask_again(wait: Duration) -> Self {
        let mut refusal = Refusal::because(Cause::ApprovalRequired, "the call needs an approval");
        refusal.remarks.wait_ms = wait.as_millis().try_into().ok();
        Self::refused(refusal)
    }
}

impl From<Unavailable> for Answer {
    fn from(error: Unavailable) -> Self {
        let reply = Reply::from(Refusal::new(ErrorCode::AuthzUnavailable, error));
        Self { cached: None, response: reply.into() }
    }
}

impl Service {
    /// A decision is given only once its entry is committed.
    pub(crate) async fn check(self: Arc<Self>, asked: Asked) -> Answer {
        let answer = if asked.check.advisory {
            // The call goes ahead even if the filter gives up, so it must be entered even then.
            let answer = tokio::spawn(async move { self.answer(asked).await });
            answer.await.unwrap_or(Err(Unavailable::Store))
        } else {
            self.answer(asked).await
        };
        answer.unwrap_or_else(Answer::from)
    }

    async fn answer(&self, asked: Asked) -> Result<Answer, Unavailable> {
        let Check { call_id, catalog_hash, server, caller, advisory, headers, subject, .. } =
            asked.check;
        let recorder = Arc::new(Recorder {
            call_id: printable(&call_id, 128),
            owner: Owner::new(&caller.id, caller.session.as_deref()),
            credentials: Credentials::new(asked.client_id.as_deref(), &caller.groups),
            trace_id: headers.get("traceparent").and_then(|it| trace_id(it)).map(str::to_owned),
            advisory,
            repaired: asked.repaired,
            in_force: self.in_force(),
            _share: Arc::new(self.take_room(&caller.id, asked.bytes)?),
        });
        let origin =
            Origin { catalog_hash: printable(&catalog_hash, 128), server, caller, headers };
        self.catalog_use.note(&recorder.in_force.rules, &origin.catalog_hash);
        let Asked { inquiry, detected, ticket, wait_ms, .. } = asked;
        let (call, reading) = match (subject, inquiry) {
            (_, Some(Inquiry::Label { tool })) => {
                return self.label(recorder, origin, tool, detected).await;
            }
            (_, Some(Inquiry::List { offer, names })) => {
                return self.filter_offers(recorder, origin, offer, names).await;
            }
            (Subject::List, _) => return self.list(recorder, origin).await,
            (Subject::Call(call), None) => (call, None),
            (Subject::Call(call), Some(Inquiry::Use { offer, purpose, names })) => {
                (call, Some(Reading { offer, purpose, names }))
            }
        };
        let (hash_arguments, secrets) = (self.hash_arguments, self.secrets.clone());
        let question = CallQuestion {
            origin,
            call,
            reading,
            detected,
            ticket,
            advisory,
            hash_arguments,
            secrets,
        };
        self.call(recorder, question, wait_ms).await
    }

    pub(super) fn take_room(&self, who: &str, bytes: usize) -> Result<Share, Unavailable> {
        self.room.take(who, bytes + OVERHEAD_BYTES).ok_or_else(|| {
            self.metrics.checks_shed.inc();
            Unavailable::Busy
        })
    }

    pub(super) fn last_seen_state(&self, owner: &Owner) -> State {
        State {
            controls: self.writer.last_controls(),
            labels: self.last_labels.get(&owner.key).unwrap_or_default(),
            now: Timestamp::now(),
        }
    }
}

/// Enters one question's decision.
#[derive(Clone)]
pub(super) struct Recorder {
    pub call_id: String,
    pub owner: Owner,
    credentials: Credentials,
    trace_id: Option<String>,
    pub advisory: bool,
    repaired: Option<Repaired>,
    /// When the question arrived, or its wait for an approver ended.
    pub in_force: Arc<InForce>,
    /// A job in the writer's queue holds the question even after the filter has given up.
    _share: Arc<Share>,
}

impl Recorder {
    pub fn under(&self, in_force: Arc<InForce>) -> Arc<Self> {
        Arc::new(Self { in_force, ..self.clone() })
    }

    /// Completes `entry` with what calls and lists have in common. If the call goes ahead, the
    /// caller gains the labels.
    pub fn enter(
        &self,
        transaction: &mut Transaction,
        origin: &Origin,
        entry: Entry<'_>,
        refusal: Option<&Refusal>,
        gains: &[Gain<'_>],
    ) {
        let is_masked = || {
            entry.detail.detected.into_iter().flatten().any(|it| it.action == Action::Mask.as_str())
        };
        let decision = match refusal {
            None if entry.entry_type == EntryType::Response && is_masked() => Decision::Redact,
            None => Decision::Allow,
            Some(_) if self.advisory => Decision::AdvisoryDeny,
            Some(_) => Decision::Deny,
        };
        let detail = with_repair(entry.detail, self.repaired.as_ref());
        let reason = refusal.and_then(|refusal| self.reason(refusal));
        let detail = Detail {
            error_code: refusal.map(Refusal::name).or(detail.error_code),
            reason: reason.as_deref().map(shortened),
            trace_id: self.trace_id.as_deref(),
            ..with_credentials(detail, &self.credentials)
        };
        let entry = Entry {
            call_id: Some(&self.call_id),
            server: Some(&origin.server),
            decision,
            detail,
            ..entry
        };
        let regime = Regime {
            rules: &self.in_force.rules,
            catalog_hash: &origin.catalog_hash,
            advisory: self.advisory,
        };
        let gains = if decision == Decision::Deny { &[] } else { gains };
        transaction.record(&self.owner, regime, entry, gains);
    }

    /// It can name a field, and a client chooses those names.
    fn reason<'r>(&self, refusal: &'r Refusal) -> Option<Cow<'r, str>> {
        refusal.reason.as_deref().map(|reason| self.in_force.rules.detectors().hide(reason))
    }

    pub fn log(&self, tool: Option<&str>, policies: Option<&str>, refusal: Option<&Refusal>) {
        let Self { call_id, trace_id, advisory, owner: Owner { caller, .. }, .. } = self;
        let Some(refusal) = refusal else {
            return tracing::debug!(call_id, trace_id, caller, tool, policies, "allowed");
        };
        let reason = self.reason(refusal);
        let (code, reason) = (refusal.name(), reason.as_deref().map(shortened));
        tracing::info!(call_id, trace_id, caller, tool, code, reason, policies, advisory, "denied");
    }
}

fn trace_id(traceparent: &str) -> Option<&str> {
    let is_id = |id: &&str| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    traceparent.split('-').nth(1).filter(is_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_committed_denial_is_marked_as_entered() {
        let unknown_catalog = Refusal::new(ErrorCode::AuthzUnavailable, "no such catalog");
        assert!(Answer::entered(unknown_catalog.into()).response.is_marked_entered());
        assert!(!Answer::from(Unavailable::Store).response.is_marked_entered());
    }
}
