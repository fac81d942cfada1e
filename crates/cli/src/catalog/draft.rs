//! A catalog as a list of entries that can be edited, and the way back to a text.

use std::path::Path;

use anyhow::{Context, Result, bail};
use toolgate_catalog::{Catalog, Fault, Options, Server};

use super::entry::name_of;
use crate::deployment::CatalogFile;
use crate::json::Json;
use crate::text::escape_invisible;

impl CatalogFile {
    pub fn entries(&self) -> Result<Vec<Json>> {
        entries(&self.text, Path::new("the catalog"))
    }

    /// The `server` member of this server's first entry, for a new entry to repeat.
    pub fn server_object(&self, server: &Server) -> Result<Json> {
        let is_its = |entry: &Json| {
            self.catalog.tool(&name_of(entry)).is_some_and(|tool| *tool.server == *server)
        };
        let entry = self.entries()?.into_iter().find(is_its);
        entry.and_then(|entry| entry.get("server").cloned()).context("the server has no entry")
    }
}

pub fn entries(text: &str, path: &Path) -> Result<Vec<Json>> {
    match Json::parse(text).with_context(|| path.display().to_string())? {
        Json::Array(entries) => Ok(entries),
        _ => bail!("{} is not an array of catalog entries", path.display()),
    }
}

pub fn text_of(entries: Vec<Json>) -> Result<String> {
    Ok(escape_invisible(&Json::Array(entries).pretty()?))
}

/// Loads a catalog that is about to be written, or says why it must not be.
pub fn load_draft(text: &str, options: &Options) -> Option<Catalog> {
    let print_faults = |error: toolgate_catalog::LoadError| {
        for fault in error.faults {
            // Its place is in a text that nobody will see.
            eprintln!("fault: {}", Fault { position: None, ..fault });
        }
        eprintln!("Nothing was written.");
    };
    Catalog::load(text, options).map_err(print_faults).ok()
}
