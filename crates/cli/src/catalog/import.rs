//! Turns a server's list into catalog entries.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use toolgate_catalog::{Catalog, Options, ToolNames};

use super::draft;
use super::entry::{self, Labels};
use super::source::{self, Source};
use crate::deployment::CatalogFile;
use crate::json::Json;
use crate::mcp::Listing;
use crate::mcp::tls::{Presented, Trust};
use crate::pin::Fingerprint;
use crate::text::shown;

/// What to import, and how to describe its server.
#[derive(clap::Args)]
pub struct Import {
    #[command(flatten)]
    pub source: Source,
    /// The URL for the catalog, where Envoy will call the server [default: SOURCE]
    #[arg(long)]
    pub url: Option<String>,
    /// The server's display_name [default: its own name]
    #[arg(long)]
    name: Option<String>,
    /// The transport at --url [default: the source's, or streamable-http]
    #[arg(long, value_parser = ["streamable-http", "http-sse"])]
    transport: Option<String>,
    /// Import only this tool
    #[arg(long, value_name = "TOOL")]
    only: Vec<String>,
    /// Leave this tool out
    #[arg(long, value_name = "TOOL", conflicts_with = "only")]
    skip: Vec<String>,
    /// The digest that the server's certificate or key must have
    #[arg(long, value_name = "DIGEST")]
    fingerprint: Option<Fingerprint>,
    /// Pin this SPIFFE id, in place of a key that rotates
    #[arg(long, value_name = "ID")]
    spiffe_id: Option<String>,
    /// Pin the whole certificate, so that a renewal needs approval, and not only its key
    #[arg(long)]
    cert_pinned: bool,
    /// Pin whichever certificate the server shows, unverified
    #[arg(long, conflicts_with_all = ["fingerprint", "spiffe_id", "ca_file"])]
    trust_on_first_use: bool,
    #[command(flatten)]
    pub labels: Labels,
}

pub fn has_capitals(catalog: &Catalog) -> bool {
    catalog.tools().iter().any(|tool| tool.name.chars().any(char::is_uppercase))
}

impl Import {
    /// A new catalog of the tools that can be approved, and its text. It names those that cannot.
    pub fn starter(&self, approved_by: &str) -> Result<CatalogFile> {
        let options = Options { tool_names: ToolNames::Exact, ..Options::default() };
        let mut entries = Vec::new();
        for entry in self.entries(approved_by, None)? {
            match Catalog::load(&format!("[{}]", entry.compact()?), &options) {
                Ok(_) => entries.push(entry),
                Err(error) => error.faults.into_iter().for_each(|fault| {
                    eprintln!("left out: {}", toolgate_catalog::Fault { position: None, ..fault });
                }),
            }
        }
        ensure!(!entries.is_empty(), "none of the server's tools can be approved");
        let text = draft::text_of(entries)?;
        Ok(CatalogFile { catalog: Catalog::load(&text, &options)?, text })
    }

    pub fn entries(&self, approved_by: &str, old: Option<&CatalogFile>) -> Result<Vec<Json>> {
        let url = self.catalog_url()?;
        let known = old.zip(url.as_deref()).and_then(|(old, url)| old.catalog.server(url));
        let trust = known.map(|server| source::trust_in(server)).unwrap_or_else(|| Trust {
            pin: self.fingerprint,
            cert_pinned: self.cert_pinned,
            spiffe_id: self.spiffe_id.clone(),
            first_use: self.trust_on_first_use,
            authorities: None,
        });
        let unpinned = trust.pin.is_none() && trust.spiffe_id.is_none();
        let fetched = self.source.fetch(None, trust, None)?;
        let listing = fetched.listing.map_err(|error| match fetched.presented {
            Some(shown)
                if unpinned && format!("{error:#}").contains("invalid peer certificate") =>
            {
                let pin = shown.pin(self.cert_pinned);
                anyhow::anyhow!(
                    "{error:#}\nGive --ca-file or, if you know it to be right, --fingerprint {pin}"
                )
            }
            _ => error,
        })?;
        let server = match old.zip(known) {
            Some((old, known)) => old.server_object(known)?,
            None => self.server(url.as_deref(), &listing, fetched.presented)?,
        };
        let tools = self.chosen(&listing)?;
        tools.into_iter().map(|tool| entry::new(tool, &server, &self.labels, approved_by)).collect()
    }

    /// As the operator wrote it, since policies and routes name the server by it.
    fn catalog_url(&self) -> Result<Option<String>> {
        let url = self.url.clone().or(self.source.url()?.and(self.source.source.clone()));
        url.as_deref().map(source::parse_url).transpose()?;
        Ok(url)
    }

    fn chosen<'l>(&self, listing: &'l Listing) -> Result<Vec<&'l Json>> {
        let name = |tool: &Json| tool.string("name").unwrap_or_default();
        let listed: HashSet<_> = listing.tools.iter().map(name).collect();
        for asked in self.only.iter().chain(&self.skip) {
            ensure!(listed.contains(asked), "the server lists no tool `{}`", shown(asked));
        }
        let wanted = |tool: &&Json| {
            if self.only.is_empty() {
                !self.skip.contains(&name(tool))
            } else {
                self.only.contains(&name(tool))
            }
        };
        let tools: Vec<_> = listing.tools.iter().filter(wanted).collect();
        ensure!(!tools.is_empty(), "the server lists no tools to import");
        Ok(tools)
    }

    fn server(
        &self,
        url: Option<&str>,
        listing: &Listing,
        seen: Option<Presented>,
    ) -> Result<Json> {
        let host = url.map(source::parse_url).transpose()?.map(|url| url.authority().to_owned());
        let own_name = listing.server_name.clone().filter(|name| !name.is_empty());
        let name = self.name.clone().or(own_name).or(host).unwrap_or_else(|| "server".into());
        let mut server = Json::object([("display_name", name.as_str().into())]);
        let Some(url) = url else {
            server.set("transport", "stdio");
            return Ok(server);
        };
        let found = if listing.legacy_sse { "http-sse" } else { "streamable-http" };
        server.set("transport", self.transport.as_deref().unwrap_or(found));
        server.set("url", url);
        if let Some(id) = &self.spiffe_id {
            server.set("spiffe_id", id.as_str());
        }
        if url.starts_with("https://") && (self.spiffe_id.is_none() || self.fingerprint.is_some()) {
            let pin = self.fingerprint.or(seen.map(|seen| seen.pin(self.cert_pinned)));
            let pin = pin.context("an https URL needs a pin: give --fingerprint or --spiffe-id")?;
            server.set("tls_fingerprint", pin.to_string().as_str());
            server
                .set("rotation_mode", if self.cert_pinned { "cert-pinned" } else { "key-pinned" });
        }
        Ok(server)
    }
}
