//! The EnvoyPatchPolicy: the filters around ours, the clusters that they call, and the pins.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use toolgate_filter::marks;

use super::routes::{KEY_CARRIER, Purpose, Route, Rule};
use super::{GATEWAY_API, Gateway, service};
use crate::deployment::Kubernetes;
use crate::render::interlock::{self, Interlock};
use crate::render::routes::MCP_METHODS;
use crate::render::xds::{self, AUTHZ_CLUSTER, merged};
use crate::render::{browsers, cluster, credential, jwt, tls};
use crate::text::shown;

const LISTENER: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
const ROUTES: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";
const CLUSTER: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";

pub(super) fn policy(
    gateway: &Gateway<'_>,
    routes: &[Route<'_>],
    notes: &mut Vec<String>,
) -> Result<Value> {
    let mut patches = own_clusters(gateway)?;
    for route in routes {
        patches.extend(pins(route, notes)?);
    }
    patches.extend(for_listener(gateway, routes)?);
    for table in route_tables(gateway, notes) {
        for route in routes {
            patches.extend(route.rules.iter().flat_map(|rule| open(gateway, &table, route, rule)));
        }
    }
    let target = json!({"group": GATEWAY_API, "kind": "Gateway", "name": gateway.name});
    let spec = json!({"targetRef": target, "type": "JSONPatch", "jsonPatches": patches});
    Ok(gateway.policy("EnvoyPatchPolicy", spec))
}

/// Envoy Gateway's name for the listener, if it is the first on its port.
fn plain_name(gateway: &Gateway<'_>) -> String {
    format!("{}/{}/{}", gateway.settings.namespace, gateway.name, gateway.settings.listener)
}

/// Listeners with plain HTTP share the routes of their port, and one with TLS has its own.
fn route_tables(gateway: &Gateway<'_>, notes: &mut Vec<String>) -> Vec<String> {
    let Kubernetes { xds_listener, xds_routes, .. } = gateway.settings;
    let own = plain_name(gateway);
    match (xds_routes, xds_listener) {
        (Some(routes), _) => vec![routes.clone()],
        (None, Some(listener)) if *listener != own => {
            let port = listener.strip_prefix("tcp-");
            let shared = port.map_or(listener.clone(), |port| format!("http-{port}"));
            notes.push(format!(
                "the EnvoyPatchPolicy will not be Programmed until `kubernetes.xds_routes` is \
                 set: to {own} if the listener has TLS, and otherwise to {}",
                shown(&shared)
            ));
            vec![shared, own]
        }
        (None, _) => vec![own],
    }
}

/// Other deployments and listeners may share an Envoy listener with ours.
fn filter_name(gateway: &Gateway<'_>, job: &str) -> String {
    format!("toolgate.{job}/{}/{}", gateway.settings.namespace, gateway.settings.name)
}

fn own_clusters(gateway: &Gateway<'_>) -> Result<Vec<Value>> {
    let mut clusters = Vec::new();
    clusters.extend(
        service::address(gateway)
            .map(|address| (AUTHZ_CLUSTER.to_owned(), cluster::authorizer(&address, None))),
    );
    if let Some(jwt) = &gateway.plan.deployment.jwt {
        let name = filter_name(gateway, "keys");
        clusters.extend(jwt::keys_cluster(jwt, &name, xds::inline)?.map(|it| (name, it)));
    }
    Ok(clusters.into_iter().map(|(name, value)| add(CLUSTER, &name, None, "", value)).collect())
}

fn pins(route: &Route<'_>, notes: &mut Vec<String>) -> Result<Vec<Value>> {
    let server = route.server;
    ensure!(
        server.tls.own()?.is_none(),
        "a private key is never rendered; remove `cert_file` and `key_file` for {server}"
    );
    let Some(socket) = tls::server_tls(server, xds::inline, notes)? else { return Ok(Vec::new()) };
    let patches = route.rules.iter().flat_map(|rule| {
        [("/transport_socket_matches", json!([])), ("/transport_socket", socket.clone())]
            .map(|(path, value)| add(CLUSTER, &rule.cluster, None, path, value))
    });
    Ok(patches.collect())
}

fn for_listener(gateway: &Gateway<'_>, routes: &[Route<'_>]) -> Result<Vec<Value>> {
    let (plan, settings) = (gateway.plan, gateway.settings);
    let listener = settings.xds_listener.clone().unwrap_or_else(|| plain_name(gateway));
    let name = |job| filter_name(gateway, job);
    let named = |list, name: &str| format!("..{list}[?(@.name=='{name}')]");
    let router = named("http_filters", xds::ROUTER);
    let policy = format!("envoyextensionpolicy/{}/{}", settings.namespace, settings.name);
    let ours = named("http_filters", &format!("envoy.filters.http.wasm/{policy}/wasm/0"));

    // Each goes before the filter that its path finds.
    let mut filters = Vec::new();
    if plan.deployment.cors.is_some() {
        filters.push(("..http_filters[0]", browsers::filter(&name("cors"))));
    }
    if let Some(jwt) = &plan.deployment.jwt {
        let keys = jwt.jwks_file.as_deref().map(xds::inline).transpose()?;
        let fields = jwt::settings(plan, jwt, keys, &name("keys"));
        filters.push((&ours, xds::extension(&name("jwt"), jwt::KIND, fields)));
    }
    filters.push((&router, Interlock::default().filter(&name("interlock"))));
    // Envoy Gateway's own `requestBuffer` would come before our filter.
    let buffer = xds::buffer_filter(xds::buffer_bytes(&plan.deployment)?);
    filters.push((&router, merged(buffer, json!({"name": name("buffer")}))));
    if routes.iter().any(|route| route.server.route.credential.is_some()) {
        filters.push((&router, credential::filter(&name("credential"))));
    }
    let insert = |place: &str, value| add(LISTENER, &listener, Some(place), "", value);
    let mut patches: Vec<_> = filters
        .into_iter()
        .map(|(place, filter)| insert(place, xds::off_by_default(filter)))
        .collect();
    let failure_policy = "/typed_config/config/failure_policy";
    patches.push(add(LISTENER, &listener, Some(&ours), failure_policy, "FAIL_RELOAD".into()));
    patches.push(insert(&named("filters", xds::CONNECTION_MANAGER), patched_mark(gateway)));
    Ok(patches)
}

