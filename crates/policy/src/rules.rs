//! Catalogs, and a bundle that was validated against them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use toolgate_catalog::Catalog;
use toolgate_detect::Detectors;
use toolgate_wire::Caller;

use crate::bundle::{Bundle, Rule, WrittenRule};
use crate::distinctions::Distinctions;
use crate::entity_types::EntityTypes;
use crate::held::{HeldCatalog, Hints, Resource};
use crate::problem::{Problem, Problems};
use crate::shape::Shape;
use crate::slices::Slices;
use crate::validate::Checker;
use crate::{PolicyOptions, PolicySettings, Terms};

pub struct Rules {
    pub(crate) catalogs: Vec<HeldCatalog>,
    pub(crate) options: PolicyOptions,
    pub(crate) types: EntityTypes,
    /// The types that the catalog's tools give the arguments that policies read. They stand in
    /// where no schema names an argument, as for an excepted tool or a free-form one, so that a
    /// `forbid` on every tool's `path` holds there too.
    pub(crate) common_arguments: Shape,
    pub(crate) enforced: Slices,
    pub(crate) shadow: Slices,
    /// By their rules' ids.
    pub(crate) terms: HashMap<String, Arc<Terms>>,
    pub(crate) settings: PolicySettings,
    detectors: Detectors,
    domains_in_policies: BTreeSet<String>,
    pub(crate) distinctions: Distinctions,
    bundle_hash: String,
    written: Vec<WrittenRule>,
    warnings: Vec<Problem>,
}

impl Rules {
    pub fn new(
        catalogs: Vec<Catalog>,
        bundle: &Bundle,
        options: &PolicyOptions,
    ) -> Result<Self, Problems> {
        Self::with_settings(catalogs, bundle, options, &PolicySettings::default())
    }

    pub fn with_settings(
        catalogs: Vec<Catalog>,
        bundle: &Bundle,
        options: &PolicyOptions,
        settings: &PolicySettings,
    ) -> Result<Self, Problems> {
        let in_detectors = |fault| Problem::in_file("detectors", format!("the list {fault}"));
        let catalogs = catalogs.into_iter().map(|catalog| HeldCatalog::new(catalog, options));
        let mut rules = Self {
            catalogs: catalogs.collect::<Result<_, _>>()?,
            options: options.clone(),
            types: EntityTypes::new().map_err(|error| Problem::in_file("schema", error))?,
            common_arguments: Shape::empty(),
            enforced: Slices::default(),
            shadow: Slices::default(),
            terms: HashMap::new(),
            settings: settings.clone(),
            detectors: Detectors::new(&settings.detectors).map_err(in_detectors)?,
            domains_in_policies: BTreeSet::new(),
            distinctions: Distinctions::default(),
            bundle_hash: bundle.hash().to_owned(),
            written: Vec::new(),
            warnings: bundle.warnings.clone(),
        };
        let mut problems = Vec::new();
        let parsed = bundle.parse(&mut problems);
        rules.detectors.check_labels(|label| rules.rank(label) < u32::MAX).map_err(in_detectors)?;
        let checker = Checker::new(&rules.catalogs, options, settings);
        problems.extend(checker.check_settings(&mut rules.warnings));
        problems.extend(parsed.iter().flat_map(|rule| checker.check(rule, &mut rules.warnings)));
        Problems::check(problems)?;
        parsed.iter().try_for_each(|rule| rules.add(rule))?;
        rules.type_undeclared_arguments();
        rules.written = parsed.into_iter().map(Rule::into_written).collect();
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

    pub fn detectors(&self) -> &Detectors {
        &self.detectors
    }

    /// The arguments of this tool whose values the evidence holds.
    pub fn recorded_arguments(&self, tool: &str) -> &[String] {
        self.settings.record_arguments.get(tool).map_or(&[], Vec::as_slice)
    }

    /// The groups that enforced rules ask for approval. A group may come more than once.
    pub fn approver_groups(&self) -> impl Iterator<Item = &str> {
        self.terms.values().filter(|it| !it.is_shadow).filter_map(|it| it.approvers.as_deref())
    }

    /// In the order of their files.
    pub fn written(&self) -> &[WrittenRule] {
        &self.written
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

    pub fn server_name(&self, url: &str) -> &str {
        let server = self.catalogs.iter().find_map(|held| held.catalog.server(url));
        server.map_or("", |server| &server.display_name)
    }

    /// A tool that an exception admits without saying more of it.
    pub(crate) fn default_exception(&self, name: &str, server: &str) -> Resource {
        Resource {
            name: name.into(),
            server: server.into(),
            server_name: self.server_name(server).into(),
            hints: Hints::default(),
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
            let slices = [&self.enforced, &self.shadow].map(|it| it.of(&tool.resource, true));
            for reads in slices.iter().flatten().filter_map(|slice| slice.reads.arguments()) {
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
        self.terms.extend(rule.terms.clone().map(|terms| (terms.id.clone(), terms)));
        match rule.terms.as_ref().is_some_and(|terms| terms.is_shadow) {
            true => self.shadow.add(rule),
            false => self.enforced.add(rule),
        }
    }
}
