//! Refuses a policy whose limit, paths or URIs could never apply.

use cedar_policy::pst::PatternElem;
use toolgate_json::printable;

use super::Checker;
use super::settings::uri_fault;
use crate::analysis::Analysis;
use crate::bundle::Rule;
use crate::shape::Shape;
use crate::within::Within;

impl Checker<'_> {
    pub(super) fn control_faults(&self, rule: &Rule) -> Vec<String> {
        let analysis = &rule.analysis;
        let limit = rule.terms.as_ref().and_then(|terms| terms.limit.as_ref());
        let mut faults = Vec::from_iter(limit.and_then(|it| self.sum(analysis, &it.sum_of)));
        let reads = |name: &str| analysis.paths.iter().any(|path| *path == ["context", name]);
        for (name, is_set, key) in [
            ("within", !self.settings.path_arguments.is_empty(), "service.path_arguments"),
            ("detected", !self.detectors.is_empty(), "detectors` with `arguments"),
            ("uri", self.settings.resources.is_some(), "resources"),
            ("name", self.settings.prompts.is_some(), "prompts"),
        ] {
            if reads(name) && !is_set {
                faults.push(format!("`context.{name}` needs `{key}` in toolgate.yaml"));
            }
        }
        for (path, value) in &analysis.comparisons {
            if *path == ["context", "within"] {
                faults.extend(directory_fault(value));
            } else if *path == ["context", "uri"] {
                faults.extend(uri_fault(value));
            }
        }
        let patterns = analysis.patterns.iter().filter(|(path, _)| *path == ["context", "uri"]);
        faults.extend(patterns.filter_map(|(_, pattern)| uri_fault(&with_stars(pattern))));
        faults
    }

    fn sum(&self, analysis: &Analysis, path: &[String]) -> Option<String> {
        let name = printable(&path.first().map(|_| path.join("."))?, 128);
        let mut is_found = false;
        for tool in self.tools_under(analysis) {
            match tool.arguments.at(path) {
                Some(Shape::Long | Shape::Decimal) => is_found = true,
                Some(_) => {
                    let tool = &tool.resource.name;
                    return Some(format!(
                        "`@sum_of` needs a number, which `{name}` of `{tool}` is not"
                    ));
                }
                None => {}
            }
        }
        (!is_found)
            .then(|| format!("no tool that the policy applies to has `{name}` for `@sum_of`"))
    }
}

fn directory_fault(directory: &str) -> Option<String> {
    let resolved = Within::of_path(directory).directories().and_then(|mut all| all.pop());
    (resolved.as_deref() != Some(directory)).then(|| {
        format!(
            "`context.within` never holds \"{}\"; write an absolute path, without `.`, `..` or a \
             final slash",
            printable(directory, 200)
        )
    })
}

fn with_stars(pattern: &[PatternElem]) -> String {
    pattern.iter().map(|it| if let PatternElem::Char(c) = it { *c } else { '*' }).collect()
}
