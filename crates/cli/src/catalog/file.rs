//! Reads and writes catalog files.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use toolgate_catalog::{Catalog, Fault, MAX_CATALOG_BYTES, Options, Server};

use crate::files;
use crate::json::Json;
use crate::text::escape_invisible;

/// A catalog, with the text that it was loaded from.
pub struct CatalogFile {
    pub catalog: Catalog,
    pub text: String,
}

impl CatalogFile {
    pub fn load(path: &Path, options: &Options) -> Result<Self> {
        let text = read(path)?;
        let catalog = Catalog::load(&text, options).with_context(|| path.display().to_string())?;
        Ok(Self { catalog, text })
    }

    pub fn json(&self) -> Result<Json> {
        Json::parse(&self.text)
    }

    pub(super) fn entries(&self) -> Result<Vec<Json>> {
        entries(&self.text, Path::new("the catalog"))
    }

    /// The `server` member of this server's first entry, for a new entry to repeat.
    pub(super) fn server_object(&self, server: &Server) -> Result<Json> {
        let is_its = |entry: &Json| {
            self.catalog.tool(&super::name_of(entry)).is_some_and(|tool| *tool.server == *server)
        };
        let entry = self.entries()?.into_iter().find(is_its);
        entry.and_then(|entry| entry.get("server").cloned()).context("the server has no entry")
    }
}

fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

/// A catalog's text. A name that ends in `.gz` means gzip, which fits more in a ConfigMap.
pub fn read(path: &Path) -> Result<String> {
    if !is_gzip(path) {
        return files::read_text(path);
    }
    let mut text = String::new();
    // One byte past the limit, so that the loader refuses it by name.
    GzDecoder::new(files::read(path)?.as_slice())
        .take(MAX_CATALOG_BYTES as u64 + 1)
        .read_to_string(&mut text)
        .with_context(|| format!("cannot unpack {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn gzip(text: &str) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(text.as_bytes())?;
    Ok(encoder.finish()?)
}

pub fn save(path: &Path, text: &str) -> Result<()> {
    if is_gzip(path) {
        files::write(path, &gzip(text)?)
    } else {
        files::write(path, text.as_bytes())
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
    let report = |error: toolgate_catalog::LoadError| {
        for fault in error.faults {
            // Its place is in a text that nobody will see.
            eprintln!("fault: {}", Fault { position: None, ..fault });
        }
        eprintln!("Nothing was written.");
    };
    Catalog::load(text, options).map_err(report).ok()
}
