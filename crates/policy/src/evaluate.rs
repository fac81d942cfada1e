//! Asks Cedar about one call, or about every call that a caller could make to a tool.

use std::collections::BTreeSet;

use cedar_policy::{
    AuthorizationError, Authorizer, Decision, Effect, Entities, Policy, PolicySet, Request,
};
use toolgate_json::{Node, differs_only_by_case, printable};
use toolgate_wire::Caller;

use crate::case::{Callee, Case, Facts, unevaluable};
use crate::rules::Rules;
use crate::{Amount, Assessment, Condition, Limit, Verdict};

/// What some sets of policies say of one request, in the order of the policies' ids.
#[derive(Default)]
struct Votes<'p> {
    permits: Vec<&'p Policy>,
    forbids: Vec<&'p Policy>,
    failed: BTreeSet<String>,
}

impl Rules {
    pub fn assess(&self, callee: Callee<'_>, caller: &Caller, facts: Facts<'_>) -> Assessment {
        match self.enforce(callee, caller, facts) {
            Ok((verdict, mut conditions)) => {
                conditions.extend(self.rehearse(callee, caller, facts));
                Assessment { verdict, conditions }
            }
            Err(verdict) => Assessment { verdict, conditions: Vec::new() },
        }
    }

    /// Whether the assessment of a call to this tool can depend on the caller's labels.
    pub fn reads_labels(&self, callee: Callee<'_>) -> bool {
        [&self.enforced, &self.shadow].into_iter().any(|slices| {
            let case = Case::new(self, slices, callee);
            ["session_sensitivity", "session_sensitivity_rank", "session_labels"]
                .iter()
                .any(|attribute| case.reads("context", attribute))
        })
    }

    /// False only if policy denies this caller every call, whatever the arguments and the session.
    pub fn could_permit(&self, callee: Callee<'_>, caller: &Caller) -> Result<bool, String> {
        let case = Case::new(self, &self.enforced, callee);
        let (request, entities) = case.partial_request(caller)?;
        let mut possible = false;
        for slice in &case.slices {
            let response =
                Authorizer::new().is_authorized_partial(&request, &slice.policies, &entities);
            if let Some(policy) = response.definitely_errored().next() {
                return Err(format!("policy `{policy}` fails on every call"));
            }
            if response.decision() != Some(Decision::Deny) {
                possible = true;
            } else if response.definitely_satisfied().any(|p| p.effect() == Effect::Forbid) {
                return Ok(false);
            }
        }
        Ok(possible)
    }

    /// Cedar's rule over several slices, except that a policy which fails denies the call. The
    /// error is a denial.
    fn enforce(
        &self,
        callee: Callee<'_>,
        caller: &Caller,
        facts: Facts<'_>,
    ) -> Result<(Verdict, Vec<Condition>), Verdict> {
        let case = Case::new(self, &self.enforced, callee);
        let asked = case.request(caller, facts).map_err(|why| Verdict::failure(Vec::new(), why))?;
        let mut plain = Votes::of(case.slices.iter().map(|slice| &slice.policies), &asked);
        let conditional = Votes::of(case.slices.iter().map(|slice| &slice.conditional), &asked);
        plain.failed.extend(conditional.failed);
        if plain.forbids.is_empty() && !plain.failed.is_empty() {
            return Err(Verdict::failure(plain.failed.into_iter().collect(), unevaluable(())));
        }
        if plain.permits.is_empty() || !plain.forbids.is_empty() {
            let reasons = plain.forbids.iter().filter_map(|policy| policy.annotation("reason"));
            let reason = Some(Vec::from_iter(reasons).join("; ")).filter(|it| !it.is_empty());
            return Err(denial(ids(&plain.forbids), reason));
        }
        let mut conditions = Vec::new();
        for terms in ids(&conditional.forbids).iter().filter_map(|id| self.terms.get(id)) {
            let amount = amount(terms.limit.as_ref(), facts.arguments)
                .map_err(|reason| denial(vec![terms.id.clone()], Some(reason)))?;
            conditions.push(Condition { terms: terms.clone(), amount: Some(amount) });
        }
        let policies = ids(&plain.permits);
        Ok((Verdict { allowed: true, policies, reason: None, failed: false }, conditions))
    }

    /// Apart from the others, so that what only a shadow rule reads cannot fail a call.
    fn rehearse(&self, callee: Callee<'_>, caller: &Caller, facts: Facts<'_>) -> Vec<Condition> {
        let case = Case::new(self, &self.shadow, callee);
        if case.slices.is_empty() {
            return Vec::new();
        }
        let sets = case.slices.iter().map(|slice| &slice.conditional);
        let Votes { forbids, failed, .. } = match case.request(caller, facts) {
            Ok(asked) => Votes::of(sets, &asked),
            Err(_) => {
                let failed = sets.flat_map(PolicySet::policies).map(|it| id(it).to_owned());
                Votes { failed: failed.collect(), ..Votes::default() }
            }
        };
        let named = ids(&forbids).into_iter().chain(failed.iter().cloned());
        let condition = |id: String| {
            let terms = self.terms.get(&id)?.clone();
            let amount = amount(terms.limit.as_ref(), facts.arguments).ok();
            Some(Condition { terms, amount: amount.filter(|_| !failed.contains(&id)) })
        };
        named.filter_map(condition).collect()
    }
}

impl<'p> Votes<'p> {
    fn of(
        sets: impl Iterator<Item = &'p PolicySet>,
        (request, entities): &(Request, Entities),
    ) -> Self {
        let mut votes = Self::default();
        for policies in sets.filter(|policies| !policies.is_empty()) {
            let response = Authorizer::new().is_authorized(request, policies, entities);
            let diagnostics = response.diagnostics();
            for AuthorizationError::PolicyEvaluationError(error) in diagnostics.errors() {
                votes.failed.insert(AsRef::<str>::as_ref(error.policy_id()).to_owned());
            }
            let deciding = diagnostics.reason().filter_map(|id| policies.policy(id));
            match response.decision() {
                Decision::Allow => votes.permits.extend(deciding),
                Decision::Deny => votes.forbids.extend(deciding),
            }
        }
        for policies in [&mut votes.permits, &mut votes.forbids] {
            policies.sort_by_key(|policy| id(policy));
            policies.dedup_by_key(|policy| id(policy));
        }
        votes
    }
}

fn id(policy: &Policy) -> &str {
    policy.id().as_ref()
}

fn ids(policies: &[&Policy]) -> Vec<String> {
    policies.iter().map(|policy| id(policy).to_owned()).collect()
}

fn denial(policies: Vec<String>, reason: Option<String>) -> Verdict {
    Verdict { allowed: false, policies, reason, failed: false }
}

/// The error is for the caller.
fn amount(limit: Option<&Limit>, arguments: Option<Node<'_>>) -> Result<Amount, String> {
    let Some(Limit { sum_of, .. }) = limit.filter(|limit| !limit.sum_of.is_empty()) else {
        return Ok(Amount::ONE);
    };
    let value = arguments.and_then(|arguments| {
        sum_of.iter().try_fold(arguments, |object, name| {
            // A server may ignore case.
            let has_twin = object.members().any(|member| differs_only_by_case(member.name, name));
            object.get(name).filter(|_| !has_twin)
        })
    });
    value.and_then(|value| value.raw().parse().ok()).ok_or_else(|| {
        format!(
            "a limit adds up `{}`, so give it once, as a number that is not negative, with at \
             most four decimal places",
            printable(&sum_of.join("."), 128)
        )
    })
}
