//! Where a list of tools comes from.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use toolgate_catalog::{RotationMode, Server};

use crate::deployment::TlsFiles;
use crate::mcp::tls::{self, Presented, Trust, Verifier};
use crate::mcp::{self, Listing};
use crate::pin::Fingerprint;
use crate::text::shown;

#[derive(clap::Args)]
pub struct Source {
    /// A server's URL, or a file with a saved tools/list answer
    pub source: Option<String>,
    /// A stdio server's command
    #[arg(last = true, conflicts_with = "source")]
    pub command: Vec<String>,
    /// A header to send, as 'Name: value'; the variable takes one on each line
    #[arg(long, short = 'H', env = "TOOLGATE_HEADERS", hide_env_values = true)]
    pub header: Vec<String>,
    #[command(flatten)]
    pub tls: TlsFiles,
    /// How long the server may take in all
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u64,
}

pub struct Fetched {
    pub listing: Result<Listing>,
    /// Known even where the certificate was the reason for failure.
    pub presented: Option<Presented>,
}

pub fn trust_in(server: &Server) -> Trust {
    Trust {
        pin: server.tls_fingerprint.map(Fingerprint),
        cert_pinned: server.rotation_mode == RotationMode::CertPinned,
        spiffe_id: server.spiffe_id.clone(),
        ..Trust::default()
    }
}

pub fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).context("the server's URL is not valid")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "a server's URL begins with http or https");
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "a catalog's URL must not hold credentials; give them with --header"
    );
    Ok(url)
}

impl Source {
    pub fn is_given(&self) -> bool {
        self.source.is_some() || !self.command.is_empty()
    }

    pub fn url(&self) -> Result<Option<Url>> {
        self.source.as_deref().filter(|source| source.contains("://")).map(parse_url).transpose()
    }

    /// Lists what was given, or else the server at `fallback`, with `files` where no flag is set.
    pub fn fetch(
        &self,
        fallback: Option<&str>,
        trust: Trust,
        files: Option<&TlsFiles>,
    ) -> Result<Fetched> {
        let timeout = Duration::from_secs(self.timeout);
        let offline = |listing| Ok(Fetched { listing, presented: None });
        let url = match (self.url()?, &self.source) {
            (Some(url), _) => url,
            (None, Some(path)) => return offline(mcp::read_saved(Path::new(path))),
            _ if !self.command.is_empty() => {
                return offline(mcp::list_stdio(&self.command, timeout));
            }
            _ => parse_url(fallback.context("give a URL, a saved list, or `-- COMMAND`")?)?,
        };
        let files = files.cloned().unwrap_or_default();
        let ca_file = self.tls.ca_file.as_ref().or(files.ca_file.as_ref());
        ensure!(
            ca_file.is_some()
                || trust.pin.is_some()
                || trust.spiffe_id.is_none()
                || url.scheme() == "http",
            "give --ca-file: a SPIFFE id proves nothing without its trust bundle"
        );
        let authorities = ca_file.map(|path| tls::read_certificates(path)).transpose()?;
        let verifier =
            Verifier::new(Trust { authorities, ..trust }, self.tls.own()?.or(files.own()?))?;
        let listing =
            mcp::list_http(&url, self.headers()?, &verifier, timeout).with_context(|| {
                // Without the query, which may hold credentials.
                format!("cannot list {}{}", url.origin().ascii_serialization(), shown(url.path()))
            });
        Ok(Fetched { listing, presented: verifier.presented() })
    }

    fn headers(&self) -> Result<HeaderMap> {
        let header = |line: &str| {
            let (name, value) = line.split_once(':')?;
            let mut value = HeaderValue::from_str(value.trim()).ok()?;
            value.set_sensitive(true);
            Some((name.parse::<HeaderName>().ok()?, value))
        };
        let lines = self.header.iter().flat_map(|text| text.lines());
        lines
            .map(|line| header(line).ok_or_else(|| anyhow!("write a header as 'Name: value'")))
            .collect()
    }
}
