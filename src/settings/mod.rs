//! A configuration that has been checked, with the catalog that it pins.

pub(crate) mod authorizer;
mod identity;

use std::collections::BTreeMap;
use std::sync::Arc;

use toolgate_catalog::{Catalog, Options, Server, Tool};
use toolgate_json::{Document, MAX_DEPTH, printable};

use self::authorizer::Authorizer;
use self::identity::Identifier;
use crate::config::{Config, ConfigError, DriftMode, Enforcement, Limits, Methods, RefusalStyle};
use crate::{Host, PIN_VARIABLE, budget};

/// What clients send in the MCP revisions from 2024-11-05 to 2026-07-28, and the tasks extension.
const MCP_METHODS: [&str; 26] = [
    "tools/call",
    "tools/list",
    "initialize",
    "server/discover",
    "ping",
    "completion/complete",
    "logging/setLevel",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "subscriptions/listen",
    "tasks/cancel",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tasks/update",
    "notifications/cancelled",
    "notifications/initialized",
    "notifications/message",
    "notifications/progress",
    "notifications/roots/list_changed",
    "notifications/tasks/status",
];

/// A message's index takes up to eight times its size, and a VM has 1 GiB.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_HELD_BYTES: usize = 256 << 20;

pub(crate) struct Settings {
    pub catalog: Catalog,
    pub authorizer: Option<Authorizer>,
    pub identifier: Option<Identifier>,
    pub advisory: bool,
    pub refusals: RefusalStyle,
    /// Advisory mode changes nothing, here or (through the service) on other proxies.
    pub blocks_drift: bool,
    pub limits: Limits,
    pub log_decisions: bool,
    binding: Binding,
    exempt_paths: Vec<String>,
    methods: Methods,
}

/// A catalog server, with what is asked of it on every call.
#[derive(Clone)]
pub(crate) struct Backend {
    pub server: Arc<Server>,
    pub checks_results: bool,
}

enum Binding {
    Fixed(Option<Backend>),
    ByRouteOrCluster(BTreeMap<Vec<u8>, Backend>),
}

pub(crate) fn key_error(key: &'static str, problem: impl Into<String>) -> ConfigError {
    ConfigError::Key { key, problem: problem.into() }
}

impl Settings {
    pub fn load(json: &[u8], env_pin: Option<&str>) -> Result<Self, ConfigError> {
        let config = parse(json)?;
        let text = config.catalog.text().map_err(|error| {
            let forms = r#"must be an array, its text, or {"gzip_base64": "…"}"#;
            key_error("catalog", format!("{forms}: {}", printable(&error.to_string(), 300)))
        })?;
        let options =
            Options { tool_names: config.tool_names, sensitivity: config.sensitivity.clone() };
        let catalog = Catalog::load(&text, &options)?;
        check_pins(&catalog, config.catalog_hash.as_deref(), env_pin)?;
        check_limits(config.limits)?;
        if let Some(path) = config.exempt_paths.iter().find(|path| !is_path_pattern(path)) {
            let problem = "must start with `/`, and have no query and no `*` but a final `/*`";
            return Err(key_error(
                "exempt_paths",
                format!("has `{}`, which {problem}", printable(path, 200)),
            ));
        }
        check_methods(&config.methods)?;
        let advisory = config.enforcement == Enforcement::Advisory;
        let settings = Self {
            binding: bind(&config, &catalog)?,
            catalog,
            authorizer: config.authz.map(Authorizer::new).transpose()?,
            identifier: config.identity.map(Identifier::new).transpose()?,
            advisory,
            refusals: config.refusals,
            blocks_drift: config.drift == DriftMode::Block && !advisory,
            limits: config.limits,
            log_decisions: config.log_decisions,
            exempt_paths: config.exempt_paths,
            methods: config.methods,
        };
        settings.check_servers_are_guarded()?;
        Ok(settings)
    }

    fn check_servers_are_guarded(&self) -> Result<(), ConfigError> {
        let is_exempt = |url: &&String| {
            let path = url.splitn(4, '/').nth(3).and_then(|rest| rest.split(['?', '#']).next());
            self.is_exempt(&["/", path.unwrap_or_default()].concat())
        };
        match self.catalog.servers().iter().map(|server| &server.url).find(is_exempt) {
            Some(url) => Err(key_error(
                "exempt_paths",
                format!("covers the path of {}, which would go unguarded", printable(url, 200)),
            )),
            None => Ok(()),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let notices = [
            (self.authorizer.is_none(), "no `authz` is configured: enforcing the catalog alone"),
            (
                self.identifier.is_none(),
                "no `identity` is configured: all callers are one `anonymous`",
            ),
            (self.advisory, "`enforcement` is advisory: nothing is refused or changed"),
        ];
        let notices =
            notices.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into());
        notices.chain(self.catalog.warnings().iter().map(ToString::to_string)).collect()
    }

    /// The catalog server that the current request is routed to.
    pub fn backend(&self, host: &dyn Host) -> Option<Backend> {
        match &self.binding {
            Binding::Fixed(backend) => backend.clone(),
            Binding::ByRouteOrCluster(backends) => ["route_name", "cluster_name"]
                .into_iter()
                .find_map(|name| backends.get(&host.property(&["xds", name])?))
                .cloned(),
        }
    }

    /// The tool of this name, if it is approved for this server.
    pub fn tool(&self, backend: Option<&Backend>, name: &str) -> Option<&Tool> {
        let server = &backend?.server;
        self.catalog.tool(name).filter(|tool| Arc::ptr_eq(&tool.server, server))
    }

    pub fn allows_method(&self, method: &str) -> bool {
        let lists = |methods: &[String]| methods.iter().any(|listed| listed == method);
        (MCP_METHODS.contains(&method) || lists(&self.methods.allow)) && !lists(&self.methods.deny)
    }

