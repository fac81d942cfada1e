//! The `service` key of `toolgate.yaml`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_authz::{ClaimType, NamedOperator, Numbers, Oidc, TlsFiles};

use super::{Approvals, Console, Period};

/// How `toolgate serve` runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A SQLite file or a `postgres://` URL. Default `toolgate.db`.
    pub state: Option<String>,
    /// Where proxies reach the service. Default `127.0.0.1:9191`.
    pub listen: Option<SocketAddr>,
    /// Probes, metrics and the operator's routes. Default `127.0.0.1:9192`.
    pub admin_listen: Option<SocketAddr>,
    /// Catalogs to hold besides `catalog`, as during a rollout.
    pub extra_catalogs: Vec<PathBuf>,
    /// The claims that policies may read, with their types.
    pub claims: BTreeMap<String, ClaimType>,
    /// The Cedar type of arguments of type `number`.
    pub numbers: Numbers,
    /// The names of the arguments that hold paths, at any depth, for `context.within`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path_arguments: Vec<String>,
    /// For each tool, the arguments whose values are entered in the audit chain.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub record_arguments: BTreeMap<String, Vec<String>>,
    pub approvals: Option<Approvals>,
    pub console: Option<Console>,
    /// If set, no other bundle loads.
    pub bundle_hash: Option<String>,
    /// A caller's labels go after this long without a request. Default `24h`.
    pub idle_expiry: Option<Period>,
    /// Closed sessions are deleted after this long. By default they are kept.
    pub retention: Option<Period>,
    /// The PEM Ed25519 key that signs claims, made if missing. By default it lies beside a SQLite
    /// file, or in a PostgreSQL database.
    pub key_file: Option<PathBuf>,
    /// SQLite: wait for the disk before each answer, so that a power cut loses nothing.
    pub fsync: bool,
    /// Enter the SHA-256 of a call's arguments in the audit chain. Default true.
    pub hash_arguments: Option<bool>,
    /// Reload when a catalog or a policy file changes.
    pub watch: bool,
    /// After SIGTERM, go on answering for this long while not ready, so that proxies move first.
    pub shutdown_delay: Option<Period>,
    /// A caller's further refusals in a minute are entered as one count. Default 600.
    pub refusals_per_minute: Option<u32>,
    /// The people and programs that use the admin routes with a token of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<NamedOperator>,
    /// Admits operators from an OpenID provider.
    pub oidc: Option<Oidc>,
    pub tls: Option<TlsFiles>,
    pub admin_tls: Option<TlsFiles>,
}

impl Settings {
    pub fn names_operators(&self) -> bool {
        !self.operators.is_empty() || self.oidc.is_some()
    }

    pub fn resolve_paths(&mut self, base: &Path) {
        let tls = self.tls.iter_mut().chain(&mut self.admin_tls);
        let tls =
            tls.flat_map(|tls| [&mut tls.cert, &mut tls.key].into_iter().chain(&mut tls.client_ca));
        let roots = self.oidc.iter_mut().flat_map(|oidc| &mut oidc.ca_file);
        let keys = self.key_file.iter_mut().chain(tls).chain(roots);
        for path in self.extra_catalogs.iter_mut().chain(keys) {
            *path = base.join(&*path);
        }
        if let Some(file) = self.state.as_mut().filter(|state| !state.contains("://")) {
            *file = base.join(&*file).to_string_lossy().into_owned();
        }
    }
}
