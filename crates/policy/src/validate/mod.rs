//! Refuses a policy that could silently never apply.
//!
//! Cedar's validator checks each policy against every action of its schema, which is quadratic
//! for a large catalog. Here each policy gets a schema of its own: the actions that it names, and
//! one for each distinct type that the arguments it reads have among the other tools.

mod controls;
mod settings;

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::pst::PatternElem;
use cedar_policy::{PolicySet, Schema, ValidationMode, ValidationWarning, Validator};
use toolgate_catalog::ToolNames;
use toolgate_detect::Detector;
use toolgate_wire::{Caller, Offer};

use crate::analysis::Analysis;
use crate::bundle::{Bundle, Rule};
use crate::held::{HeldCatalog, ToolRules};
use crate::problem::{Problem, Problems, describe};
use crate::schema::{self, CONTEXT_ATTRIBUTES, FURTHER_CONTEXT_NAMES, RESOURCE_ATTRIBUTES, quoted};
use crate::settings::key_of;
use crate::shape::Shape;
use crate::terms::misspellings;
use crate::wildcard::matches_runs;
use crate::{CALL_TOOL, Callers, EXCEPTION, PolicyOptions, PolicySettings, READ, action_of, cmcp};

/// What can be said of a bundle without its catalog: syntax, and names that no catalog could
/// make right. Returns the warnings.
pub fn check_without_catalog(bundle: &Bundle, names: ToolNames) -> Result<Vec<Problem>, Problems> {
    let mut problems = Vec::new();
    let mut warnings = bundle.warnings.clone();
    for rule in bundle.parse(&mut problems) {
        warnings.extend(misspellings(&rule.policy).map(|warning| rule.problem(warning)));
        let mut faults = fixed_name_faults(&rule.analysis);
        if names != ToolNames::Exact {
            faults.extend(rule.analysis.named("Action").filter_map(|action| {
                let advice = cmcp::action_advice(action, [].into_iter())?;
                Some(format!("`Action::{}` is {advice}", quoted(action)))
            }));
        }
        problems.extend(faults.into_iter().map(|fault| rule.problem(fault)));
    }
    Problems::check(problems).map(|()| warnings)
}

pub(crate) struct Checker<'a> {
    catalogs: &'a [HeldCatalog],
    options: &'a PolicyOptions,
    settings: &'a PolicySettings,
    /// What the catalogs hold between them: during a rollout a name need be in only one.
    tools: BTreeSet<&'a str>,
    actions: BTreeSet<&'a str>,
    servers: BTreeSet<&'a str>,
    server_names: BTreeSet<&'a str>,
    /// Those that search arguments.
    detectors: BTreeSet<&'a str>,
    domains: BTreeSet<&'a str>,
    approvers: BTreeSet<&'a str>,
    labels: BTreeMap<&'a str, u32>,
    labels_in_use: BTreeSet<&'a str>,
}

