//! `toolgate catalog check`

use anyhow::Result;
use serde_json::{Value, json};
use toolgate_catalog::{Catalog, Fault};

use super::FileArgs;
use crate::catalog::warnings::warnings;
use crate::commands::Outcome;
use crate::deployment::catalog_file;
use crate::files;
use crate::text::counted;

#[derive(clap::Args)]
#[group(id = "check")]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let deployment = args.file.deployment()?;
    let path = deployment.catalog_path()?;
    let text = catalog_file::read(path)?;
    let (catalog, faults, warnings) = match Catalog::load(&text, &deployment.catalog_options()) {
        Ok(catalog) => {
            let warnings = warnings(&catalog, &text)?;
            (Some(catalog), Vec::new(), warnings)
        }
        Err(error) => (None, error.faults, Vec::new()),
    };
    if args.json {
        files::print_json(&json!({
            "hash": catalog.as_ref().map(Catalog::hash),
            "tools": catalog.as_ref().map(|catalog| catalog.tools().len()),
            "faults": faults.iter().map(as_json).collect::<Vec<_>>(),
            "warnings": warnings.iter().map(as_json).collect::<Vec<_>>(),
        }))?;
    } else {
        for (level, list) in [("fault", &faults), ("warning", &warnings)] {
            for fault in list {
                let place = fault.position.map(|at| format!(":{}:{}", at.line, at.column));
                let rest = Fault { position: None, ..fault.clone() };
                files::print(&format!(
                    "{}{}: {level}: {rest}",
                    path.display(),
                    place.unwrap_or_default()
                ))?;
            }
        }
        files::print(&match &catalog {
            Some(catalog) => {
                let tools = counted(catalog.tools().len(), "tool");
                format!("{tools}, {}, {}", counted(warnings.len(), "warning"), catalog.hash())
            }
            None => counted(faults.len(), "fault"),
        })?;
    }
    Ok(Outcome::fine_if(faults.is_empty() && (warnings.is_empty() || !args.strict)))
}

fn as_json(fault: &Fault) -> Value {
    json!({
        "line": fault.position.map(|at| at.line),
        "column": fault.position.map(|at| at.column),
        "entry": fault.entry,
        "field": fault.field,
        "message": fault.message,
    })
}
