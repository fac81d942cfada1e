//! Where a list of tools comes from.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use toolgate_catalog::{RotationMode, Server};

use super::key::Key;
use crate::deployment::{Route, TlsFiles};
use crate::mcp::tls::{self, Presented, Trust, Verifier};
use crate::mcp::{self, Launch, Listing};
use crate::pin::Fingerprint;
use crate::text::shown;

/// In seconds.
pub const DEFAULT_TIMEOUT: u64 = 60;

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
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT)]
    pub timeout: u64,
}

/// What the catalog and the deployment say about the server.
pub struct Reach<'a> {
    /// `None` for a stdio server.
    pub url: Option<&'a str>,
    pub route: Option<&'a Route>,
    /// Where the route's command runs.
    pub directory: &'a Path,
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
        "a catalog's URL must not hold credentials; give them with --credential-env or --header"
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

    /// Lists what was given, or else the server that `reach` describes. Flags override its route.
    pub fn fetch(&self, reach: &Reach<'_>, trust: Trust) -> Result<Fetched> {
        let offline = |listing| Ok(Fetched { listing, presented: None });
        let fetched = match (self.url()?, &self.source, reach.url) {
            (Some(url), ..) => self.fetch_http(&url, reach, trust),
            (None, Some(path), _) => offline(mcp::read_saved(Path::new(path))),
            (None, None, Some(url)) if self.command.is_empty() => {
                self.fetch_http(&parse_url(url)?, reach, trust)
            }
            (None, None, _) => offline(self.list_stdio(reach)),
        }?;
        for gap in fetched.listing.iter().flat_map(|listing| &listing.gaps) {
            eprintln!("warning: cannot tell what the server lists to {gap}");
        }
        Ok(fetched)
    }

    fn list_stdio(&self, reach: &Reach<'_>) -> Result<Listing> {
        let timeout = Duration::from_secs(self.timeout);
        let route = reach.route.filter(|route| reach.url.is_none() && !route.command.is_empty());
        let Some(route) = route else {
            ensure!(!self.command.is_empty(), "give a URL, a saved list, or `-- COMMAND`");
            let launch = Launch { command: &self.command, directory: None, environment: None };
            return mcp::list_stdio(&launch, timeout);
        };
        let command = if self.command.is_empty() { &route.command } else { &self.command };
        let directory =
            Some(reach.directory).filter(|it| *command == route.command && *it != Path::new(""));
        let launch = Launch { command, directory, environment: Some(route.environment()) };
        mcp::list_stdio(&launch, timeout).with_context(|| {
            format!(
                "cannot list `{}`, run in {} with only HOME, PATH and the like, and the variables \
                 that --pass-env or `pass_env` names",
                shown(command.first().map_or("", String::as_str)),
                directory.unwrap_or(Path::new(".")).display(),
            )
        })
    }

    fn fetch_http(&self, url: &Url, reach: &Reach<'_>, trust: Trust) -> Result<Fetched> {
        let files = reach.route.and_then(|route| route.tls.clone()).unwrap_or_default();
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
        let mut headers = parse_headers(&self.header)?;
        let key = Key::for_request(url, reach.url, reach.route, &headers)?;
        headers.extend(key.as_ref().map(Key::header));
        // On plain HTTP, a proxy that the environment names would read the key.
        let direct = key.is_some() && url.scheme() == "http";
        let timeout = Duration::from_secs(self.timeout);
        let mut listing = mcp::list_http(url, headers, direct, &verifier, timeout);
        if let Some(key) = &key {
            listing = key.keep_out_of(listing);
        }
        let listing = listing.with_context(|| {
            // Without the query, which may hold credentials.
            format!("cannot list {}{}", url.origin().ascii_serialization(), shown(url.path()))
        });
        Ok(Fetched { listing, presented: verifier.presented() })
    }
}

/// The values of `--header`.
pub fn parse_headers(given: &[String]) -> Result<HeaderMap> {
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((name.parse::<HeaderName>().ok()?, value))
    };
    let lines = given.iter().flat_map(|text| text.lines());
    lines
        .map(|line| header(line).ok_or_else(|| anyhow!("write a header as 'Name: value'")))
        .collect()
}
