//! Decides which tools a `tools/list` shows.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};
use toolgate_policy::{Callee, Rules};
use toolgate_wire::Grant;

use super::{Authorization, Origin};
use crate::state::State;

pub(crate) struct ListDecision {
    /// Without the [`drifted_tools`].
    pub outcome: Authorization,
    pub failures: Vec<PolicyFailure>,
}

/// A tool that is hidden because policy cannot be evaluated on it.
pub(crate) struct PolicyFailure {
    pub tool: String,
    pub reason: String,
}

/// Under the same rules, questions with the same key get the same decision.
pub(crate) fn list_key(rules: &Rules, origin: &Origin, state: &State) -> [u8; 32] {
    let exceptions = state.controls.exceptions_on(&origin.server, &origin.caller.id, state.now);
    let exceptions: Vec<_> = exceptions.map(|exception| &exception.id).collect();
    let caller = rules.as_policy_sees(&origin.caller);
    let parts = serde_json::json!([origin.catalog_hash, origin.server, caller, exceptions]);
    Sha256::digest(parts.to_string()).into()
}

/// Asks policy about every tool of the server, which can take long.
pub(crate) fn decide_list(rules: &Rules, origin: &Origin, state: &State) -> ListDecision {
    let catalog = match origin.catalog(rules) {
        Ok(catalog) => catalog,
        Err(refusal) => return ListDecision { outcome: Err(refusal), failures: Vec::new() },
    };
    let mut tools = BTreeSet::new();
    let mut failures = Vec::new();
    let mut consider = |callee: Callee<'_>| match rules.could_permit(callee, &origin.caller) {
        Ok(true) => drop(tools.insert(callee.tool.name.clone())),
        Ok(false) => {}
        Err(reason) => failures.push(PolicyFailure { tool: callee.tool.name.clone(), reason }),
    };
    let mut exceptions = Vec::new();
    for exception in state.controls.exceptions_on(&origin.server, &origin.caller.id, state.now) {
        let own = catalog.resource(&exception.tool_name, &origin.server);
        let described = exception.resource(rules);
        let tool = own.unwrap_or(&described);
        consider(Callee { catalog, tool, catalogued: own.is_some(), excepted: true, item: None });
        exceptions.push(exception.granted(own.is_some()));
    }
    let excepted: BTreeSet<_> = exceptions.iter().map(|exception| &exception.tool).collect();
    for tool in catalog.resources() {
        if tool.server == origin.server && !excepted.contains(&tool.name) {
            consider(Callee { catalog, tool, catalogued: true, excepted: false, item: None });
        }
    }
    let grant = Grant { tools: Some(tools.into_iter().collect()), exceptions, drifted: Vec::new() };
    ListDecision { outcome: Ok(grant), failures }
}

pub(crate) fn drifted_tools(rules: &Rules, origin: &Origin, state: &State) -> Vec<String> {
    let Ok(catalog) = origin.catalog(rules) else { return Vec::new() };
    let blocks = state.controls.drift.blocks();
    let blocks = blocks.filter(|block| block.server == origin.server && block.applies_to(catalog));
    blocks.map(|block| block.tool_name.clone()).collect()
}
