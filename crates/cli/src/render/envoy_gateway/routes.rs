//! Each server's HTTPRoute, with its Backend and its credential.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{GATEWAY_API, Gateway};
use crate::deployment::Address;
use crate::render::kubernetes::hosts::{self, Service};
use crate::render::kubernetes::names::Form;
use crate::render::kubernetes::validation;
use crate::render::routes::{self, Routing};
use crate::render::upstream::Upstream;
use crate::render::{Plan, exempt};
use crate::text::shown;

/// Envoy Gateway puts a Secret's text here, and our Lua filter moves it to the server's header.
pub(super) const KEY_CARRIER: &str = "x-toolgate-credential";
const OWN_API: &str = "gateway.envoyproxy.io";
/// Gateway API's limits.
const MOST_MATCHES: usize = 64;
const LONGEST_PATH: usize = 1024;

pub(super) struct Route<'p> {
    pub server: &'p Upstream,
    pub rules: Vec<Rule>,
    name: String,
    host: Option<String>,
}

pub(super) struct Rule {
    pub purpose: Purpose,
    /// Envoy Gateway's name for the rule's cluster, and the start of its routes' names.
    pub cluster: String,
    /// Exact, or prefixes that end in `/*`.
    paths: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Mcp,
    /// An HTTP+SSE server names the path for messages at run time.
    Messages,
    /// Exempt paths, and the metadata that the filter answers with, which needs a route to run.
    Open,
}

impl Rule {
    pub fn is_guarded(&self) -> bool {
        self.purpose != Purpose::Open
    }
}

pub(super) fn all<'p>(gateway: &Gateway<'p>, notes: &mut Vec<String>) -> Result<Vec<Route<'p>>> {
    let (plan, settings) = (gateway.plan, gateway.settings);
    let mut all = Vec::new();
    for (host, behind) in routes::by_host(&plan.servers, &exempt::all(plan, Routing::Rendered))? {
        let exempt_here = exempt::on_host(plan, &behind)?;
        for (server, path) in &behind {
            let name = format!("{}-{}", settings.name, server.slug);
            let own = exempt_here.iter().filter(|(_, owner)| owner.id == server.id);
            let open = own.map(|(pattern, _)| pattern.clone()).collect();
            let twin = routes::twin(path).filter(|twin| behind.iter().all(|(_, it)| it != twin));
            let mut rules = Vec::new();
            for (purpose, paths) in paths_by_purpose(plan, server, path, twin, open) {
                let cluster =
                    format!("httproute/{}/{name}/rule/{}", settings.namespace, rules.len());
                rules.push(Rule { purpose, cluster, paths });
            }
            let route = Route { server, rules, name, host: host.clone() };
            route.check(gateway, notes)?;
            all.push(route);
        }
    }
    Ok(all)
}

fn paths_by_purpose(
    plan: &Plan,
    server: &Upstream,
    path: &str,
    twin: Option<String>,
    mut open: Vec<String>,
) -> Vec<(Purpose, Vec<String>)> {
    let metadata = exempt::metadata_path(path);
    if plan.deployment.jwt.is_some() && !open.contains(&metadata) {
        open.push(metadata);
    }
    let mut rules = vec![(Purpose::Mcp, [path.to_owned()].into_iter().chain(twin).collect())];
    if server.legacy_sse {
        rules.push((Purpose::Messages, vec!["/*".into()]));
    }
    if !open.is_empty() {
        rules.push((Purpose::Open, open));
    }
    rules
}