impl<'a> Checker<'a> {
    pub fn new(
        catalogs: &'a [HeldCatalog],
        options: &'a PolicyOptions,
        settings: &'a PolicySettings,
    ) -> Self {
        let tools = || catalogs.iter().flat_map(|held| held.catalog.tools());
        let reads = || settings.offers().map(|offer| -> &'a str { offer.action() });
        let offered = || settings.offer_rules().map(|(_, rule)| rule);
        let detectors = || settings.detectors.iter();
        let actions = tools().map(|tool| action_of(&tool.name)).chain([CALL_TOOL, EXCEPTION]);
        let domains = tools().map(|tool| tool.compliance_domain.as_str()).chain(["external"]);
        let labels_in_use = tools()
            .map(|tool| tool.sensitivity_level.as_str())
            .chain(offered().filter_map(|rule| rule.sensitivity_level.as_deref()))
            .chain(detectors().filter_map(|detector| detector.label.as_deref()));
        Self {
            catalogs,
            options,
            settings,
            tools: tools().map(|tool| tool.name.as_str()).chain(reads()).collect(),
            actions: actions.chain(reads().flat_map(|action| [action, READ])).collect(),
            servers: catalogs.iter().flat_map(HeldCatalog::servers).collect(),
            server_names: tools().map(|tool| tool.server.display_name.as_str()).collect(),
            detectors: detectors()
                .filter(|it| it.arguments.is_some())
                .map(Detector::name)
                .collect(),
            domains: domains
                .chain(offered().filter_map(|it| it.compliance_domain.as_deref()))
                .collect(),
            approvers: tools().map(|tool| tool.approved_by.as_str()).collect(),
            labels: catalogs.iter().flat_map(|held| held.catalog.vocabulary().labels()).collect(),
            labels_in_use: labels_in_use.collect(),
        }
    }

    /// Returns the policy's faults, and adds to `warnings`.
    pub fn check(&self, rule: &Rule, warnings: &mut Vec<Problem>) -> Vec<Problem> {
        let analysis = &rule.analysis;
        let mut faults = fixed_name_faults(analysis);
        faults.extend(analysis.entities.iter().filter_map(|(t, id)| self.entity(analysis, t, id)));
        faults.extend(analysis.comparisons.iter().filter_map(|(p, s)| self.value(analysis, p, s)));
        faults.extend(analysis.patterns.iter().filter_map(|(p, s)| self.pattern(analysis, p, s)));
        faults.extend(analysis.thresholds.iter().filter_map(|(path, n)| self.threshold(path, *n)));
        // An unknown tool has no arguments either; one message is enough.
        if faults.is_empty() {
            faults.extend(self.control_faults(rule));
            faults.extend(analysis.paths.iter().filter_map(|path| self.path(analysis, path)));
        }
        let mut notes = self.outranked_labels(analysis);
        notes.extend(self.unused_labels(analysis));
        notes.extend(other_callers_groups(analysis));
        notes.extend(misspellings(&rule.policy));
        if faults.is_empty() {
            faults = self.types(rule, &mut notes);
        }
        warnings.extend(notes.into_iter().map(|note| rule.problem(note)));
        faults.into_iter().map(|fault| rule.problem(fault)).collect()
    }

    fn entity(&self, analysis: &Analysis, entity_type: &str, id: &str) -> Option<String> {
        let (known, what) = match entity_type {
            "Action" => (&self.actions, "tool"),
            "Tool" if !analysis.is_only_for_exceptions() => (&self.tools, "tool"),
            "Server" => (&self.servers, "server's URL"),
            "Agent"
                if self.options.callers == Callers::Anonymous && id != Caller::anonymous().id =>
            {
                return Some(format!("no caller is `Agent::{}`; set `identity`", quoted(id)));
            }
            "Group" if self.options.callers < Callers::WithGroups => {
                let name = quoted(id);
                return Some(format!(
                    "no caller is in `Group::{name}`; set `identity.groups_claim`"
                ));
            }
            _ => return None,
        };
        if known.contains(id) {
            return None;
        }
        let name = format!("`{entity_type}::{}`", quoted(id));
        if let Some(key) = Offer::of_action(id).map(key_of).or((id == READ).then_some("resources"))
        {
            return Some(format!("{name} needs `{key}` in toolgate.yaml"));
        }
        if entity_type == "Action"
            && let Some(advice) = cmcp::action_advice(id, self.tools.iter().copied())
        {
            return Some(format!("{name} is {advice}"));
        }
        Some(format!("{name} is no {what} in the catalog{}", choices(known.iter().copied())))
    }

    /// The strings that an attribute can hold, where they are known.
    fn values(&'a self, analysis: &'a Analysis, path: &[String]) -> Option<BTreeSet<&'a str>> {
        let open = analysis.is_only_for_exceptions();
        match Vec::from_iter(path.iter().map(String::as_str)).as_slice() {
            ["context", "session_sensitivity" | "session_labels"]
            | ["resource", "sensitivity_level"] => Some(self.labels.keys().copied().collect()),
            ["context" | "resource", "compliance_domain"] if !open => Some(self.domains.clone()),
            ["resource", "tool_name"] if !open => Some(self.tools.clone()),
            ["resource", "server_name"] => Some(self.server_names.clone()),
            ["context", "detected"] if !self.detectors.is_empty() => Some(self.detectors.clone()),
            ["resource", "approved_by"] if !open => Some(self.approvers.clone()),
            ["context", "arguments", ..] => {
                let path = argument_path(path)?;
                let mut values = BTreeSet::new();
                for shape in self.tools_under(analysis).filter_map(|tool| tool.arguments.at(path)) {
                    let shape = if let Shape::Set(element) = shape { element } else { shape };
                    let Shape::String(Some(listed)) = shape else { return None };
                    values.extend(listed.iter().map(String::as_str));
                }
                (!values.is_empty()).then_some(values)
            }
            _ => None,
        }
    }

