//! What `diff` and `approve` share: a catalog beside what one of its servers lists.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use toolgate_catalog::{Catalog, Server};

use super::FileArgs;
use crate::catalog::changes::{self, Change, ChangeKind};
use crate::catalog::source::{self, Source};
use crate::deployment::Deployment;
use crate::files;
use crate::pin::Fingerprint;
use crate::text::shown;

/// A catalog, and what to compare it with: by default its servers, live.
#[derive(clap::Args)]
pub struct Comparison {
    #[command(flatten)]
    pub file: FileArgs,
    #[command(flatten)]
    source: Source,
    /// The url or display_name of the one server to compare
    #[arg(long)]
    server: Option<String>,
}

#[derive(Serialize)]
pub struct ServerDiff {
    pub server: String,
    /// The digest that the server now shows, if the pin does not match. Nothing was then sent.
    pub new_fingerprint: Option<String>,
    pub changes: Vec<Change>,
    /// Names exactly these changes, for `approve --reviewed`.
    pub review_id: String,
}

impl Comparison {
    pub fn servers<'c>(&self, catalog: &'c Catalog) -> Result<&'c [Arc<Server>]> {
        if let Some(name) = &self.server {
            let server = catalog.server(name);
            let unknown = || format!("no one server has the url or display_name {}", shown(name));
            return server.map(std::slice::from_ref).with_context(unknown);
        }
        if let Some(server) = self.source.source.as_deref().and_then(|url| catalog.server(url)) {
            return Ok(std::slice::from_ref(server));
        }
        // One server's credentials must not go to another.
        let for_one = self.source.is_given() || !self.source.header.is_empty();
        ensure!(!for_one || catalog.servers().len() == 1, "say which server with --server");
        Ok(catalog.servers())
    }

    /// `new_pin` replaces the catalog's fingerprint.
    pub fn diff(
        &self,
        deployment: &Deployment,
        catalog: &Catalog,
        server: &Server,
        new_pin: Option<Fingerprint>,
    ) -> Result<ServerDiff> {
        if !self.source.is_given() && server.url.starts_with("stdio:") {
            bail!("{} has no URL; give a saved list or `-- COMMAND`", shown(&server.display_name));
        }
        let mut trust = source::trust_in(server);
        trust.pin = new_pin.or(trust.pin);
        let pin = trust.pin;
        let cert_pinned = trust.cert_pinned;
        let tls = deployment.route(catalog, server).and_then(|route| route.tls.as_ref());
        let fetched = self.source.fetch(Some(&server.url), trust, tls)?;
        let unpinned =
            fetched.presented.filter(|seen| pin.is_some_and(|pin| !seen.matches(pin, cert_pinned)));
        let changes = match unpinned {
            Some(_) => Vec::new(),
            None => changes::compare(catalog, server, &fetched.listing?.tools)?,
        };
        Ok(ServerDiff {
            server: server.url.clone(),
            new_fingerprint: unpinned.map(|seen| seen.pin(cert_pinned).to_string()),
            review_id: review_id(&changes)?,
            changes,
        })
    }
}

fn review_id(changes: &[Change]) -> Result<String> {
    let canonical = toolgate_json::canonical_value(&serde_json::to_value(changes)?);
    Ok(format!("{:.32}", toolgate_json::sha256_hex(canonical)))
}

impl ServerDiff {
    pub fn is_clean(&self) -> bool {
        self.new_fingerprint.is_none()
            && self.changes.iter().all(|change| change.change == ChangeKind::Unpinned)
    }

    pub fn print(&self) -> Result<()> {
        let server = shown(&self.server);
        if let Some(fingerprint) = &self.new_fingerprint {
            return files::print(&format!(
                "{server}: its certificate does not match the pin, so nothing was sent.\n\
                 If it was renewed, verify the digest, then `catalog approve --fingerprint {fingerprint}`."
            ));
        }
        if self.changes.is_empty() {
            return files::print(&format!("{server}: no differences"));
        }
        files::print(&format!("{server}:"))?;
        self.changes.iter().try_for_each(|change| files::print(&change.to_string()))?;
        let id = &self.review_id;
        let new = self.changes.iter().filter(|change| change.change == ChangeKind::New).count();
        let flags = match new {
            0 => "--tool or --all",
            _ if new == self.changes.len() => "--tool, with its labels, for each tool to add",
            _ => "--tool, or --all for all but the new tools",
        };
        files::print(&format!("Accept with `catalog approve --reviewed {id}`, and {flags}."))
    }
}
