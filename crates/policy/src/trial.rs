//! A decision made offline, under the first catalog.

use std::collections::BTreeMap;

use jiff::Timestamp;
use toolgate_json::{Node, printable};
use toolgate_wire::{Caller, Cause, Offer};

use crate::assessment::{ids_of, reasons_of};
use crate::settings::key_of;
use crate::{Amount, Assessment, Callee, Condition, Facts, Rules, Standing, Verdict};

/// A call to decide offline.
pub struct Trial<'a> {
    pub tool: &'a str,
    pub arguments: Option<Node<'a>>,
    pub caller: &'a Caller,
    pub labels: &'a [String],
    pub now: Timestamp,
    /// The URL of the server on which an exception with default labels admits the tool.
    pub exception: Option<&'a str>,
}

/// What the filter and the store would know of a [`Trial`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Suppositions {
    pub detected: Vec<String>,
    /// How much the caller has used of each limit, by its rule's id.
    pub used: BTreeMap<String, Amount>,
    /// The groups that have approved the call.
    pub approved_by: Vec<String>,
    /// The URL of the server that has the resource or the prompt.
    pub server: Option<String>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Ruling {
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    /// The shadow rules that would have stopped an allowed call.
    pub shadow: Vec<String>,
    /// What the caller gains if the call is allowed.
    pub label: String,
}

impl Rules {
    /// `None` if neither the catalog nor an exception has the tool.
    pub fn try_out(&self, trial: &Trial<'_>) -> Option<Verdict> {
        self.try_out_with(trial, &Suppositions::default()).ok().map(|ruling| ruling.verdict)
    }

    /// For a resource or a prompt, the tool is its action, and an argument has its `uri` or `name`.
    /// The error says what is wrong with the trial.
    pub fn try_out_with(&self, trial: &Trial<'_>, given: &Suppositions) -> Result<Ruling, String> {
        self.check_suppositions(given)?;
        let catalog = self.catalogs.first().ok_or("there is no catalog")?;
        let Trial { arguments, labels, now, caller, .. } = *trial;
        let facts = Facts { arguments, detected: &given.detected, labels, now };
        if let Some(offer) = Offer::of_action(trial.tool) {
            let key = key_of(offer);
            self.settings.rules_for(offer).ok_or(format!("policy is not asked without `{key}`"))?;
            let name = arguments.and_then(|arguments| arguments.get(offer.key())?.as_str());
            let name = name.ok_or(format!("the arguments need a `{}`", offer.key()))?;
            let only = if let [only] = catalog.catalog.servers() { Some(&only.url) } else { None };
            let server = given.server.as_ref().or(only).ok_or("name the server that has it")?;
            let item = self.item(catalog, server, offer, &name)?;
            let facts = Facts { arguments: None, ..facts };
            let assessment = self.assess(Callee::of_item(catalog, &item), caller, facts);
            return Ok(rule_on(assessment, given, item.resource.sensitivity_level));
        }
        let own = catalog.tool(trial.tool).map(|tool| &tool.resource);
        let described = trial.exception.map(|url| self.default_exception(trial.tool, url));
        let unknown = || format!("`{}` is no catalog tool", printable(trial.tool, 128));
        let tool = own.or(described.as_ref()).ok_or_else(unknown)?;
        let (catalogued, excepted) = (own.is_some(), described.is_some());
        let callee = Callee { catalog, tool, catalogued, excepted, item: None };
        Ok(rule_on(self.assess(callee, caller, facts), given, tool.sensitivity_level.clone()))
    }

    /// A mistyped name would be ignored, and the trial pass for the wrong reason.
    fn check_suppositions(&self, given: &Suppositions) -> Result<(), String> {
        let has_limit = |id: &&String| self.terms.get(*id).is_some_and(|it| it.limit.is_some());
        if let Some(id) = given.used.keys().find(|id| !has_limit(id)) {
            return Err(format!("`{}` is no rule with a limit", printable(id, 128)));
        }
        let is_asked = |group: &&String| self.approver_groups().any(|known| known == *group);
        match given.approved_by.iter().find(|group| !is_asked(group)) {
            Some(group) => Err(format!("no rule asks the group `{}`", printable(group, 128))),
            None => Ok(()),
        }
    }
}

fn rule_on(
    Assessment { verdict, conditions }: Assessment,
    given: &Suppositions,
    label: String,
) -> Ruling {
    let used = |terms: &crate::Terms, _: &_| given.used.get(&terms.id).copied().unwrap_or_default();
    let Standing { exceeded, mut need_approval, shadow, .. } = Standing::of(&conditions, used);
    let is_approved =
        |it: &Condition| it.terms.approvers.iter().all(|it| given.approved_by.contains(it));
    need_approval.retain(|condition| !is_approved(condition));
    let (cause, deciding) = match (exceeded.is_empty(), need_approval.is_empty()) {
        (true, true) => return Ruling { verdict, cause: None, shadow: ids_of(&shadow), label },
        (true, false) => (Cause::ApprovalRequired, need_approval),
        (false, _) => (Cause::LimitReached, exceeded),
    };
    let (policies, reason) = (ids_of(&deciding), reasons_of(&deciding));
    let verdict = Verdict { allowed: false, policies, reason, failed: false };
    Ruling { verdict, cause: Some(cause), shadow: Vec::new(), label }
}