    fn value(&self, analysis: &Analysis, path: &[String], value: &str) -> Option<String> {
        if path == ["resource", "tool_name"] && self.tools.contains(value) {
            return None;
        }
        let values = self.values(analysis, path).filter(|values| !values.contains(value))?;
        Some(format!("`{}` never holds {}{}", path.join("."), quoted(value), choices(values)))
    }

    fn pattern(
        &self,
        analysis: &Analysis,
        path: &[String],
        like: &[PatternElem],
    ) -> Option<String> {
        let values = self.values(analysis, path)?;
        let matched = values.iter().any(|value| matches_pattern(value, like));
        (!matched).then(|| format!("`{}` never matches its `like` pattern", path.join(".")))
    }

    fn threshold(&self, path: &[String], threshold: i64) -> Option<String> {
        let highest = i64::from(*self.labels.values().max()?);
        (path == ["context", "session_sensitivity_rank"] && !(0..=highest).contains(&threshold))
            .then(|| format!("`context.session_sensitivity_rank` is only from 0 to {highest}"))
    }

    fn path(&self, analysis: &Analysis, path: &[String]) -> Option<String> {
        if let [variable, claim, ..] = path
            && variable == "principal"
        {
            if !self.options.claims.contains_key(claim) {
                return Some(format!(
                    "the claim `{claim}` is not declared; give its type in `service.claims` \
                     or --claim"
                ));
            }
            return (self.options.callers < Callers::WithClaims).then(|| {
                format!("no caller has the claim `{claim}`; set `jwt`, or `identity.source: jwt`")
            });
        }
        let name = path.join(".");
        let path = argument_path(path)?;
        let (_, parent) = path.split_last()?;
        let mut found = false;
        for tool in self.tools_under(analysis) {
            match tool.arguments.at(path) {
                Some(Shape::Untyped(why)) => {
                    let tool = &tool.resource.name;
                    return Some(format!("`{name}` of `{tool}` has no Cedar type: it is {why}"));
                }
                shape => found |= shape.is_some(),
            }
        }
        if found {
            return None;
        }
        let siblings =
            self.tools_under(analysis).filter_map(|tool| match tool.arguments.at(parent) {
                Some(Shape::Record(fields)) => Some(fields.keys().map(String::as_str)),
                _ => None,
            });
        let siblings = choices(siblings.flatten().collect::<BTreeSet<_>>());
        Some(format!("no tool that the policy applies to has `{name}`{siblings}"))
    }

    fn outranked_labels(&self, analysis: &Analysis) -> Vec<String> {
        let tests = analysis.comparisons.iter();
        let tests = tests.filter(|(path, _)| *path == ["context", "session_sensitivity"]);
        let warning = |label: &String| {
            let rank = self.labels.get(label.as_str()).filter(|rank| **rank > 0)?;
            let hides_it = |other: &&&str| *other != label && self.labels.get(*other) >= Some(rank);
            let other = self.labels_in_use.iter().find(hides_it)?;
            Some(format!(
                "`context.session_sensitivity` is not \"{label}\" once a session has \"{other}\"; \
                 write `context.session_labels.contains(\"{label}\")`"
            ))
        };
        tests.filter_map(|(_, label)| warning(label)).collect()
    }

