//! The forms in which a configuration can hold its catalog.

use std::io::{Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_catalog::MAX_CATALOG_BYTES;

/// The catalog's array, its text as one string, or `{"gzip_base64": "…"}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CatalogSource(Box<RawValue>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Compressed {
    gzip_base64: String,
}

impl CatalogSource {
    pub fn from_text(text: &str) -> std::io::Result<Self> {
        Ok(Self(serde_json::value::to_raw_value(text)?))
    }

    pub fn compressed(text: &str) -> std::io::Result<Self> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(text.as_bytes())?;
        let gzip_base64 = BASE64_STANDARD.encode(encoder.finish()?);
        Ok(Self(serde_json::value::to_raw_value(&Compressed { gzip_base64 })?))
    }

    pub(crate) fn text(&self) -> std::io::Result<String> {
        let json = self.0.get();
        if json.starts_with('[') {
            return Ok(json.to_owned());
        }
        if json.starts_with('"') {
            return Ok(serde_json::from_str(json)?);
        }
        let Compressed { mut gzip_base64 } = serde_json::from_str(json)?;
        gzip_base64.retain(|c| !c.is_ascii_whitespace());
        let gzip = BASE64_STANDARD.decode(gzip_base64).map_err(std::io::Error::other)?;
        // One byte past the limit, so that the loader refuses it by name.
        let mut text = String::new();
        GzDecoder::new(gzip.as_slice())
            .take(MAX_CATALOG_BYTES as u64 + 1)
            .read_to_string(&mut text)?;
        Ok(text)
    }
}