/// Marks each connection of a listener that has been patched. Routes match only such connections.
fn patched_mark(gateway: &Gateway<'_>) -> Value {
    let name = filter_name(gateway, "patched");
    let state = json!({
        "object_key": name,
        "factory_key": "envoy.string",
        "format_string": {"text_format_source": {"inline_string": "yes"}},
    });
    let kind = "filters.network.set_filter_state.v3.Config";
    xds::extension(&name, kind, json!({"on_new_connection": [state]}))
}

/// Turns our filters on for the rule's routes, and then lets requests match them.
fn open(gateway: &Gateway<'_>, table: &str, route: &Route<'_>, rule: &Rule) -> Vec<Value> {
    let routes = format!("..routes[?(@.name =~ '^{}/')]", rule.cluster);
    let set = |path: &str, value| add(ROUTES, table, Some(&routes), path, value);
    let mut patches = Vec::new();
    for (job, config) in filter_settings(gateway, route, rule) {
        let key = filter_name(gateway, job).replace('/', "~1");
        patches.push(set(&format!("/typed_per_filter_config/{key}"), config));
    }
    let mark = json!({"key": filter_name(gateway, "patched"), "string_match": {"exact": "yes"}});
    patches.extend([set("/match/filter_state", json!([mark])), set("/match/headers", json!([]))]);
    patches
}

fn filter_settings(
    gateway: &Gateway<'_>,
    route: &Route<'_>,
    rule: &Rule,
) -> Vec<(&'static str, Value)> {
    let (plan, server) = (gateway.plan, route.server);
    let cors = plan.deployment.cors.as_ref();
    let on =
        json!({"@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "config": {}});
    let everywhere = interlock::everywhere();
    let mut settings = Vec::from_iter(cors.map(|cors| ("cors", browsers::policy(cors))));
    let mut interlock = Interlock::default();
    if rule.is_guarded() {
        settings.push(("buffer", on.clone()));
        // Not `exempt`: another server's exempt path must not open this one.
        interlock.require_mark(&everywhere, &[marks::GUARDED]);
        interlock.refuse_unlisted_origins(&everywhere, cors, server.route.credential.is_some());
        if plan.deployment.jwt.is_some() && !server.route.own_oauth {
            settings.push(("jwt", on));
            interlock.refuse_stray_options(&everywhere, cors);
        }
        let methods: &[&str] = if rule.purpose == Purpose::Mcp { &MCP_METHODS } else { &["POST"] };
        let secret = server.route.credential.as_ref().and_then(|it| it.secret.as_ref());
        let place = json!({"carrier": KEY_CARRIER, "secret": secret});
        settings.extend(
            credential::for_route(plan, server, place, methods).map(|it| ("credential", it)),
        );
    } else {
        interlock.require_mark(&everywhere, &[marks::EXEMPT]);
    }
    settings.push(("interlock", interlock.for_route()));
    settings
}

/// A JSON Patch `add`, at `path` below the resource or below what `json_path` finds in it.
fn add(kind: &str, name: &str, json_path: Option<&str>, path: &str, value: Value) -> Value {
    let json_path_is_enough = path.is_empty() && json_path.is_some();
    let path = if json_path_is_enough { None } else { Some(path) };
    let operation = json!({"op": "add", "jsonPath": json_path, "path": path, "value": value});
    json!({"type": kind, "name": name, "operation": operation})
}