    /// No fault, since an exception or an earlier catalog can give a session any label.
    fn unused_labels(&self, analysis: &Analysis) -> BTreeSet<String> {
        let needs_a_tool = |path: &[String], label: &str| match path.join(".").as_str() {
            "context.session_labels" => true,
            "context.session_sensitivity" => label != "public",
            "resource.sensitivity_level" => !analysis.is_only_for_exceptions(),
            _ => false,
        };
        let is_unused =
            |label: &str| self.labels.contains_key(label) && !self.labels_in_use.contains(label);
        let labels = analysis.comparisons.iter();
        let labels = labels.filter(|(path, label)| needs_a_tool(path, label) && is_unused(label));
        let labels = labels.map(|(_, label)| format!("the label {}", quoted(label)));

        let highest = self.labels_in_use.iter().filter_map(|label| self.labels.get(label)).max();
        let highest = highest.copied().map_or(0, i64::from);
        let ranks = analysis.thresholds.iter();
        let ranks = ranks.filter(|(path, rank)| {
            *path == ["context", "session_sensitivity_rank"] && *rank > highest
        });
        let ranks = ranks.map(|(_, rank)| format!("a label of rank {rank} or higher"));
        let warning = |what| format!("no tool in the catalog has {what}; set `sensitivity_level`");
        labels.chain(ranks).map(warning).collect()
    }

    fn tools_under(&'a self, analysis: &'a Analysis) -> impl Iterator<Item = &'a ToolRules> {
        self.catalogs.iter().flat_map(|held| held.tools_under(analysis))
    }

    fn types(&self, rule: &Rule, warnings: &mut Vec<String>) -> Vec<String> {
        let analysis = &rule.analysis;
        let results: Vec<_> = self.catalogs.iter().map(|held| self.typecheck(rule, held)).collect();
        let applies = results.iter().any(|result| matches!(result, Ok(true)));
        let mut faults = Vec::new();
        for (held, result) in self.catalogs.iter().zip(results) {
            let Err(errors) = result else { continue };
            let lacks = |path| held.tools_under(analysis).all(|t| t.arguments.at(path).is_none());
            if applies && analysis.paths.iter().filter_map(|path| argument_path(path)).any(lacks) {
                let hash = held.catalog.hash();
                warnings.push(format!("denies under catalog {hash}, which lacks its argument"));
            } else {
                faults.extend(errors);
            }
        }
        if !applies && faults.is_empty() {
            let group = analysis
                .actions
                .iter()
                .flatten()
                .find(|it| [CALL_TOOL, READ].contains(&it.as_str()));
            let advice =
                group.map(|it| format!("; write `action in Action::\"{it}\"`")).unwrap_or_default();
            faults.push(format!("no call can satisfy it, so it would never apply{advice}"));
        }
        faults
    }

    /// Whether the policy can apply to a call under this catalog, or its type errors.
    fn typecheck(&self, rule: &Rule, held: &HeldCatalog) -> Result<bool, Vec<String>> {
        let (schema, _) = Schema::from_cedarschema_str(&self.schema_for(&rule.analysis, held))
            .map_err(|error| vec![describe(&error)])?;
        let set =
            PolicySet::from_policies([rule.policy.clone()]).map_err(|e| vec![describe(&e)])?;
        let result = Validator::new(schema).validate(&set, ValidationMode::Strict);
        let prefix = format!("for policy `{}`, ", rule.id());
        if !result.validation_passed() {
            // One mistake is an error under each tool's action, always at the same place.
            let mut by_place = BTreeMap::new();
            for error in result.validation_errors() {
                let message = with_decimal_advice(describe(error).replace(&prefix, ""));
                by_place.entry(place_of(error)).or_insert_with(BTreeSet::new).insert(message);
            }
            return Err(by_place.into_values().filter_map(|mut all| all.pop_first()).collect());
        }
        let mut applies = true;
        for warning in result.validation_warnings() {
            match warning {
                ValidationWarning::ImpossiblePolicy(_)
                | ValidationWarning::InvalidActionApplication(_) => applies = false,
                ValidationWarning::BidiCharsInIdentifier(_) => return Err(vec![describe(warning)]),
                _ => {}
            }
        }
        Ok(applies)
    }

    fn schema_for(&self, analysis: &Analysis, held: &HeldCatalog) -> String {
        let reads = analysis.reads.arguments();
        let mut named: BTreeSet<_> = analysis.named("Action").collect();
        let mut text = schema::entities(self.options, self.settings);
        let mut contexts = BTreeSet::new();
        let empty = Shape::empty();
        let exception = analysis.can_apply_to(EXCEPTION);
        let tools = held.tools_under(analysis).map(|t| (action_of(&t.resource.name), &t.arguments));
        for (action, arguments) in tools.chain(exception.then_some((EXCEPTION, &empty))) {
            let is_named = named.remove(action);
            if !is_named && reads.is_none() && !contexts.is_empty() {
                continue;
            }
            let context =
                schema::context(&reads.map_or(Shape::empty(), |r| arguments.project(r)), None);
            if is_named || contexts.insert(context.clone()) {
                text += &schema::action(action, &context);
            }
        }
        for offer in self.settings.offers().filter(|it| analysis.can_apply_to(it.action())) {
            named.remove(offer.action());
            text += &schema::read_action(offer);
        }
        named.retain(|action| ![CALL_TOOL, READ].contains(action));
        text.extend(named.into_iter().map(schema::unused_action));
        text
    }
}

