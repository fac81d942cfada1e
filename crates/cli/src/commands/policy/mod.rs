//! `toolgate policy`

mod case;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use toolgate_authz::{Problems, Rules, cedar_schema_with};

use self::case::{Case, Tested};
use super::Outcome;
use crate::deployment::sources::{load_rules, policy_options, policy_settings};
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

pub fn run(command: &Command) -> Result<Outcome> {
    match command {
        Command::Schema(args) => {
            let deployment = args.deployment()?;
            let catalog = deployment.load_catalog()?.catalog;
            let (options, settings) = (policy_options(&deployment), policy_settings(&deployment));
            files::print(&cedar_schema_with(&catalog, &options, &settings))?;
            Ok(Outcome::Fine)
        }
        Command::Test { table, sources: args, json } => match load_rules(&args.deployment()?) {
            Ok(rules) => test(&rules, table, *json),
            Err(error) => {
                eprintln!("{}", error.downcast::<Problems>()?);
                Ok(Outcome::Finding)
            }
        },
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
