//! `toolgate catalog approve`

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use toolgate_catalog::{Catalog, Server};

use super::comparison::Comparison;
use crate::catalog::changes::{Change, ChangeKind};
use crate::catalog::draft;
use crate::catalog::entry::{self, Labels, name_of};
use crate::commands::Outcome;
use crate::deployment::{CatalogFile, catalog_file};
use crate::files;
use crate::json::Json;
use crate::pin::Fingerprint;
use crate::text::{counted, shown};

#[derive(clap::Args)]
#[group(id = "approve")]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    comparison: Comparison,
    /// Who approves the changes
    #[arg(long, value_name = "WHO", value_parser = NonEmptyStringValueParser::new())]
    approved_by: String,
    /// Accept this tool's change: its new definition, its arrival, its removal or the labels given
    #[arg(long, group = "what")]
    tool: Vec<String>,
    /// Accept every change to the tools that the catalog has
    #[arg(long, group = "what", conflicts_with = "tool")]
    all: bool,
    /// With --all, add every tool that the catalog lacks too, with the labels given
    #[arg(long, requires = "all", conflicts_with = "tool")]
    include_new: bool,
    /// Pin this digest in place of the old one
    #[arg(long, group = "what", value_name = "DIGEST")]
    fingerprint: Option<Fingerprint>,
    /// The id that `diff` printed: refuse if the server has changed since
    #[arg(long, value_name = "ID")]
    reviewed: Option<String>,
    #[command(flatten)]
    labels: Labels,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let deployment = args.comparison.file.deployment()?;
    let path = deployment.catalog_path()?;
    let options = super::authoring_options(&deployment);
    let old = CatalogFile::load(path, &options)?;
    let [server] = args.comparison.servers(&old.catalog)? else {
        bail!("say which server with --server");
    };
    ensure!(
        args.fingerprint.is_none() || server.is_https(),
        "only an https server has a fingerprint"
    );
    let diff = args.comparison.diff(&deployment, &old.catalog, server, args.fingerprint)?;
    let unreviewed = args.reviewed.as_ref().is_some_and(|id| *id != diff.review_id);
    if unreviewed || diff.new_fingerprint.is_some() {
        diff.print()?;
        eprintln!("Nothing was written: this is not what you approved.");
        return Ok(Outcome::Finding);
    }
    let (changes, others): (Vec<_>, Vec<_>) =
        diff.changes.iter().partition(|change| args.accepts(change));
    args.check_flags_apply(&old.catalog, server, &changes)?;
    if args.all && !others.is_empty() {
        let tools = counted(others.len(), "new tool");
        eprintln!("{tools} left out; add with --tool or --include-new.");
    }
    if changes.is_empty() && args.tool.is_empty() && args.fingerprint.is_none() {
        eprintln!("There is no change to approve.");
        return files::print(old.catalog.hash()).map(|()| Outcome::Fine);
    }

    let text = draft::text_of(args.apply(&old, server, &changes)?)?;
    let Some(catalog) = draft::load_draft(&text, &options) else { return Ok(Outcome::Finding) };
    catalog_file::save(path, &text)?;
    changes.iter().for_each(|change| eprintln!("{change}"));
    if args.labels.are_given() {
        for name in &args.tool {
            eprintln!("{}: labelled", shown(name));
        }
    }
    super::warn_of_moved_routes(&deployment, &old.catalog, &catalog);
    files::print(catalog.hash())?;
    Ok(Outcome::Fine)
}

impl Args {
    /// A tool that the catalog lacks may have been left out on purpose.
    fn accepts(&self, change: &Change) -> bool {
        self.tool.contains(&change.tool)
            || self.all && (self.include_new || change.change != ChangeKind::New)
    }

    /// Fails rather than drop a name or a label.
    fn check_flags_apply(
        &self,
        catalog: &Catalog,
        server: &Server,
        changes: &[&Change],
    ) -> Result<()> {
        let labelling = self.labels.are_given();
        for name in &self.tool {
            let change = changes.iter().find(|change| change.tool == *name);
            let is_catalogued = catalog.tool(name).is_some_and(|tool| *tool.server == *server);
            let is_removed = change.is_some_and(|change| change.change == ChangeKind::Missing);
            let name = shown(name);
            ensure!(
                change.is_some() || labelling && is_catalogued,
                "`{name}` has no change to approve"
            );
            ensure!(!(labelling && is_removed), "`{name}` is no longer listed, so takes no labels");
        }
        let adds = changes.iter().any(|change| change.change == ChangeKind::New);
        ensure!(
            !labelling || adds || !self.tool.is_empty(),
            "no tool is added, so none would get the labels; name the tools with --tool"
        );
        Ok(())
    }

    fn apply(&self, old: &CatalogFile, server: &Server, changes: &[&Change]) -> Result<Vec<Json>> {
        let by_name: HashMap<_, _> = changes.iter().map(|change| (&change.tool, change)).collect();
        let mut entries = Vec::new();
        for mut entry in old.entries()? {
            let name = name_of(&entry);
            if old.catalog.tool(&name).is_some_and(|tool| *tool.server == *server) {
                match by_name.get(&name).map(|change| &change.listed) {
                    Some(Some(listed)) => self.update(&mut entry, listed)?,
                    Some(None) => continue,
                    None => {}
                }
                if self.tool.contains(&name) && self.labels.would_change(&entry) {
                    self.labels.apply(&mut entry);
                    entry::sign(&mut entry, &self.approved_by);
                }
                self.repin(&mut entry);
            }
            entries.push(entry);
        }
        let server = old.server_object(server)?;
        let new = changes.iter().filter(|change| change.change == ChangeKind::New);
        for listed in new.filter_map(|change| change.listed.as_ref()) {
            let mut entry = entry::new(listed, &server, &self.labels, &self.approved_by)?;
            self.repin(&mut entry);
            entries.push(entry);
        }
        Ok(entries)
    }

    /// Labels stay. A mode that was safe only for a read-only tool does not.
    fn update(&self, entry: &mut Json, listed: &Json) -> Result<()> {
        let was_read_only = entry.get("approved_definition").is_some_and(entry::is_read_only);
        let redacts = entry.string("schema_validation_mode").is_none_or(|mode| mode == "redact");
        if redacts && was_read_only && !entry::is_read_only(listed) {
            eprintln!(
                "`{}` is no longer read-only, so it becomes `strict`",
                shown(&name_of(entry))
            );
            entry.set("schema_validation_mode", "strict");
        }
        entry::approve(entry, listed, &self.approved_by)
    }

    fn repin(&self, entry: &mut Json) {
        if let Some((pin, server)) = self.fingerprint.zip(entry.get_mut("server")) {
            server.set("tls_fingerprint", pin.to_string().as_str());
            entry::sign(entry, &self.approved_by);
        }
    }
}
