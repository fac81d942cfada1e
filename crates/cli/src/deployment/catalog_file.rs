//! Reads and writes catalog files.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use toolgate_catalog::{Catalog, MAX_CATALOG_BYTES, Options};

use crate::files;
use crate::json::Json;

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