/// Faults in the names that are the same for every catalog.
fn fixed_name_faults(analysis: &Analysis) -> Vec<String> {
    let mut faults = analysis.faults.clone();
    faults.extend(
        analysis
            .named("Resource")
            .map(|id| format!("`Resource::{0}` is cMCP's name; write `Tool::{0}`", quoted(id))),
    );
    for path in &analysis.paths {
        let [variable, name, rest @ ..] = path.as_slice() else { continue };
        let known: &[_] = match variable.as_str() {
            "context" if name == "arguments" => continue,
            "principal" if rest.is_empty() => continue,
            "context" => &CONTEXT_ATTRIBUTES,
            "resource" => &RESOURCE_ATTRIBUTES,
            _ => &[],
        };
        let further = FURTHER_CONTEXT_NAMES.into_iter().filter(|_| variable == "context");
        let known = known.iter().map(|(name, _)| *name).chain(further);
        if variable == "context"
            && let Some(advice) = cmcp::context_advice(name)
        {
            faults.push(format!("`context.{name}` is cMCP's name; {advice}"));
        } else if !rest.is_empty() || !known.clone().any(|known| known == name) {
            let known = known.chain((variable == "context").then_some("arguments"));
            faults.push(format!("`{}` does not exist{}", path.join("."), choices(known)));
        }
    }
    faults
}

fn other_callers_groups(analysis: &Analysis) -> Option<String> {
    let agent = analysis.named("Agent").next().filter(|_| analysis.places_literals)?;
    analysis.named("Group").next()?;
    Some(format!(
        "only the caller's own groups are known, so `Agent::{}` is in no group when another \
         caller calls; write `principal in`",
        quoted(agent)
    ))
}

fn place_of(error: &dyn miette::Diagnostic) -> Option<usize> {
    Some(error.labels()?.next()?.offset())
}

fn with_decimal_advice(message: String) -> String {
    if !(message.contains("decimal") && message.contains("Long")) {
        return message;
    }
    format!(
        "{message}; a `number` argument is a decimal: write `.greaterThan(decimal(\"1000.0\"))` \
         or the like, or set `service.numbers: long`"
    )
}

fn argument_path(path: &[String]) -> Option<&[String]> {
    let (start, rest) = path.split_at_checked(2)?;
    (start == ["context", "arguments"]).then_some(rest)
}

/// The right names, where they are few enough to help.
fn choices<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().take(21).collect();
    if (1..=20).contains(&names.len()) {
        format!(" (known: {})", names.join(", "))
    } else {
        String::new()
    }
}

fn matches_pattern(text: &str, pattern: &[PatternElem]) -> bool {
    let literal = |run: &[PatternElem]| -> String {
        let character = |e: &_| if let PatternElem::Char(c) = e { Some(*c) } else { None };
        run.iter().filter_map(character).collect()
    };
    matches_runs(text, pattern.split(|element| *element == PatternElem::Wildcard).map(literal))
}