    pub fn has_exempt_paths(&self) -> bool {
        !self.exempt_paths.is_empty()
    }

    pub fn is_exempt(&self, path: &str) -> bool {
        // A server may resolve such a path to one outside the prefix.
        let stays_inside =
            |rest: &str| !rest.contains(['%', ';', '\\', '#']) && !rest.contains("..");
        self.exempt_paths.iter().any(|exempt| match exempt.strip_suffix('*') {
            Some(prefix) => path.strip_prefix(prefix).is_some_and(stays_inside),
            None => exempt == path,
        })
    }
}

fn parse(json: &[u8]) -> Result<Config, ConfigError> {
    let syntax =
        |error: &dyn std::fmt::Display| ConfigError::Syntax(printable(&error.to_string(), 600));
    if json.first().is_none_or(|byte| *byte == b'\n') && !json.trim_ascii_start().starts_with(b"{")
    {
        return Err(syntax(&"it is empty or not JSON. Give it as a google.protobuf.StringValue"));
    }
    let text = std::str::from_utf8(json).map_err(|error| syntax(&error))?;
    let text = text.trim_start_matches('\u{feff}');
    // Serde would keep the last of two equal keys in `servers`.
    Document::parse(text, MAX_DEPTH).map_err(|error| syntax(&error))?;
    serde_json::from_str(text).map_err(|error| syntax(&error))
}

fn check_pins(
    catalog: &Catalog,
    configured: Option<&str>,
    env: Option<&str>,
) -> Result<(), ConfigError> {
    if configured.or(env).is_none() {
        let remedy = "`toolgate catalog hash` prints the pin";
        let problem = format!("is missing, and {PIN_VARIABLE} is not set. {remedy}");
        return Err(key_error("catalog_hash", problem));
    }
    for (key, pin) in [("catalog_hash", configured), (PIN_VARIABLE, env)] {
        if let Some(pin) = pin.filter(|pin| pin.trim() != catalog.hash()) {
            let (pin, actual) = (printable(pin, 80), catalog.hash());
            let remedy = "Restore the catalog, or pin the new hash if the change was approved";
            let problem = format!(
                "does not match: the pin is {pin}, and the catalog hashes to {actual}. {remedy}"
            );
            return Err(key_error(key, problem));
        }
    }
    Ok(())
}

fn check_limits(limits: Limits) -> Result<(), ConfigError> {
    let ranges = [
        ("limits.request_bytes", limits.request_bytes, 1..=MAX_MESSAGE_BYTES),
        ("limits.result_bytes", limits.result_bytes, 1..=MAX_MESSAGE_BYTES),
        ("limits.depth", limits.depth, 3..=MAX_DEPTH),
        ("limits.held_bytes", limits.held_bytes, 1..=MAX_HELD_BYTES),
    ];
    for (key, value, range) in ranges {
        if !range.contains(&value) {
            return Err(key_error(
                key,
                format!("must be from {} to {}", range.start(), range.end()),
            ));
        }
    }
    if budget::room_for_large(limits.held_bytes) < limits.request_bytes.max(limits.result_bytes) {
        let problem = "is too small: seven eighths of it must hold the largest request and the largest result";
        return Err(key_error("limits.held_bytes", problem));
    }
    Ok(())
}

/// A mistyped name would deny nothing.
fn check_methods(Methods { allow, deny }: &Methods) -> Result<(), ConfigError> {
    match deny.iter().find(|name| !MCP_METHODS.contains(&name.as_str()) && !allow.contains(name)) {
        Some(name) => {
            let (name, known) = (printable(name, 64), MCP_METHODS.join(", "));
            let problem = format!("has `{name}`, which would deny nothing. Use: {known}");
            Err(key_error("methods.deny", problem))
        }
        None => Ok(()),
    }
}

fn is_path_pattern(path: &str) -> bool {
    path.starts_with('/') && !path.strip_suffix("/*").unwrap_or(path).contains(['*', '?'])
}

fn bind(config: &Config, catalog: &Catalog) -> Result<Binding, ConfigError> {
    let known = || {
        let urls: Vec<_> = catalog.servers().iter().map(|server| server.url.as_str()).collect();
        printable(&urls.join(", "), 600)
    };
    let backend = |server: &Arc<Server>| {
        let mut tools = catalog.tools().iter().filter(|tool| Arc::ptr_eq(&tool.server, server));
        Backend {
            server: Arc::clone(server),
            checks_results: tools.any(|t| t.definition.output.is_some()),
        }
    };
    let find = |key, name: &String| {
        catalog.server(name).map(backend).ok_or_else(|| {
            let name = printable(name, 200);
            key_error(
                key,
                format!("names `{name}`, which is not one server of the catalog. Use: {}", known()),
            )
        })
    };
    match (&config.server, config.servers.is_empty(), catalog.servers()) {
        (Some(_), false, _) => Err(key_error("server", "and `servers` exclude each other")),
        (Some(name), true, _) => Ok(Binding::Fixed(Some(find("server", name)?))),
        (None, false, _) => {
            let routes = config.servers.iter();
            let routes = routes
                .map(|(route, name)| Ok((route.clone().into_bytes(), find("servers", name)?)));
            Ok(Binding::ByRouteOrCluster(routes.collect::<Result<_, ConfigError>>()?))
        }
        (None, true, servers @ ([] | [_])) => Ok(Binding::Fixed(servers.first().map(backend))),
        (None, true, _) => {
            let problem =
                format!("or `servers` is needed, as the catalog has several servers: {}", known());
            Err(key_error("server", problem))
        }
    }
}
