//! A request for a person's approval of one call.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_admin::routes::Access;
use toolgate_admin::{self as admin, ApprovalStatus as Status, Operator, Role, Vote};
use toolgate_evidence::{ApproverNote, timestamp};
use toolgate_policy::Condition;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub id: String,
    pub status: Status,
    /// Of all that makes the call this call.
    pub digest: String,
    /// The digest covers it, so under another bundle no call meets the request.
    pub bundle_hash: String,
    pub caller: String,
    pub server: String,
    pub tool: String,
    /// Of the call that opened the request.
    pub call_id: String,
    /// The caller's labels at that call.
    pub labels: Vec<String>,
    pub needs: Vec<Need>,
    pub requested_at: Timestamp,
    pub expires_at: Timestamp,
}

/// One rule's part in a request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Need {
    pub policy: String,
    pub group: String,
    pub reason: Option<String>,
    pub vote: Option<Vote>,
}

/// Why an operator cannot decide a request.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Undecidable {
    #[error("there is no such request; a finished request is kept for a day")]
    Unknown,
    #[error("nobody can decide a request for a call of their own")]
    OwnCall,
    #[error("the request needs an approver in {0}")]
    OtherGroup(String),
    #[error("the request is already {0}")]
    Settled(String),
    #[error("the policies have changed since the request, so the agent must ask again")]
    Outdated,
}

impl Need {
    pub fn of(Condition { terms, .. }: &Condition) -> Option<Self> {
        let (policy, group) = (terms.id.clone(), terms.approvers.clone()?);
        Some(Self { policy, group, reason: terms.reason.clone(), vote: None })
    }
}

impl Approval {
    /// Whether a repeat of the call still meets it.
    pub fn is_live(&self, now: Timestamp) -> bool {
        !matches!(self.status, Status::Spent | Status::Expired) && now < self.expires_at
    }

    pub fn covers(&self, conditions: &[&Condition]) -> bool {
        conditions.iter().all(|it| self.needs.iter().any(|need| need.policy == it.terms.id))
    }

    /// The groups whose approval is still missing.
    pub fn awaited_groups(&self) -> String {
        let open = self.needs.iter().filter(|need| need.vote.is_none());
        let mut groups: Vec<_> = open.map(|need| format!("`{}`", need.group)).collect();
        groups.sort();
        groups.dedup();
        groups.join(" and ")
    }

    /// Whether this operator may see the arguments, and decide.
    pub fn concerns(&self, operator: &Operator) -> bool {
        operator.roles.contains(&Role::Approver)
            && self.needs.iter().any(|need| operator.groups.contains(&need.group))
    }

    pub fn is_visible_to(&self, operator: &Operator) -> bool {
        self.concerns(operator) || Access::Readers.admits(operator)
    }

    /// Casts the operator's vote for each open rule that asks one of their groups.
    pub fn decide(&mut self, operator: &Operator, vote: &Vote) -> Result<(), Undecidable> {
        if self.is_caller(&vote.by) {
            return Err(Undecidable::OwnCall);
        }
        let status = self.status_at(vote.at);
        if status != Status::Pending {
            let by = self
                .votes()
                .map(|vote| vote.by.as_str())
                .last()
                .filter(|_| status != Status::Expired);
            let by = by.map(|name| format!(", and was decided by {name}")).unwrap_or_default();
            return Err(Undecidable::Settled(format!("{status}{by}")));
        }
        let is_theirs = |need: &Need| need.vote.is_none() && operator.groups.contains(&need.group);
        if !self.needs.iter().any(is_theirs) {
            return Err(Undecidable::OtherGroup(self.awaited_groups()));
        }
        self.needs
            .iter_mut()
            .filter(|it| is_theirs(it))
            .for_each(|it| it.vote = Some(vote.clone()));
        if !vote.approves {
            self.status = Status::Denied;
        } else if self.needs.iter().all(|need| need.vote.is_some()) {
            self.status = Status::Approved;
        }
        Ok(())
    }

    pub fn votes(&self) -> impl Iterator<Item = &Vote> {
        self.needs.iter().filter_map(|need| need.vote.as_ref())
    }

    pub fn approvers(&self) -> Vec<ApproverNote> {
        let note = |need: &Need| {
            let vote = need.vote.as_ref().filter(|vote| vote.approves)?;
            let (approved_by, policy) = (vote.by.clone(), need.policy.clone());
            Some(ApproverNote { approved_at: timestamp(vote.at), approved_by, policy })
        };
        self.needs.iter().filter_map(note).collect()
    }

    pub fn listed(self, now: Timestamp) -> admin::Approval {
        let need =
            |Need { policy, group, reason, vote }| admin::Need { policy, group, reason, vote };
        admin::Approval {
            status: self.status_at(now),
            id: self.id,
            digest: self.digest,
            bundle_hash: self.bundle_hash,
            caller: self.caller,
            server: self.server,
            tool: self.tool,
            call_id: self.call_id,
            labels: self.labels,
            needs: self.needs.into_iter().map(need).collect(),
            requested_at: self.requested_at,
            expires_at: self.expires_at,
            arguments: None,
        }
    }

    /// Upkeep may not have come by yet.
    pub fn status_at(&self, now: Timestamp) -> Status {
        let can_expire = matches!(self.status, Status::Pending | Status::Approved);
        if can_expire && now >= self.expires_at { Status::Expired } else { self.status }
    }

    /// An operator with a token of their own has a name without an issuer.
    fn is_caller(&self, name: &str) -> bool {
        let subject = self.caller.split_once('#').map(|(_, subject)| subject);
        [Some(self.caller.as_str()), subject]
            .into_iter()
            .flatten()
            .any(|it| it.eq_ignore_ascii_case(name))
    }
}
