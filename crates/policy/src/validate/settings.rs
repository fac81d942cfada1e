//! Refuses settings that name what no catalog has, and so would silently do nothing.

use toolgate_json::{fold_case, printable};
use toolgate_wire::Offer;

use super::{Checker, choices};
use crate::problem::Problem;
use crate::settings::{OfferRule, key_of};
use crate::shape::Shape;
use crate::uri;
use crate::wildcard::matches_runs;

impl Checker<'_> {
    /// Returns the faults, and adds to `warnings`.
    pub fn check_settings(&self, warnings: &mut Vec<Problem>) -> Vec<Problem> {
        let mut faults = Vec::new();
        for offer in [Offer::Resource, Offer::Prompt] {
            let mut earlier = Vec::new();
            for rule in self.settings.rules_for(offer).into_iter().flatten() {
                let fault = self.offer_rule(offer, rule).or_else(|| unreachable(rule, &earlier));
                faults.extend(fault.map(|fault| Problem::in_file(key_of(offer), fault)));
                earlier.push(rule);
            }
        }
        for (tool, names) in &self.settings.record_arguments {
            let fault = self.recorded(tool, names);
            faults.extend(fault.map(|fault| Problem::in_file("service.record_arguments", fault)));
        }
        let tools = || self.catalogs.iter().flat_map(|held| held.tools.values());
        for name in &self.settings.path_arguments {
            if !tools().any(|tool| has_argument(&tool.arguments, name)) {
                let warning = format!("no tool declares an argument `{}`", printable(name, 64));
                warnings.push(Problem::in_file("service.path_arguments", warning));
            }
        }
        faults
    }

    fn offer_rule(&self, offer: Offer, rule: &OfferRule) -> Option<String> {
        let is_server =
            |name: &&String| self.catalogs.iter().any(|it| it.catalog.server(name).is_some());
        if let Some(name) = rule.server.as_ref().filter(|name| !is_server(name)) {
            let known = choices(self.server_names.iter().copied());
            return Some(format!("`{}` is no catalog server{known}", printable(name, 128)));
        }
        if let Some(label) =
            rule.sensitivity_level.as_deref().filter(|it| !self.labels.contains_key(it))
        {
            let known = choices(self.labels.keys().copied());
            return Some(format!("`{}` is no label{known}", printable(label, 64)));
        }
        let template = rule.pattern.contains('{').then(|| {
            let shown = printable(&rule.pattern, 200);
            format!("`{shown}` would match only the template; write `*` in place of each `{{...}}`")
        });
        template.or_else(|| uri_fault(&rule.pattern)).filter(|_| offer == Offer::Resource)
    }

    fn recorded(&self, tool: &str, names: &[String]) -> Option<String> {
        let shapes = Vec::from_iter(self.catalogs.iter().filter_map(|held| held.tool(tool)));
        let tool = printable(tool, 128);
        if shapes.is_empty() {
            return Some(format!("`{tool}` is no tool in the catalog"));
        }
        let is_declared = |name: &&String| {
            shapes.iter().any(|it| it.arguments.at(std::slice::from_ref(*name)).is_some())
        };
        let name = names.iter().find(|name| !is_declared(name))?;
        Some(format!("`{tool}` has no argument `{}`", printable(name, 64)))
    }
}

fn unreachable(rule: &OfferRule, earlier: &[&OfferRule]) -> Option<String> {
    let wider = earlier.iter().find(|other| {
        (other.server.is_none() || other.server == rule.server)
            && matches_runs(&rule.pattern, other.pattern.split('*'))
    })?;
    let [shown, wider] = [rule, wider].map(|rule| printable(&rule.pattern, 200));
    Some(format!("`{shown}` would never apply, since `{wider}` comes first; move it up"))
}

/// A URI or a pattern that is not in the normal spelling would match nothing.
pub(super) fn uri_fault(written: &str) -> Option<String> {
    let shown = printable(written, 200);
    let is_normal = |probe: String| uri::normal(&probe).is_ok_and(|normal| normal == probe);
    // A star right after the scheme stands for its slashes too.
    if ["x", "/x", "//x", "///x"]
        .iter()
        .any(|text| is_normal(written.replacen('*', text, 1).replace('*', "x")))
    {
        return None;
    }
    match uri::normal(written) {
        Ok(_) => Some(format!(
            "`{shown}` would match nothing. URIs are compared with scheme and host in lower case, \
             and without percent-encoding, a query, a fragment, or repeated or final slashes"
        )),
        Err(fault) => Some(format!("`{shown}` would match nothing, since it {fault}")),
    }
}

fn has_argument(shape: &Shape, name: &str) -> bool {
    match shape {
        Shape::Set(element) => has_argument(element, name),
        Shape::Record(fields) => fields.iter().any(|(own, field)| {
            fold_case(own).eq(fold_case(name)) || has_argument(&field.shape, name)
        }),
        _ => false,
    }
}
