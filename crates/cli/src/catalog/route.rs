//! The element of `routes` for a server that is being imported.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use toolgate_catalog::{Catalog, Options, ToolNames};

use crate::deployment::{CatalogFile, Credential, Deployment, Route};
use crate::json::Json;
use crate::text::escape_non_ascii;

/// What a route says, as flags.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("credential"))]
pub struct RouteFlags {
    /// A variable that the stdio server gets, besides HOME, PATH and the like
    #[arg(long, value_name = "NAME")]
    pub pass_env: Vec<String>,
    /// The variable that holds the server's API key
    #[arg(long, value_name = "NAME", group = "credential")]
    credential_env: Option<String>,
    /// The file that holds the server's API key
    #[arg(long, value_name = "FILE", group = "credential")]
    credential_file: Option<PathBuf>,
    /// The header that carries the key [default: authorization, with the scheme Bearer]
    #[arg(long, value_name = "NAME", requires = "credential")]
    credential_header: Option<String>,
    /// A word to put before the key
    #[arg(long, value_name = "WORD", requires = "credential")]
    credential_scheme: Option<String>,
}

impl RouteFlags {
    pub fn has_credential(&self) -> bool {
        self.credential_env.is_some() || self.credential_file.is_some()
    }

    pub fn apply(&self, route: &mut Route) -> Result<()> {
        for name in self.pass_env.iter().chain(&self.credential_env) {
            // The text is not quoted, since it may be the secret itself.
            ensure!(
                is_variable_name(name),
                "--pass-env and --credential-env take a variable's name, without `$` or its value"
            );
        }
        for name in &self.pass_env {
            if std::env::var_os(name).is_none() {
                eprintln!("warning: {name} is not set, so the server does not get it now");
            }
            if !route.pass_env.contains(name) {
                route.pass_env.push(name.clone());
            }
        }
        if self.has_credential() {
            let usual_scheme = self.credential_header.is_none().then(|| "Bearer".into());
            let credential = Credential {
                header: self.credential_header.clone().unwrap_or_else(|| "authorization".into()),
                scheme: self.credential_scheme.clone().or(usual_scheme),
                file: self.credential_file.clone(),
                env: self.credential_env.clone(),
                secret: None,
            };
            credential.check()?;
            route.credential = Some(credential);
        }
        Ok(())
    }
}

/// False also for what `$KEY` expands to, which we would go on to print and save.
fn is_variable_name(text: &str) -> bool {
    let is_word = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_value = std::env::vars_os().any(|(_, value)| value == text);
    is_word && (std::env::var_os(text).is_some() || !is_value)
}

/// What the operator said of a server. Its own name is not here: it must not choose a route.
pub struct Wanted<'a> {
    /// `None` for a stdio server.
    pub url: Option<&'a str>,
    pub name: Option<&'a str>,
    pub command: &'a [String],
}

impl Wanted<'_> {
    /// The server's route, even if no catalog has the server yet.
    pub fn find<'d>(&self, deployment: &'d Deployment, old: Option<&Catalog>) -> Option<&'d Route> {
        if deployment.routes.is_empty() {
            return None;
        }
        let mut routes = deployment.routes.iter();
        let Some(url) = self.url else {
            return routes.find(|route| match self.name {
                Some(name) => route.credential.is_none() && stdio_name(route) == name,
                None => !route.command.is_empty() && route.command == self.command,
            });
        };
        // The catalog that is being written need not be the deployment's.
        let options = Options { tool_names: ToolNames::Exact, ..deployment.catalog_options() };
        let deployed = deployment.catalog.as_deref();
        let deployed = deployed.and_then(|path| CatalogFile::load(path, &options).ok());
        let catalogs = [deployed.as_ref().map(|file| &file.catalog), old];
        let servers = catalogs.into_iter().flatten().flat_map(Catalog::servers);
        routes.find(|route| {
            let mut owners =
                servers.clone().filter(|server| server.display_name == route.server).peekable();
            let is_named = owners.peek().is_some() || self.name == Some(route.server.as_str());
            route.server == url || is_named && owners.all(|server| server.url == url)
        })
    }
}

/// The display name of the stdio server that a route is for.
pub fn stdio_name(route: &Route) -> &str {
    route.server.strip_prefix("stdio:").unwrap_or(&route.server)
}

/// The keys that flags can set, as a line for `routes`. `None` if there are none.
pub fn element(route: &Route) -> Result<Option<String>> {
    let words = |words: &[String]| {
        let array = Json::Array(words.iter().map(|word| word.as_str().into()).collect());
        (!words.is_empty()).then_some(array)
    };
    let credential = route.credential.as_ref().map(|credential| {
        anyhow::Ok(present([
            ("header", Some(credential.header.as_str().into())),
            ("scheme", credential.scheme.as_deref().map(Json::from)),
            ("env", credential.env.as_deref().map(Json::from)),
            ("file", absolute(credential.file.as_deref())?),
        ]))
    });
    let tls = route.tls.clone().unwrap_or_default();
    let tls = present([
        ("ca_file", absolute(tls.ca_file.as_deref())?),
        ("cert_file", absolute(tls.cert_file.as_deref())?),
        ("key_file", absolute(tls.key_file.as_deref())?),
    ]);
    let keys = [
        ("command", words(&route.command)),
        ("pass_env", words(&route.pass_env)),
        ("credential", credential.transpose()?.flatten()),
        ("tls", tls),
    ];
    if keys.iter().all(|(_, value)| value.is_none()) {
        return Ok(None);
    }
    let server = ("server", Some(route.server.as_str().into()));
    let element = present([server].into_iter().chain(keys));
    element.map(|it| Ok(format!("  - {}", escape_non_ascii(&it.compact()?)))).transpose()
}

/// An object of the members that have a value, if any has.
fn present<'k>(members: impl IntoIterator<Item = (&'k str, Option<Json>)>) -> Option<Json> {
    let members: Vec<_> =
        members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    (!members.is_empty()).then(|| Json::object(members))
}

/// A flag's path is relative to where we run, and a key's to the deployment file.
fn absolute(path: Option<&Path>) -> Result<Option<Json>> {
    let path = path.map(std::path::absolute).transpose()?;
    Ok(path.map(|path| Json::from(&*path.to_string_lossy())))
}
