//! Policies, arranged so that a call meets only its tool's.

use std::collections::{BTreeSet, HashMap};

use cedar_policy::PolicySet;

use crate::analysis::Reads;
use crate::bundle::Rule;
use crate::held::Resource;
use crate::problem::Problem;
use crate::{EXCEPTION, action_of};

#[derive(Default)]
pub(crate) struct Slices {
    everywhere: Option<Slice>,
    by_server: HashMap<String, Slice>,
    by_action: HashMap<String, Slice>,
}

/// Policies that apply to the same tools.
#[derive(Default)]
pub(crate) struct Slice {
    pub policies: PolicySet,
    /// The `forbid`s with [`Terms`](crate::Terms).
    pub conditional: PolicySet,
    pub reads: Reads,
    /// The tools and actions whose own place a policy may ask for, whichever tool is called.
    pub placed_tools: BTreeSet<String>,
    pub placed_actions: BTreeSet<String>,
}

impl Slices {
    pub fn of(&self, tool: &Resource, catalogued: bool) -> Vec<&Slice> {
        let exception = if catalogued { None } else { self.by_action.get(EXCEPTION) };
        let own = self.by_action.get(action_of(&tool.name));
        let slices = [self.everywhere.as_ref(), self.by_server.get(&tool.server), own, exception];
        slices.into_iter().flatten().collect()
    }

    pub fn add(&mut self, rule: &Rule) -> Result<(), Problem> {
        match (&rule.analysis.actions, &rule.analysis.server) {
            (Some(actions), _) => actions
                .iter()
                .try_for_each(|action| self.by_action.entry(action.clone()).or_default().add(rule)),
            (None, Some(server)) => self.by_server.entry(server.clone()).or_default().add(rule),
            (None, None) => self.everywhere.get_or_insert_default().add(rule),
        }
    }
}

impl Slice {
    fn add(&mut self, rule: &Rule) -> Result<(), Problem> {
        let analysis = &rule.analysis;
        self.reads.merge(&analysis.reads);
        if analysis.places_literals {
            self.placed_tools.extend(analysis.named("Tool").map(str::to_owned));
            self.placed_actions.extend(analysis.named("Action").map(str::to_owned));
        }
        let set = if rule.terms.is_some() { &mut self.conditional } else { &mut self.policies };
        set.add(rule.policy.clone()).map_err(|error| rule.problem(error.to_string()))
    }
}
