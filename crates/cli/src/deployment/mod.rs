//! `toolgate.yaml`: one file that describes a deployment.

mod address;
mod approvals;
pub mod catalog_file;
mod console;
mod cors;
mod credential;
mod empty_keys;
mod exposure;
mod kubernetes;
mod period;
mod proxy;
mod route;
pub mod service;
pub mod sources;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_authz::OfferRule;
use toolgate_catalog::{Catalog, Options, Sensitivity, Server, ToolNames};
use toolgate_detect::{Action, Detector};
use toolgate_filter::config::{
    DriftMode, Enforcement, Identity, Limits, Methods, RefusalStyle, Repair,
};

pub use self::address::Address;
pub use self::approvals::{Approvals, WEBHOOK_VARIABLE};
pub use self::catalog_file::CatalogFile;
pub use self::console::Console;
pub use self::cors::Cors;
pub use self::credential::Credential;
pub use self::kubernetes::Kubernetes;
pub use self::period::Period;
pub use self::proxy::{Authz, Envoy, Jwt, TlsFiles};
pub use self::route::Route;
use crate::files;
use crate::text::shown;

pub const FILE_NAME: &str = "toolgate.yaml";
pub const SERVICE_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9191);
pub const SERVICE_ADMIN_LISTEN: SocketAddr = SocketAddr::new(SERVICE_LISTEN.ip(), 9192);

/// A Toolgate deployment. Paths are relative to this file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Deployment {
    /// The catalog file.
    pub catalog: Option<PathBuf>,
    /// The approved hash. If set, no other catalog is rendered or run.
    pub catalog_hash: Option<String>,
    /// The Cedar bundle's directory. With neither this nor `authz`, the catalog alone decides.
    pub policies: Option<PathBuf>,
    pub tool_names: ToolNames,
    pub sensitivity: Sensitivity,
    pub identity: Option<Identity>,
    pub jwt: Option<Jwt>,
    /// The proxy's URL as clients see it, such as `https://mcp.example.com`. Default: the scheme
    /// and host of each request.
    pub public_url: Option<String>,
    pub cors: Option<Cors>,
    /// A header in which servers are told the verified caller. Clients cannot set it. Needs
    /// `identity` or `jwt`.
    pub forward_caller: Option<String>,
    pub enforcement: Enforcement,
    pub refusals: RefusalStyle,
    pub drift: DriftMode,
    pub repair: Repair,
    /// Searches arguments and results for secrets and personal data.
    pub detectors: Vec<Detector>,
    /// Has policy decide each use of a resource, under the first matching rule's labels. The list
    /// may be empty. Without the key, resources pass unchecked.
    pub resources: Option<Vec<OfferRule>>,
    /// As `resources`, for prompts.
    pub prompts: Option<Vec<OfferRule>>,
    /// Paths that pass unguarded: exact, or prefixes that end in `/*`.
    pub exempt_paths: Vec<String>,
    pub methods: Methods,
    pub limits: Limits,
    /// Log one JSON line for each decision, for proxies whose access log cannot be changed.
    pub log_decisions: bool,
    pub authz: Option<Authz>,
    /// For servers whose default route does not fit.
    pub routes: Vec<Route>,
    pub envoy: Envoy,
    pub kubernetes: Kubernetes,
    pub service: service::Settings,
    /// The proxy is configured from this, so what it leaves out, the proxy lacks.
    #[serde(skip)]
    pub describes_proxy: bool,
    /// The directory of this file, where the commands under `routes` run.
    #[serde(skip)]
    pub directory: PathBuf,
}

