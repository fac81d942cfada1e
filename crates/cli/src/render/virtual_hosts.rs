//! The route table of a plain Envoy.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::routes::{self, MCP_METHODS, Paths, Routing};
use super::upstream::Upstream;
use super::xds::merged;
use super::{BRIDGE_CALLER_HEADER, Plan, browsers, credential, exempt, jwt};

pub fn all(plan: &Plan) -> Result<Vec<Value>> {
    let deployment = &plan.deployment;
    // Routes rewrite the Host header, which is how a local server notices DNS rebinding.
    let local = deployment.envoy.listen.ip().to_canonical().is_loopback();
    let exempt_paths = exempt::all(plan, Routing::Rendered);
    let cors = deployment.cors.as_ref().map(|it| json!({browsers::FILTER: browsers::policy(it)}));

    let mut virtual_hosts = Vec::new();
    let mut has_any_host = false;
    for (host, behind) in routes::by_host(&plan.servers, &exempt_paths)? {
        let domains = match &host {
            // A wildcard would let a rebound name in.
            Some(host) if local && host.ends_with(".*") => vec![host.replace('*', "localhost")],
            Some(host) => vec![host.clone()],
            None if local => local_names(plan),
            None => vec!["*".into()],
        };
        has_any_host |= domains == ["*"];
        virtual_hosts.push(json!({
            "name": host.as_deref().map_or("mcp".into(), |host| format!("mcp {host}")),
            "domains": domains,
            "routes": on_host(plan, &behind, &exempt_paths)?,
            "typed_per_filter_config": cors,
        }));
    }
    if !has_any_host {
        let routes = [answer(json!({"prefix": "/"}), 404, "no MCP server is at this host name")];
        virtual_hosts.push(json!({"name": "other hosts", "domains": ["*"], "routes": routes}));
    }
    Ok(virtual_hosts)
}

/// The names of a proxy that listens on loopback, perhaps behind another on the same host.
fn local_names(plan: &Plan) -> Vec<String> {
    let listen = plan.deployment.envoy.listen.to_string();
    let own = listen.rsplit_once(':').map_or("", |(host, _)| host);
    let mut names = vec!["localhost".to_owned(), own.to_owned()];
    let public = plan.deployment.public_url.as_deref().and_then(|url| url.parse().ok());
    names.extend(public.as_ref().and_then(reqwest::Url::host_str).map(str::to_owned));
    // Envoy refuses a name that two virtual hosts have.
    let mut taken: HashSet<_> =
        plan.servers.iter().filter_map(|it| it.route.host.clone()).collect();
    names.retain(|name| taken.insert(name.clone()));
    names
}

fn on_host(plan: &Plan, behind: &Paths<'_>, exempt_paths: &[String]) -> Result<Vec<Value>> {
    let mut table = Vec::new();
    let twins = behind.iter().filter_map(|(server, path)| Some((*server, routes::twin(path)?)));
    for (server, path) in behind.iter().cloned().chain(twins) {
        let rewrite = Some(server.url.path()).filter(|own| *own != path);
        table.extend(guarded(plan, server, json!({"path": path}), rewrite, &MCP_METHODS));
    }
    let exempt_here = exempt::on_host(plan, behind)?;
    for (pattern, server) in &exempt_here {
        let filters =
            plan.deployment.jwt.as_ref().map(|_| json!({jwt::FILTER: jwt::stand_aside()}));
        let route = to_server(server, exempt_match(pattern), None);
        table.push(merged(route, json!({"typed_per_filter_config": filters})));
    }
    if plan.deployment.jwt.is_some() && plan.deployment.cors.is_some() {
        // The filter answers these. Envoy adds CORS headers only on a route that has a cluster.
        table.extend(behind.iter().map(|(server, path)| {
            to_server(server, json!({"path": exempt::metadata_path(path)}), None)
        }));
    }
    let not_found = |matcher| answer(matcher, 404, "no MCP server is at this path");
    match behind.iter().find(|(server, _)| server.legacy_sse) {
        Some((server, _)) => {
            // The filter stands aside for another server's exempt paths here too.
            let is_here = |pattern: &&String| exempt_here.iter().any(|(it, _)| it == *pattern);
            let others = exempt_paths.iter().filter(|pattern| !is_here(pattern));
            table.extend(others.map(|pattern| not_found(exempt_match(pattern))));
            table.extend(guarded(plan, server, json!({"prefix": "/"}), None, &["POST"]));
        }
        None => table.push(not_found(json!({"prefix": "/"}))),
    }
    Ok(table)
}

fn exempt_match(exempt: &str) -> Value {
    exempt.strip_suffix('*').map_or(json!({"path": exempt}), |prefix| json!({"prefix": prefix}))
}

/// The route to a server, after those that turn pages away from it.
fn guarded(
    plan: &Plan,
    server: &Upstream,
    matcher: Value,
    rewrite: Option<&str>,
    methods_with_key: &[&str],
) -> Vec<Value> {
    let cors = plan.deployment.cors.as_ref();
    let key = server.route.credential.as_ref();
    let turn_away = browsers::unlisted_origin(cors, key.is_some()).map(|headers| {
        let matcher = merged(matcher.clone(), json!({"headers": headers}));
        answer(matcher, 403, "this page's origin is not in `cors.origins`")
    });
    let has_own_tokens = server.route.own_oauth && plan.deployment.jwt.is_some();
    // The filter asks an OPTIONS request for no token.
    let needs_token = plan.deployment.jwt.is_some() && !has_own_tokens;
    let stray = browsers::stray_options(cors).into_iter().filter(|_| needs_token).map(|headers| {
        let matcher = merged(matcher.clone(), json!({"headers": headers}));
        answer(matcher, 403, "OPTIONS is only for the preflights of pages in `cors.origins`")
    });
    let add_key = key.and_then(|key| {
        credential::for_route(plan, server, credential::local_place(key), methods_with_key)
    });
    let filters = json!({
        jwt::FILTER: has_own_tokens.then(jwt::stand_aside),
        credential::FILTER: add_key,
    });
    // The proxy has judged `origin`, and a server would refuse a page that it does not know.
    let mut withheld = Vec::from_iter(cors.map(|_| "origin"));
    let is_told = server.socket.is_some() && plan.names_caller_to_bridges();
    if plan.is_live && plan.deployment.forward_caller.is_none() && !is_told {
        withheld.push(BRIDGE_CALLER_HEADER);
    }
    let options = json!({
        "typed_per_filter_config": (has_own_tokens || key.is_some()).then_some(filters),
        "request_headers_to_remove": (!withheld.is_empty()).then_some(withheld),
    });
    turn_away
        .into_iter()
        .chain(stray)
        .chain([merged(to_server(server, matcher.clone(), rewrite), options)])
        .collect()
}

fn to_server(server: &Upstream, matcher: Value, rewrite: Option<&str>) -> Value {
    json!({
        "match": matcher,
        "route": {
            "cluster": server.cluster,
            "host_rewrite_literal": server.url.authority(),
            "prefix_rewrite": rewrite,
            // The default of 15 s would cut every stream.
            "timeout": "0s",
            // Only where no byte was sent, so that no call runs twice.
            "retry_policy": {"retry_on": "reset-before-request", "num_retries": 1},
        },
    })
}

fn answer(matcher: Value, status: u16, problem: &str) -> Value {
    let body = json!({"inline_string": format!("Toolgate: {problem}\n")});
    json!({"match": matcher, "direct_response": {"status": status, "body": body}})
}
