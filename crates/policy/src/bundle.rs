//! The files of policies in cMCP's layout, and its hash.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cedar_policy::{Effect, Policy, PolicyId, PolicySet};
use miette::Diagnostic;
use serde_json::{Map, Value, json};
use toolgate_json::{Positions, sha256_hex};

use crate::analysis::Analysis;
use crate::problem::{Problem, Problems, describe};
use crate::terms::Terms;

const MANIFEST: &str = "manifest.json";
const MANIFEST_KEYS: [&str; 4] = ["version", "authored_at", "author_identity", "commit_sha"];
const SCHEMA: &str = "schema.cedarschema";
const MAX_EXPRESSION_DEPTH: usize = 100;

pub struct Bundle {
    hash: String,
    /// The text of each policy file, by its path in the bundle.
    sources: BTreeMap<String, String>,
    pub(crate) warnings: Vec<Problem>,
}

/// One parsed policy, and where it was written.
pub(crate) struct Rule {
    pub policy: Policy,
    pub analysis: Analysis,
    pub terms: Option<Arc<Terms>>,
    file: String,
    line: usize,
    text: String,
}

/// A policy as its author wrote it.
pub struct WrittenRule {
    pub id: String,
    pub file: String,
    pub line: usize,
    pub text: String,
    pub permits: bool,
    pub terms: Option<Arc<Terms>>,
}

impl WrittenRule {
    pub fn is_shadow(&self) -> bool {
        self.terms.as_ref().is_some_and(|terms| terms.is_shadow)
    }
}

impl Bundle {
    /// Whether the file at this path, relative to the bundle, is part of it.
    pub fn includes(name: &str) -> bool {
        name.ends_with(".cedar") || name == MANIFEST || name == SCHEMA
    }

    /// `sources` has the text of each file that the bundle [includes](Self::includes), by its path.
    /// `warnings` are those of whoever read them.
    pub fn from_texts(
        mut sources: BTreeMap<String, String>,
        warnings: Vec<Problem>,
    ) -> Result<Self, Problems> {
        let digest = |text: &str| sha256_hex(text.replace("\r\n", "\n"));
        let manifest = sources.remove(MANIFEST).map(|text| manifest(&text)).transpose()?;
        let schema = sources.remove(SCHEMA).unwrap_or_default();
        let files: BTreeMap<_, _> = sources.iter().map(|(k, text)| (k, digest(text))).collect();
        let preimage = serde_json_canonicalizer::to_vec(&json!({
            "manifest": manifest.unwrap_or_default(),
            "policy_files": files,
            "schema_hash": digest(&schema),
        }));
        let preimage = preimage.map_err(|error| Problem::in_file(MANIFEST, error))?;
        Ok(Self { hash: format!("sha256:{}", sha256_hex(preimage)), sources, warnings })
    }

    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Fails unless the bundle has the pinned hash.
    pub fn check_pin(&self, pin: &str) -> Result<(), Problems> {
        if pin.trim().trim_start_matches("sha256:") == self.hash.trim_start_matches("sha256:") {
            return Ok(());
        }
        let message = format!("has the hash {}, but {pin} is pinned", self.hash);
        Err(Problem::in_file("bundle", message).into())
    }

    /// The policies that parse; the faults of the others go to `problems`.
    pub(crate) fn parse(&self, problems: &mut Vec<Problem>) -> Vec<Rule> {
        let mut rules = Vec::new();
        for (file, text) in &self.sources {
            parse_file(file, without_bom(text), &mut rules, problems);
        }
        let mut seen = HashMap::new();
        for rule in &rules {
            if let Some(Rule { file, line, .. }) = seen.insert(rule.policy.id(), rule) {
                problems.push(rule.problem(format!("{file}:{line} has the same @id")));
            }
        }
        rules
    }
}

fn parse_file(file: &str, text: &str, rules: &mut Vec<Rule>, problems: &mut Vec<Problem>) {
    let mut positions = Positions::new(text);
    let set = match PolicySet::from_str_with_depth_limit(text, MAX_EXPRESSION_DEPTH) {
        Ok(set) => set,
        Err(errors) => {
            return problems.extend(errors.iter().map(|error| {
                let offset = error.labels().into_iter().flatten().next().map(|span| span.offset());
                let line = offset.map(|offset| Positions::new(text).at(offset).line);
                // A pasted curly quote looks right, and Cedar says only "invalid token".
                let odd = offset.and_then(|offset| text.get(offset..)?.chars().next());
                let odd = odd.filter(|c| !c.is_ascii() || c.is_control());
                let note = odd.map(|c| format!(" at the character U+{:04X}", u32::from(c)));
                let message = describe(error) + &note.unwrap_or_default();
                Problem { line, ..Problem::in_file(file, message) }
            }));
        }
    };
    if set.num_of_templates() > 0 {
        let message = "a template would never apply; write entities for ?principal and ?resource";
        return problems.push(Problem::in_file(file, message));
    }
    // Cedar numbers a file's policies in order, and keeps the text of each.
    let mut cursor = 0;
    for (policy, n) in
        (0..).map_while(|n| set.policy(&PolicyId::new(format!("policy{n}")))).zip(1..)
    {
        let source = policy.to_string();
        cursor += text.get(cursor..).and_then(|rest| rest.find(&source)).unwrap_or(0);
        let line = positions.at(cursor).line;
        cursor += source.len();
        let id = policy.annotation("id").map_or_else(|| format!("{file}#{n}"), str::to_owned);
        let policy = policy.new_id(PolicyId::new(id));
        let analysis = Analysis::of(&policy);
        let file = file.to_owned();
        let mut rule = Rule { policy, analysis, terms: None, file, line, text: source };
        match Terms::of(&rule.policy) {
            Ok(terms) => rule.terms = terms.map(Arc::new),
            Err(fault) => problems.push(rule.problem(fault)),
        }
        rules.push(rule);
    }
}

fn manifest(text: &str) -> Result<Map<String, Value>, Problem> {
    let mut manifest: Map<String, Value> =
        serde_json::from_str(without_bom(text)).map_err(|e| Problem::in_file(MANIFEST, e))?;
    if let Some(key) = MANIFEST_KEYS.iter().find(|key| !manifest.contains_key(**key)) {
        return Err(Problem::in_file(MANIFEST, format!("lacks `{key}`")));
    }
    manifest.remove("signature");
    Ok(manifest)
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

impl Rule {
    pub fn id(&self) -> &str {
        self.policy.id().as_ref()
    }

    pub fn into_written(self) -> WrittenRule {
        WrittenRule {
            id: self.id().to_owned(),
            permits: self.policy.effect() == Effect::Permit,
            file: self.file,
            line: self.line,
            text: self.text.replace("\r\n", "\n"),
            terms: self.terms,
        }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem {
            file: self.file.clone(),
            line: Some(self.line),
            policy: self.policy.annotation("id").map(str::to_owned),
            message: message.into(),
        }
    }
}
