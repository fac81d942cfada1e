//! Catalogs and a validated bundle, arranged so that a call meets only its tool's policies.

use std::collections::{BTreeSet, HashMap};

use cedar_policy::PolicySet;
use toolgate_catalog::Catalog;
use toolgate_wire::Caller;

use crate::analysis::Reads;
use crate::bundle::{Bundle, Rule};
use crate::distinctions::Distinctions;
use crate::entity_types::EntityTypes;
use crate::held::{HeldCatalog, Resource};
use crate::problem::{Problem, Problems};
use crate::shape::Shape;
use crate::validate::Checker;
use crate::{EXCEPTION, PolicyOptions, action_of};

pub struct Rules {
    pub(crate) catalogs: Vec<HeldCatalog>,
    pub(crate) options: PolicyOptions,
    pub(crate) types: EntityTypes,
    /// The types that the catalog's tools give the arguments that policies read. They stand in
    /// where no schema names an argument, as for an excepted tool or a free-form one, so that a
    /// `forbid` on every tool's `path` holds there too.
    pub(crate) common_arguments: Shape,
    everywhere: Slice,
    by_server: HashMap<String, Slice>,
    by_action: HashMap<String, Slice>,
    domains_in_policies: BTreeSet<String>,
    pub(crate) distinctions: Distinctions,
    bundle_hash: String,
    warnings: Vec<Problem>,
}

/// Policies that apply to the same tools.
#[derive(Default)]
pub(crate) struct Slice {
    pub policies: PolicySet,
    pub reads: Reads,
    /// The tools and actions whose own place a policy may ask for, whichever tool is called.
    pub placed_tools: BTreeSet<String>,
    pub placed_actions: BTreeSet<String>,
}

impl Rules {
    pub fn new(
        catalogs: Vec<Catalog>,
        bundle: &Bundle,
        options: &PolicyOptions,
    ) -> Result<Self, Problems> {
        let catalogs = catalogs.into_iter().map(|catalog| HeldCatalog::new(catalog, options));
        let mut rules = Self {
            catalogs: catalogs.collect::<Result<_, _>>()?,
            options: options.clone(),
            types: EntityTypes::new().map_err(|error| Problem::in_file("schema", error))?,
            common_arguments: Shape::empty(),
            everywhere: Slice::default(),
            by_server: HashMap::new(),
            by_action: HashMap::new(),
            domains_in_policies: BTreeSet::new(),
            distinctions: Distinctions::default(),
            bundle_hash: bundle.hash().to_owned(),
            warnings: bundle.warnings.clone(),
        };
        let mut problems = Vec::new();
        let parsed = bundle.parse(&mut problems);
        let checker = Checker::new(&rules.catalogs, options);
        problems.extend(parsed.iter().flat_map(|rule| checker.check(rule, &mut rules.warnings)));
        Problems::check(problems)?;
        parsed.iter().try_for_each(|rule| rules.add(rule))?;
        rules.type_undeclared_arguments();
        Ok(rules)
    }

    pub fn bundle_hash(&self) -> &str {
        &self.bundle_hash
    }

    pub fn catalog_hashes(&self) -> impl Iterator<Item = &str> {
        self.catalogs.iter().map(|held| held.catalog.hash())
    }

    /// The catalog that offline decisions use.
    pub fn first_catalog(&self) -> Option<&Catalog> {
        self.catalogs.first().map(|held| &held.catalog)
    }

    pub fn options(&self) -> &PolicyOptions {
        &self.options
    }

    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    pub fn catalogs(&self) -> &[HeldCatalog] {
        &self.catalogs
    }

    pub fn catalog(&self, hash: &str) -> Option<&HeldCatalog> {
        self.catalogs.iter().find(|held| held.catalog.hash() == hash)
    }

    /// A label that the vocabulary no longer has ranks above all others.
    pub fn rank(&self, label: &str) -> u32 {
        let mut vocabularies = self.catalogs.iter().map(|held| held.catalog.vocabulary());
        vocabularies.find_map(|vocabulary| vocabulary.rank(label)).unwrap_or(u32::MAX)
    }

    /// Of labels that rank alike, the earliest.
    pub fn highest<'l>(&self, labels: &'l [String]) -> &'l str {
        labels.iter().rev().max_by_key(|label| self.rank(label)).map_or("public", String::as_str)
    }

    pub fn highest_in_catalogs(&self) -> &str {
        let tools = self.catalogs.iter().flat_map(HeldCatalog::resources);
        let labels = tools.map(|tool| tool.sensitivity_level.as_str());
        labels.max_by_key(|label| self.rank(label)).unwrap_or("public")
    }

    /// The compliance domains that a catalog or a policy names, and the default.
    pub fn domains(&self) -> BTreeSet<&str> {
        let tools = self.catalogs.iter().flat_map(HeldCatalog::resources);
        let named = tools.map(|tool| &tool.compliance_domain).chain(&self.domains_in_policies);
        named.map(String::as_str).chain(["external"]).collect()
    }

    /// The caller without all that no policy looks at. Policy treats the two alike.
    pub fn as_policy_sees(&self, caller: &Caller) -> Caller {
        self.distinctions.reduce(caller)
    }

    pub(crate) fn slices(&self, tool: &Resource, catalogued: bool) -> impl Iterator<Item = &Slice> {
        let exception = if catalogued { None } else { self.by_action.get(EXCEPTION) };
        let own = self.by_action.get(action_of(&tool.name));
        let slices = [Some(&self.everywhere), self.by_server.get(&tool.server), own, exception];
        slices.into_iter().flatten()
    }

    /// A tool that an exception admits without saying more of it.
    pub(crate) fn default_exception(&self, name: &str, server: &str) -> Resource {
        Resource {
            name: name.into(),
            server: server.into(),
            compliance_domain: "external".into(),
            sensitivity_level: self.highest_in_catalogs().into(),
            requires_baa: false,
            approved_by: String::new(),
            added_at: String::new(),
        }
    }

    fn type_undeclared_arguments(&mut self) {
        let mut catalogs = std::mem::take(&mut self.catalogs);
        for tool in catalogs.iter_mut().flat_map(|held| held.tools.values_mut()) {
            for reads in self.slices(&tool.resource, true).filter_map(|s| s.reads.arguments()) {
                tool.arguments.absorb(&self.common_arguments.project(reads));
            }
        }
        self.catalogs = catalogs;
    }

    fn add(&mut self, rule: &Rule) -> Result<(), Problem> {
        let analysis = &rule.analysis;
        self.distinctions.add(analysis);
        for (path, value) in &analysis.comparisons {
            if matches!(path.as_slice(), [_, attribute] if attribute == "compliance_domain") {
                self.domains_in_policies.insert(value.clone());
            }
        }
        if let Some(reads) = analysis.reads.arguments() {
            for tool in self.catalogs.iter().flat_map(|held| held.tools_under(analysis)) {
                self.common_arguments.absorb(&tool.arguments.project(reads));
            }
        }
        match (&analysis.actions, &analysis.server) {
            (Some(actions), _) => actions
                .iter()
                .try_for_each(|action| self.by_action.entry(action.clone()).or_default().add(rule)),
            (None, Some(server)) => self.by_server.entry(server.clone()).or_default().add(rule),
            (None, None) => self.everywhere.add(rule),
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
        self.policies.add(rule.policy.clone()).map_err(|error| rule.problem(error.to_string()))
    }
}
