//! `toolgate catalog seal`

use anyhow::Result;

use super::{FileArgs, authoring_options};
use crate::catalog::draft;
use crate::catalog::entry::{self, name_of};
use crate::commands::Outcome;
use crate::deployment::catalog_file;
use crate::files;
use crate::text::shown;

pub fn run(args: &FileArgs) -> Result<Outcome> {
    let deployment = args.deployment()?;
    let path = deployment.catalog_path()?;
    let options = authoring_options(&deployment);
    let text = catalog_file::read(path)?;
    let mut entries = draft::entries(&text, path)?;
    let mut sealed = Vec::new();
    for entry in &mut entries {
        let Some(definition) = entry.get("approved_definition") else { continue };
        let hash = entry::hash_of(definition)?;
        if entry.string("definition_hash").as_ref() != Some(&hash) {
            entry.set("definition_hash", hash.as_str());
            sealed.push(name_of(entry));
        }
    }
    let new_text = if sealed.is_empty() { text } else { draft::text_of(entries)? };
    let Some(catalog) = draft::load_draft(&new_text, &options) else { return Ok(Outcome::Finding) };
    if !sealed.is_empty() {
        catalog_file::save(path, &new_text)?;
    }
    sealed.iter().for_each(|name| eprintln!("sealed {}", shown(name)));
    files::print(catalog.hash())?;
    Ok(Outcome::Fine)
}