impl Route<'_> {
    fn check(&self, gateway: &Gateway<'_>, notes: &mut Vec<String>) -> Result<()> {
        let server = self.server;
        if let Some(host) = &self.host {
            ensure!(
                !host.ends_with('*'),
                "{server} needs a host name of its own; set its `host` under `routes` in toolgate.yaml"
            );
            let what = format!("the `host` of {server} under `routes`");
            Form::Subdomain.check(&what, host.strip_prefix("*.").unwrap_or(host))?;
        }
        notes.extend(validation::check_host(server, gateway.settings)?);
        if let Some(hostname) = self.hostname() {
            Form::Subdomain.check(&format!("the catalog's URL {server}"), hostname)?;
        }
        ensure!(
            !server.address.is_loopback(),
            "Envoy Gateway does not route to loopback; set the `address` of {server} under `routes`"
        );
        ensure!(
            server.url.path().len() <= LONGEST_PATH,
            "the path of {server} is longer than {LONGEST_PATH} characters"
        );
        for rule in &self.rules {
            ensure!(
                rule.paths.len() <= MOST_MATCHES,
                "{server} has more `exempt_paths` than the {MOST_MATCHES} that a route can hold"
            );
            let key = if rule.is_guarded() { "`path` under `routes`" } else { "`exempt_paths`" };
            if let Some(path) = rule.paths.iter().find(|path| !is_routable(path)) {
                bail!(
                    "an HTTPRoute cannot match {} for {server}; give its {key} a plain path",
                    shown(path)
                );
            }
        }
        let service = hosts::service_of(server, gateway.settings).filter(|_| !server.is_https());
        if let Some(Service { name, namespace }) = service
            && namespace != gateway.settings.namespace
        {
            notes.push(format!("add a ReferenceGrant in {namespace} for the Service {name}"));
        }
        if server.route.credential.is_none() {
            notes.push(format!(
                "nothing keeps agents from reaching {server} directly, or by an HTTPRoute of \
                 someone else's; restrict both, or give the server a `credential`"
            ));
        } else if !server.is_https() {
            notes.push(format!("the `credential` of {server} travels without TLS"));
        }
        Ok(())
    }

    pub fn resources(&self, gateway: &Gateway<'_>) -> Vec<Value> {
        let (backend, reference) = self.backend(gateway);
        let rules: Vec<_> =
            self.rules.iter().map(|rule| self.rule(gateway, rule, &reference)).collect();
        let hostnames = self.host.as_ref().map(|host| [host]);
        let spec =
            json!({"parentRefs": [gateway.listener()], "hostnames": hostnames, "rules": rules});
        let route = gateway.resource(&format!("{GATEWAY_API}/v1/HTTPRoute"), &self.name, spec);
        backend.into_iter().chain(self.key_injection(gateway)).chain([route]).collect()
    }

    fn hostname(&self) -> Option<&str> {
        let origin = &self.server.origin;
        (!origin.is_ip()).then(|| origin.host.trim_end_matches('.'))
    }

    fn rule(&self, gateway: &Gateway<'_>, rule: &Rule, backend: &Value) -> Value {
        let own_path =
            json!({"type": "ReplaceFullPath", "replaceFullPath": self.server.url.path()});
        let path = (rule.purpose == Purpose::Mcp).then_some(own_path);
        let rewrite = json!({"hostname": self.hostname(), "path": path});
        let mut filters = vec![json!({"type": "URLRewrite", "urlRewrite": rewrite})];
        // The proxy has judged `origin`, and a server would refuse a page that it does not know.
        if rule.is_guarded() && gateway.plan.deployment.cors.is_some() {
            let change = json!({"remove": ["Origin"]});
            filters.push(json!({"type": "RequestHeaderModifier", "requestHeaderModifier": change}));
        }
        if rule.is_guarded() && self.server.route.credential.is_some() {
            let reference = json!({"group": OWN_API, "kind": "HTTPRouteFilter", "name": self.name});
            filters.push(json!({"type": "ExtensionRef", "extensionRef": reference}));
        }
        json!({
            "matches": rule.paths.iter().map(|path| closed_match(path)).collect::<Vec<_>>(),
            "filters": filters,
            "backendRefs": [backend],
            // The default of 15 s would cut every stream.
            "timeouts": {"request": "0s"},
        })
    }

    /// The Backend, if the route needs one, and what the route refers to.
    fn backend(&self, gateway: &Gateway<'_>) -> (Option<Value>, Value) {
        let server = self.server;
        let Address { host, port } = &server.address;
        if let Some(Service { name, namespace }) = hosts::service_of(server, gateway.settings)
            && !server.is_https()
        {
            return (None, json!({"name": name, "namespace": namespace, "port": port}));
        }
        let endpoint = if server.address.is_ip() {
            json!({"ip": {"address": host, "port": port}})
        } else {
            json!({"fqdn": {"hostname": hosts::full_host(server, gateway.settings), "port": port}})
        };
        // A patch replaces this with the pins.
        let tls = server.is_https().then(|| json!({"wellKnownCACertificates": "System"}));
        let spec = json!({"endpoints": [endpoint], "tls": tls});
        let backend = gateway.resource(&format!("{OWN_API}/v1alpha1/Backend"), &self.name, spec);
        (Some(backend), json!({"group": OWN_API, "kind": "Backend", "name": self.name}))
    }

    fn key_injection(&self, gateway: &Gateway<'_>) -> Option<Value> {
        let secret = self.server.route.credential.as_ref()?.secret.as_ref()?;
        let injection = json!({
            "header": KEY_CARRIER,
            "overwrite": true,
            "credential": {"valueRef": {"name": secret}},
        });
        let kind = format!("{OWN_API}/v1alpha1/HTTPRouteFilter");
        Some(gateway.resource(&kind, &self.name, json!({"credentialInjection": injection})))
    }
}

/// No request has a header that fits this pattern. A patch takes the condition away.
fn closed_match(pattern: &str) -> Value {
    let path = match pattern.strip_suffix('*') {
        Some(prefix) => json!({"type": "PathPrefix", "value": prefix}),
        None => json!({"type": "Exact", "value": pattern}),
    };
    let never = json!({"type": "RegularExpression", "name": "x-toolgate-unpatched", "value": "a^"});
    json!({"path": path, "headers": [never]})
}

fn is_routable(path: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-/._~!$&'()*+,;=:@%".contains(c);
    let has_dots = path.split('/').any(|segment| segment == "." || segment == "..");
    path.len() <= LONGEST_PATH
        && path.chars().all(is_allowed)
        && validation::has_whole_escapes(path)
        && !has_dots
        && !path.contains("//")
        && !path.to_ascii_lowercase().contains("%2f")
}
