//! `toolgate policy`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolgate_authz::{Problems, Rules, Trial, Verdict, cedar_schema};
use toolgate_catalog::{Mode, Verdict as SchemaVerdict};
use toolgate_json::{Document, MAX_DEPTH};
use toolgate_wire::Caller;

use super::Outcome;
use crate::deployment::sources::{policy_options, sources};
use crate::files;
use crate::flags::SourceArgs;
use crate::text::{counted, shown};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the Cedar schema that the catalog implies
    Schema(SourceArgs),
    /// Check a table of expected decisions
    Test {
        /// The table, as YAML or JSON
        table: PathBuf,
        #[command(flatten)]
        sources: SourceArgs,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    caller: Option<String>,
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default)]
    claims: Map<String, Value>,
    #[serde(default)]
    session_labels: Vec<String>,
    now: Option<Timestamp>,
    /// The server on which an exception admits the tool.
    exception_on: Option<String>,
    expect: Expected,
    /// A policy that must be among those that decide.
    policy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expected {
    Allow,
    Deny,
}

#[derive(Serialize)]
struct Tested<'a> {
    name: &'a str,
    passed: bool,
    #[serde(flatten)]
    verdict: Verdict,
}

pub fn run(command: &Command) -> Result<Outcome> {
    match command {
        Command::Schema(args) => {
            let deployment = args.deployment()?;
            let catalog = deployment.load_catalog()?.catalog;
            files::print(&cedar_schema(&catalog, &policy_options(&deployment)))?;
            Ok(Outcome::Fine)
        }
        Command::Test { table, sources: args, json } => {
            match sources(&args.deployment()?)?.load() {
                Ok(rules) => test(&rules, table, *json),
                Err(error) => {
                    eprintln!("{}", error.downcast::<Problems>()?);
                    Ok(Outcome::Finding)
                }
            }
        }
    }
}

fn test(rules: &Rules, table: &Path, json: bool) -> Result<Outcome> {
    let cases: Vec<Case> = serde_saphyr::from_str(&files::read_text(table)?)
        .map_err(|error| anyhow!(files::yaml_fault(table, &error)))?;
    ensure!(!cases.is_empty(), "{} has no cases", table.display());
    let results = cases.iter().map(|case| {
        case.run(rules).with_context(|| format!("{}: `{}`", table.display(), shown(&case.name)))
    });
    let results = results.collect::<Result<Vec<_>>>()?;
    let failed = results.iter().filter(|result| !result.passed).count();
    if json {
        files::print_json(&results)?;
    } else {
        let mut lines: Vec<_> = results.iter().map(Tested::line).collect();
        lines.push(format!("{}, {failed} failed.", counted(results.len(), "case")));
        files::print(&lines.join("\n"))?;
    }
    Ok(Outcome::fine_if(failed == 0))
}

impl Case {
    /// A mistyped case is an error, since it could be denied, and so pass, for the wrong reason.
    fn run(&self, rules: &Rules) -> Result<Tested<'_>> {
        let catalog = rules.first_catalog().context("there is no catalog")?;
        let arguments = serde_json::to_string(&self.arguments)?;
        let arguments = Document::parse(&arguments, MAX_DEPTH)?;
        let check = |tool: &toolgate_catalog::Tool| {
            tool.definition.input.check(arguments.root(), Mode::Strict)
        };
        if let Some(SchemaVerdict::Refused(violation)) = catalog.tool(&self.tool).map(check) {
            bail!("the arguments do not fit the tool's schema: {violation}");
        }
        for label in &self.session_labels {
            ensure!(catalog.vocabulary().rank(label).is_some(), "`{}` is no label", shown(label));
        }
        for claim in self.claims.keys() {
            ensure!(
                rules.options().claims.contains_key(claim),
                "the claim `{}` is not declared",
                shown(claim)
            );
        }
        let server = self.exception_on.as_ref().map(|name| {
            catalog.server(name).with_context(|| format!("`{}` is no catalog server", shown(name)))
        });
        let caller = Caller {
            groups: self.groups.clone(),
            claims: self.claims.clone(),
            ..self.caller.as_ref().map_or_else(Caller::anonymous, Caller::named)
        };
        let verdict = rules.try_out(&Trial {
            tool: &self.tool,
            arguments: Some(arguments.root()),
            caller: &caller,
            labels: &self.session_labels,
            now: self.now.unwrap_or_else(Timestamp::now),
            exception: server.transpose()?.map(|server| server.url.as_str()),
        });
        let verdict =
            verdict.with_context(|| format!("`{}` is no catalog tool", shown(&self.tool)))?;
        let passed = verdict.allowed == (self.expect == Expected::Allow)
            && self.policy.as_ref().is_none_or(|policy| verdict.policies.contains(policy));
        Ok(Tested { name: &self.name, passed, verdict })
    }
}

impl Tested<'_> {
    fn line(&self) -> String {
        let Verdict { allowed, policies, reason, failed } = &self.verdict;
        let mark = if self.passed { "ok  " } else { "FAIL" };
        let decision = match (allowed, failed) {
            (true, _) => format!("allowed by {}", policies.join(", ")),
            (_, true) => format!("denied: {}", reason.as_deref().unwrap_or_default()),
            _ if policies.is_empty() => "denied, as nothing permits it".into(),
            _ => format!("denied by {}", policies.join(", ")),
        };
        format!("{mark} {}: {}", shown(self.name), shown(&decision))
    }
}
