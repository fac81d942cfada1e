//! `toolgate catalog`: writes, checks and maintains catalogs.

mod approve;
mod changes;
mod check;
mod diff;
mod entry;
mod file;
pub mod import;
mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toolgate_catalog::{Catalog, Options, ToolNames};

pub use self::file::{CatalogFile, gzip, read};
use crate::deployment::{ConfigArg, Deployment};
use crate::json::Json;
use crate::render::{routes, upstream};
use crate::text::shown;
use crate::{Outcome, files};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a catalog from a live server, a stdio command or a saved tools/list answer
    Import(import::Args),
    /// Print a catalog's hash
    Hash(HashArgs),
    /// List every fault of a catalog, and warn of choices that matter
    Check(check::Args),
    /// Recompute the definition hashes after an approved edit
    Seal(FileArgs),
    /// Compare a catalog with what its servers list now
    Diff(diff::Args),
    /// Accept changes that `diff` shows
    Approve(approve::Args),
}

pub fn run(command: Command) -> Result<Outcome> {
    match command {
        Command::Import(args) => import::run(&args),
        Command::Hash(args) => hash(&args),
        Command::Check(args) => check::run(&args),
        Command::Seal(args) => seal(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Approve(args) => approve::run(&args),
    }
}

#[derive(clap::Args)]
pub struct FileArgs {
    /// The catalog [default: `catalog` in toolgate.yaml]
    file: Option<PathBuf>,
    #[command(flatten)]
    names: ToolNamesArg,
    #[command(flatten)]
    config: ConfigArg,
}

impl FileArgs {
    fn deployment(&self) -> Result<Deployment> {
        let mut deployment = self.config.load()?;
        deployment.catalog = self.file.clone().or(deployment.catalog);
        self.names.apply(&mut deployment);
        Ok(deployment)
    }
}

#[derive(clap::Args)]
pub struct ToolNamesArg {
    /// `exact` allows capitals in tool names
    #[arg(long, value_name = "RULE", value_parser = PossibleValuesParser::new(["lowercase", "exact"])
        .map(|rule| if rule == "exact" { ToolNames::Exact } else { ToolNames::Lowercase }))]
    tool_names: Option<ToolNames>,
}

impl ToolNamesArg {
    pub fn apply(&self, deployment: &mut Deployment) {
        deployment.tool_names = self.tool_names.unwrap_or(deployment.tool_names);
    }
}

/// Capitals change neither a hash nor a comparison, so only `check` and deployments mind them.
fn authoring_options(deployment: &Deployment) -> Options {
    Options { tool_names: ToolNames::Exact, ..deployment.catalog_options() }
}

#[derive(clap::Args)]
pub struct HashArgs {
    #[command(flatten)]
    file: FileArgs,
    #[arg(long)]
    json: bool,
}

fn hash(args: &HashArgs) -> Result<Outcome> {
    let deployment = args.file.deployment()?;
    let path = deployment.catalog_path()?;
    match Catalog::load(&read(path)?, &authoring_options(&deployment)) {
        Ok(catalog) if args.json => {
            files::print_json(&serde_json::json!({"hash": catalog.hash()}))?
        }
        Ok(catalog) => files::print(catalog.hash())?,
        Err(error) => {
            error.faults.iter().for_each(|fault| eprintln!("{}: {fault}", path.display()));
            return Ok(Outcome::Finding);
        }
    }
    Ok(Outcome::Fine)
}

fn seal(args: &FileArgs) -> Result<Outcome> {
    let deployment = args.deployment()?;
    let path = deployment.catalog_path()?;
    let options = authoring_options(&deployment);
    let text = read(path)?;
    let mut entries = file::entries(&text, path)?;
    let mut sealed = Vec::new();
    for entry in &mut entries {
        let Some(definition) = entry.get("approved_definition") else { continue };
        let hash = entry::hash_of(definition)?;
        if entry.string("definition_hash").as_ref() != Some(&hash) {
            entry.set("definition_hash", hash.as_str());
            sealed.push(name_of(entry));
        }
    }
    let new_text = if sealed.is_empty() { text } else { file::text_of(entries)? };
    let Some(catalog) = file::load_draft(&new_text, &options) else { return Ok(Outcome::Finding) };
    if !sealed.is_empty() {
        file::save(path, &new_text)?;
    }
    sealed.iter().for_each(|name| eprintln!("sealed {}", shown(name)));
    files::print(catalog.hash())?;
    Ok(Outcome::Fine)
}

/// A server's default route depends on which others the catalog has.
fn warn_of_moved_routes(deployment: &Deployment, old: &Catalog, new: &Catalog) {
    let entrances = |catalog| {
        // A deployment that cannot be routed has no agents to warn of.
        let servers = upstream::all(deployment, catalog).unwrap_or_default();
        let entrance = |server: &upstream::Upstream| {
            let routes::Entrance { host, path } = routes::entrance(server, &servers);
            (server.id.clone(), host.unwrap_or_default() + &path)
        };
        servers.iter().map(entrance).collect::<BTreeMap<_, _>>()
    };
    let now = entrances(new);
    for (server, before) in entrances(old) {
        if let Some(after) = now.get(&server).filter(|after| **after != before) {
            let [server, before, after] = [&server, &before, after].map(|text| shown(text));
            eprintln!(
                "warning: the route to {server} moves from {before} to {after}, and agents that \
                 use the old one will get 404; to keep it, set it under `routes` in toolgate.yaml"
            );
        }
    }
}

fn name_of(entry: &Json) -> String {
    entry.string("tool_name").unwrap_or_default()
}
