//! `toolgate catalog import`

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use toolgate_catalog::ToolNames;

use crate::catalog::draft;
use crate::catalog::entry::name_of;
use crate::catalog::import::{Import, has_capitals};
use crate::commands::Outcome;
use crate::deployment::{CatalogFile, catalog_file};
use crate::files;
use crate::flags::{ConfigArg, ToolNamesArg};
use crate::text::{counted, shown};

#[derive(clap::Args)]
#[group(id = "import")]
pub struct Args {
    /// Who approves these tools
    #[arg(long, value_name = "WHO", value_parser = NonEmptyStringValueParser::new())]
    approved_by: String,
    /// Add to this catalog, or create it, in place of printing one
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    #[command(flatten)]
    import: Import,
    #[command(flatten)]
    names: ToolNamesArg,
    #[command(flatten)]
    config: ConfigArg,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut deployment = args.config.load()?;
    args.names.apply(&mut deployment);
    let options = super::authoring_options(&deployment);
    let old = args.catalog.as_deref().filter(|path| path.exists());
    let old = old.map(|path| CatalogFile::load(path, &options)).transpose()?;
    let found = args.import.entries(&args.approved_by, old.as_ref())?;

    let mut entries = old.as_ref().map(CatalogFile::entries).transpose()?.unwrap_or_default();
    let other_labels = entries.iter().filter(|entry| args.import.labels.would_change(entry));
    let other_labels: HashSet<_> = other_labels.map(name_of).collect();
    let before = entries.len();
    let mut collisions = 0;
    let mut relabelled = 0;
    for entry in found {
        let name = name_of(&entry);
        let url = entry.get("server").and_then(|server| server.string("url"));
        match old.as_ref().and_then(|old| old.catalog.tool(&name)) {
            None => entries.push(entry),
            // A change to an approved tool is for `approve`.
            Some(tool) if url.as_ref() == Some(&tool.server.url) => {
                if other_labels.contains(&name) {
                    eprintln!("`{}` is already approved, with other labels", shown(&name));
                    relabelled += 1;
                }
            }
            Some(tool) => {
                let name = shown(&name);
                let owner = shown(&tool.server.url);
                eprintln!("collision: `{name}` is already approved for {owner}");
                collisions += 1;
            }
        }
    }
    if collisions > 0 {
        eprintln!("Nothing was written. Use --skip, or give this server a catalog of its own.");
        return Ok(Outcome::Finding);
    }
    if relabelled > 0 {
        eprintln!(
            "Nothing was written. Relabel with `catalog approve --tool`, or import --only new tools."
        );
        return Ok(Outcome::Finding);
    }
    let added = entries.len() - before;
    let text = draft::text_of(entries)?;
    let Some(catalog) = draft::load_draft(&text, &options) else { return Ok(Outcome::Finding) };
    match &args.catalog {
        Some(_) if added == 0 => {}
        Some(path) => catalog_file::save(path, &text)?,
        None => files::print(&text)?,
    }
    if deployment.tool_names == ToolNames::Lowercase && has_capitals(&catalog) {
        eprintln!("warning: some names have capitals; deploy with `tool_names: exact`");
    }
    if catalog.servers().iter().any(|server| server.url.starts_with("stdio:")) {
        eprintln!("warning: Envoy can route only to a server with a URL; give it with --url");
    }
    if let Some(old) = &old {
        super::warn_of_moved_routes(&deployment, &old.catalog, &catalog);
    }
    eprintln!("Imported {}. Catalog hash: {}", counted(added, "tool"), catalog.hash());
    Ok(Outcome::Fine)
}
