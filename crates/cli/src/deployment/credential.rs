//! A server's API key. Only its place is configured, so that no rendered file holds it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::files;
use crate::text::shown;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    /// The header that carries the key, such as `x-api-key` or `authorization`.
    pub header: String,
    /// A word to put before the key, such as `Bearer`.
    pub scheme: Option<String>,
    /// A file that holds the key.
    pub file: Option<PathBuf>,
    /// A variable that holds the key, in place of `file`.
    pub env: Option<String>,
    /// On Kubernetes: a Secret whose key `credential` holds the key.
    pub secret: Option<String>,
}

impl Credential {
    /// What can be checked without the key, which may be on the proxy's host alone.
    pub fn check(&self) -> Result<HeaderName> {
        let local_places = usize::from(self.file.is_some()) + usize::from(self.env.is_some());
        ensure!(
            local_places == 1 || local_places == 0 && self.secret.is_some(),
            "a `credential` needs either `file` or `env`, or on Kubernetes a `secret`"
        );
        let is_word = |word: &str| word.parse::<HeaderName>().is_ok();
        ensure!(
            self.scheme.as_deref().is_none_or(is_word),
            "`credential.scheme` must be one word, such as Bearer"
        );
        let name = self.header.parse::<HeaderName>();
        name.with_context(|| format!("`credential.header` is `{}`", shown(&self.header)))
    }

    /// Whether the key can be read outside a cluster.
    pub fn is_local(&self) -> bool {
        self.file.is_some() || self.env.is_some()
    }

    /// The header to send. No error quotes the key.
    pub fn read(&self) -> Result<(HeaderName, HeaderValue)> {
        let name = self.check()?;
        let (place, text) = match (&self.file, &self.env) {
            (Some(file), _) => (file.display().to_string(), files::read_text(file)?),
            (None, Some(variable)) => (
                format!("the variable {}", shown(variable)),
                std::env::var(variable).ok().with_context(|| {
                    format!(
                        "the variable {} was not set when this command started",
                        shown(variable)
                    )
                })?,
            ),
            (None, None) => bail!("only a cluster reads `credential.secret`; add `file` or `env`"),
        };
        let key = text.trim_ascii();
        ensure!(!key.is_empty(), "{place} holds no key for the header {name}");
        ensure!(
            key.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()),
            "{place} must hold the key alone, on one line of printable ASCII"
        );
        let mut value = match &self.scheme {
            Some(scheme) => HeaderValue::try_from(format!("{scheme} {key}"))?,
            None => HeaderValue::try_from(key)?,
        };
        value.set_sensitive(true);
        Ok((name, value))
    }
}
