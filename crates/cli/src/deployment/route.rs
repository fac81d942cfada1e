//! An element of `routes`.

use std::ffi::OsString;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;
use super::address::Address;
use super::credential::Credential;
use super::proxy::TlsFiles;

/// How agents reach one catalog server, and how Envoy does.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// The server's `url` or `display_name` in the catalog.
    pub server: String,
    /// The host name that agents use, which may begin or end with `*`.
    pub host: Option<String>,
    /// The path that agents use.
    pub path: Option<String>,
    /// Where Envoy connects, if not to the host and port of the server's URL.
    pub address: Option<Address>,
    /// The server's authority, which a `spiffe_id` needs, and Envoy's certificate for it.
    pub tls: Option<TlsFiles>,
    /// With `jwt`: a token must be meant for one of these, in place of `jwt.audiences`.
    #[serde(default)]
    pub audiences: Vec<String>,
    /// The server signs clients in by itself, so the proxy asks for no token and passes theirs on.
    #[serde(default)]
    pub own_oauth: bool,
    /// Paths that lead to this server unguarded, such as those of its own OAuth.
    #[serde(default)]
    pub exempt_paths: Vec<String>,
    /// The server's API key, which the proxy adds so that agents never hold it.
    pub credential: Option<Credential>,
    /// The most processes of `command` that run at once. Default: 32.
    pub max_sessions: Option<NonZeroU16>,
    /// A process of `command` ends after this long without a request or a stream. Default: `30m`.
    pub idle_timeout: Option<Period>,
    /// Let clients give `command` their roots, which may replace its allowed directories.
    #[serde(default)]
    pub roots: bool,
    /// For a stdio server: the program and arguments that `toolgate run` starts.
    #[serde(default)]
    pub command: Vec<String>,
    /// Variables that `command` gets from our environment, besides HOME, PATH and the like.
    #[serde(default)]
    pub pass_env: Vec<String>,
}

impl Route {
    /// All that `command` gets of our environment, which also holds tokens and other servers' keys.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        const ALWAYS: [&str; 10] =
            ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "TMPDIR", "TZ"];
        let passed = ALWAYS.into_iter().chain(self.pass_env.iter().map(String::as_str));
        std::env::vars_os().filter(|(name, _)| passed.clone().any(|it| name == it)).collect()
    }
}
