//! What policy says of a call, before and after the caller's counts are known.

use std::sync::Arc;

use serde::Serialize;

use crate::{Amount, Limit, Terms};

/// What policy says of a call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub allowed: bool,
    /// The ids of the policies that decided, or that failed.
    pub policies: Vec<String>,
    /// For the caller: never a policy's text or an argument's value.
    pub reason: Option<String>,
    /// The call is denied because policy could not be evaluated on it.
    pub failed: bool,
}

impl Verdict {
    pub(crate) fn failure(policies: Vec<String>, reason: String) -> Self {
        Self { allowed: false, policies, reason: Some(reason), failed: true }
    }
}

pub struct Assessment {
    /// Of the rules without [`Terms`].
    pub verdict: Verdict,
    /// The rules with terms that apply to the call, by id. Empty unless the verdict allows it.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub terms: Arc<Terms>,
    /// What the call adds to the rule's count. `None` if a shadow rule could not be evaluated.
    pub amount: Option<Amount>,
}

/// The conditions, by what they make of the call.
#[derive(Default)]
pub struct Standing<'c> {
    /// Past their limit, with no approver to ask.
    pub exceeded: Vec<&'c Condition>,
    pub need_approval: Vec<&'c Condition>,
    /// Shadow rules that would have stopped the call.
    pub shadow: Vec<&'c Condition>,
    /// Those whose counts grow if the call goes ahead.
    pub counted: Vec<&'c Condition>,
}

impl Condition {
    pub fn limit(&self) -> Option<(&Limit, Amount)> {
        self.terms.limit.as_ref().zip(self.amount)
    }
}

impl<'c> Standing<'c> {
    /// `used` tells how much the caller has used of a limit, in its window.
    pub fn of(conditions: &'c [Condition], used: impl Fn(&Terms, &Limit) -> Amount) -> Self {
        let mut standing = Self::default();
        for condition in conditions {
            let terms = &*condition.terms;
            let limit = condition.limit();
            let fits = limit.is_some_and(|(it, amount)| used(terms, it).plus(amount) <= it.most);
            if limit.is_some() && (fits || !terms.is_shadow) {
                standing.counted.push(condition);
            }
            match (fits, terms.is_shadow, &terms.approvers) {
                (true, _, _) => {}
                (false, true, _) => standing.shadow.push(condition),
                (false, false, Some(_)) => standing.need_approval.push(condition),
                (false, false, None) => standing.exceeded.push(condition),
            }
        }
        standing
    }
}

pub fn ids_of(conditions: &[&Condition]) -> Vec<String> {
    conditions.iter().map(|condition| condition.terms.id.clone()).collect()
}

/// For the caller: each rule's `@reason`, or else its limit.
pub fn reasons_of(conditions: &[&Condition]) -> Option<String> {
    let reason = |Condition { terms, .. }: &&Condition| {
        let limit = terms.limit.as_ref().map(|limit| match limit.sum_of.join(".").as_str() {
            "" => format!("the limit is {}", limit.text),
            argument => format!("the limit on `{argument}` is {}", limit.text),
        });
        terms.reason.clone().or(limit)
    };
    let reasons: Vec<_> = conditions.iter().filter_map(reason).collect();
    (!reasons.is_empty()).then(|| reasons.join("; "))
}
