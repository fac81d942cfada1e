//! Decides which tools a `tools/list` shows.

use toolgate_policy::{Callee, Rules};
use toolgate_wire::{Caller, Grant};

use super::{Authorization, Origin};
use crate::state::State;

pub(crate) struct ListQuestion {
    pub origin: Origin,
    /// The catalog's tools, as if there were no exceptions.
    pub catalogued: Visible,
}

pub(crate) struct ListDecision {
    pub outcome: Authorization,
    pub failures: Vec<PolicyFailure>,
}

/// A tool that is hidden because policy cannot be evaluated on it.
pub(crate) struct PolicyFailure {
    pub tool: String,
    pub reason: String,
}

#[derive(Default)]
pub(crate) struct Visible {
    /// Sorted, and in the form that a grant takes, so that deciding need not go through them.
    pub(super) tools: Vec<String>,
    failures: Vec<PolicyFailure>,
}

impl ListQuestion {
    /// Asks policy about every tool of the server, which can take long.
    pub fn read(rules: &Rules, origin: Origin) -> Self {
        let mut visible = Visible::default();
        if let Ok(catalog) = origin.catalog(rules) {
            for tool in catalog.resources().filter(|tool| tool.server == origin.server) {
                let callee = Callee { catalog, tool, catalogued: true, excepted: false };
                visible.add_if_permitted(rules, callee, &origin.caller);
            }
        }
        Self { origin, catalogued: visible }
    }
}

/// Runs in the writer, so its work must not grow with the catalog.
pub(crate) fn decide_list(
    rules: &Rules,
    origin: &Origin,
    mut visible: Visible,
    state: State<'_>,
) -> ListDecision {
    let catalog = match origin.catalog(rules) {
        Ok(catalog) => catalog,
        Err(refusal) => return ListDecision { outcome: Err(refusal), failures: Vec::new() },
    };
    let mut exceptions = Vec::new();
    for exception in state.controls.live_exceptions(state.now) {
        if exception.server != origin.server {
            continue;
        }
        let own = catalog.resource(&exception.tool_name, &origin.server);
        let described = exception.resource();
        let tool = own.unwrap_or(&described);
        let callee = Callee { catalog, tool, catalogued: own.is_some(), excepted: true };
        visible.remove(&tool.name);
        visible.add_if_permitted(rules, callee, &origin.caller);
        exceptions.push(exception.granted(callee.catalogued));
    }
    let blocks = state.controls.drift.blocks();
    let blocks = blocks.filter(|block| block.server == origin.server && block.applies_to(catalog));
    let drifted = blocks.map(|block| block.tool_name.clone()).collect();
    let grant = Grant { tools: Some(visible.tools), drifted, exceptions };
    ListDecision { outcome: Ok(grant), failures: visible.failures }
}

impl Visible {
    fn remove(&mut self, name: &String) {
        if let Ok(place) = self.tools.binary_search(name) {
            self.tools.remove(place);
        }
    }

    fn add_if_permitted(&mut self, rules: &Rules, callee: Callee<'_>, caller: &Caller) {
        let name = &callee.tool.name;
        match rules.could_permit(callee, caller) {
            Ok(true) => {
                if let Err(place) = self.tools.binary_search(name) {
                    self.tools.insert(place, name.clone());
                }
            }
            Ok(false) => {}
            Err(reason) => self.failures.push(PolicyFailure { tool: name.clone(), reason }),
        }
    }
}