impl Deployment {
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        // No snippet, because a neighbouring line may hold a database's password.
        let options = serde_saphyr::options! { with_snippet: false };
        let mut deployment: Self =
            serde_saphyr::from_str_with_options(text, options).map_err(|error| {
                anyhow!("{}{}", files::yaml_fault(path, &error), pasted_space(text))
            })?;
        empty_keys::refuse(text).with_context(|| path.display().to_string())?;
        let service::Settings { operators, oidc, .. } = &deployment.service;
        toolgate_authz::check_operators(operators, oidc.as_ref())
            .with_context(|| path.display().to_string())?;
        let approvals = deployment.service.approvals.as_ref().map(Approvals::options);
        approvals.transpose().with_context(|| path.display().to_string())?;
        let console = deployment.service.console.as_ref().map(Console::options);
        console.transpose().with_context(|| path.display().to_string())?;
        deployment.resolve_paths(path.parent().unwrap_or(Path::new("")));
        Ok(deployment)
    }

    pub fn catalog_path(&self) -> Result<&Path> {
        let remedy = "no catalog: name its file, or set `catalog` in toolgate.yaml";
        self.catalog.as_deref().context(remedy)
    }

    pub fn catalog_options(&self) -> Options {
        Options { tool_names: self.tool_names, sensitivity: self.sensitivity.clone() }
    }

    /// The catalog, if it has the approved hash.
    pub fn load_catalog(&self) -> Result<CatalogFile> {
        let path = self.catalog_path()?;
        let file = CatalogFile::load(path, &self.catalog_options())?;
        let name = path.display();
        let hash = file.catalog.hash();
        if let Some(pin) = self.catalog_hash.as_deref().filter(|pin| pin.trim() != hash) {
            bail!("{name} hashes to {hash}, not to the approved `catalog_hash` {}", shown(pin));
        }
        Ok(file)
    }

    pub fn route(&self, catalog: &Catalog, server: &Server) -> Option<&Route> {
        self.routes
            .iter()
            .find(|route| catalog.server(&route.server).is_some_and(|it| **it == *server))
    }

    /// Whether the route's server gets the agent's token.
    pub fn passes_token(&self, route: &Route) -> bool {
        route.own_oauth || self.jwt.as_ref().is_some_and(|jwt| jwt.forward)
    }

    /// Where a proxy on the service's own host finds it.
    pub fn service_address(&self) -> SocketAddr {
        let listen = self.service.listen.unwrap_or(SERVICE_LISTEN);
        if listen.ip().is_unspecified() {
            (Ipv4Addr::LOCALHOST, listen.port()).into()
        } else {
            listen
        }
    }

    pub fn uses_service(&self) -> bool {
        self.policies.is_some() || self.authz.is_some()
    }

    /// Whether the proxy holds some responses back until the service has answered.
    pub fn holds_responses(&self) -> bool {
        self.resources.is_some()
            || self.prompts.is_some()
            || self.detectors.iter().any(|detector| detector.results == Some(Action::Label))
    }

    /// The certificates and keys that the proxy reads.
    pub fn proxy_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let tls = self.routes.iter_mut().map(|route| &mut route.tls);
        let tls = tls.chain(self.authz.as_mut().map(|authz| &mut authz.tls));
        let tls = tls.chain([&mut self.envoy.tls]).flatten();
        let paths = tls.flat_map(|tls| [&mut tls.cert_file, &mut tls.key_file, &mut tls.ca_file]);
        let keys = self.jwt.iter_mut().flat_map(|jwt| [&mut jwt.jwks_file, &mut jwt.ca_file]);
        paths.chain(keys).flatten()
    }

    fn resolve_paths(&mut self, base: &Path) {
        let resolve = |path: &mut PathBuf| *path = base.join(&*path);
        self.proxy_files().for_each(resolve);
        let own = [&mut self.catalog, &mut self.policies, &mut self.envoy.module];
        own.into_iter().flatten().for_each(resolve);
        let credentials = self.routes.iter_mut().filter_map(|route| route.credential.as_mut());
        credentials.filter_map(|credential| credential.file.as_mut()).for_each(resolve);
        self.service.resolve_paths(base);
        self.directory = base.join(".");
    }
}

/// Text copied from a web page can hold a space that is none to YAML, and that nobody can see.
fn pasted_space(text: &str) -> String {
    let line = text.lines().position(|line| line.contains('\u{a0}'));
    line.map(|line| format!("; line {} has a no-break space", line + 1)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Deployment> {
        Deployment::parse(text, Path::new("deploy/toolgate.yaml"))
    }

    #[test]
    fn paths_are_relative_to_the_file() {
        let text = "catalog: c.json\npolicies: /p\nroutes: [{server: s, tls: {ca_file: ca.pem}}]";
        let deployment = parse(text).unwrap();
        assert_eq!(deployment.catalog.unwrap(), Path::new("deploy/c.json"));
        assert_eq!(deployment.policies.unwrap(), Path::new("/p"));
        let tls = deployment.routes[0].tls.clone().unwrap();
        assert_eq!(tls.ca_file.unwrap(), Path::new("deploy/ca.pem"));
    }

    #[test]
    fn a_no_break_space_is_named() {
        let message = parse("# A comment\ndrift:\u{a0}log").unwrap_err().to_string();
        assert!(message.ends_with("line 2 has a no-break space"), "{message}");
    }

    #[test]
    fn a_repeated_key_is_named_in_the_user_s_terms() {
        let message = parse("drift: log\ndrift: block").unwrap_err().to_string();
        assert!(message.contains("`drift`") && message.contains("line 2"), "{message}");
        assert!(!message.contains("DuplicateKeyPolicy"), "{message}");
    }

    #[test]
    fn a_mistyped_key_is_named_with_its_place() {
        let text = "service: {state: 'postgres://u:hunter2@db'}\nenforcment: advisory";
        let message = parse(text).unwrap_err().to_string();
        for part in ["deploy/toolgate.yaml", "line 2", "enforcment", "enforcement"] {
            assert!(message.contains(part), "{message}");
        }
        assert!(!message.contains("hunter2"), "{message}");
    }
}
