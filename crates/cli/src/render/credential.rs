//! Adds a server's API key with Envoy's Lua filter, which reads it for each request. So no
//! configuration holds the key, and a new key needs no restart.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use toolgate_filter::marks;

use super::routes::{self, MCP_METHODS, Routing};
use super::upstream::Upstream;
use super::xds::{self, merged};
use super::{Plan, lua};
use crate::deployment::{Credential, Deployment};

pub const FILTER: &str = "toolgate.credential";

/// Headers that HTTP or MCP gives a meaning, or the starts of their names.
const RESERVED: [&str; 9] = [
    "accept",
    "connection",
    "content-",
    "host",
    "last-event-id",
    "mcp-",
    "origin",
    "transfer-encoding",
    "upgrade",
];

/// Last before the router, so that no other filter sees the key. Only a route turns it on.
pub fn filter(name: &str) -> Value {
    let lookup = r#"handle:filterContext():get("credential")"#;
    xds::off_by_default(lua::filter(name, &script("", lookup)))
}

/// `place` says where the key is. See [`settings`] for `methods`.
pub fn for_route(plan: &Plan, server: &Upstream, place: Value, methods: &[&str]) -> Option<Value> {
    let context = json!({"credential": merged(settings(plan, server, methods)?, place)});
    Some(xds::typed("filters.http.lua.v3.LuaPerRoute", json!({"filter_context": context})))
}

/// On the proxy's own host.
pub fn local_place(credential: &Credential) -> Value {
    json!({"file": credential.file.as_deref().map(Path::to_string_lossy), "env": credential.env})
}

/// For routes that are not ours, which may lead to any of a server's paths. The key goes by the
/// server that our filter found, and only to its host and MCP path.
/// `file` says where a Secret's key is.
pub fn filter_by_server(
    plan: &Plan,
    servers: &[Upstream],
    file: impl Fn(&str) -> String,
) -> Option<Value> {
    let entry = |server: &Upstream| {
        let secret = server.route.credential.as_ref()?.secret.as_deref()?;
        let path = routes::path_for_agents(plan, server, Routing::Operators);
        let paths = routes::twin(&path).into_iter().chain([path]);
        let more = json!({
            "file": file(secret),
            "host": server.url.authority(),
            "paths": set_of(paths),
            "posts_anywhere": server.legacy_sse,
        });
        Some((server.id.clone(), merged(settings(plan, server, &MCP_METHODS)?, more)))
    };
    let table: Map<_, _> = servers.iter().filter_map(entry).collect();
    if table.is_empty() {
        return None;
    }
    let constants = format!("local CREDENTIALS = {}\n\n", lua::literal(&table.into()));
    let lookup = format!("CREDENTIALS[{}]", lua::mark("handle", marks::SERVER));
    Some(lua::filter(FILTER, &script(&constants, &lookup)))
}

fn script(constants: &str, lookup: &str) -> String {
    let rest = include_str!("credential.lua");
    format!("{constants}local function credential_of(handle)\n  return {lookup}\nend\n\n{rest}")
}

/// The key goes only with these methods. The answer to a TRACE, for one, would hold it.
fn settings(plan: &Plan, server: &Upstream, methods: &[&str]) -> Option<Value> {
    let credential = server.route.credential.as_ref()?;
    Some(json!({
        "header": credential.header.to_ascii_lowercase(),
        "scheme": credential.scheme,
        "gets_token": plan.deployment.passes_token(&server.route),
        "methods": set_of(methods.iter().map(|method| (*method).to_owned())),
    }))
}

fn set_of(names: impl Iterator<Item = String>) -> Map<String, Value> {
    names.map(|name| (name, Value::Bool(true))).collect()
}

pub fn check_local(plan: &Plan, server: &Upstream, notes: &mut Vec<String>) -> Result<()> {
    let Some(credential) = &server.route.credential else { return Ok(()) };
    check(&plan.deployment, server, notes)?;
    ensure!(
        credential.is_local(),
        "only a cluster reads `credential.secret`; add `file` or `env` for {server}"
    );
    if !server.is_https() && server.socket.is_none() && !server.address.is_loopback() {
        notes.push(format!("the `credential` of {server} travels without TLS"));
    }
    Ok(())
}

pub fn check(deployment: &Deployment, server: &Upstream, notes: &mut Vec<String>) -> Result<()> {
    let Some(credential) = &server.route.credential else { return Ok(()) };
    let header = credential.check()?;
    let is_reserved = |reserved: &&str| {
        header == *reserved || reserved.ends_with('-') && header.as_str().starts_with(reserved)
    };
    let carries_callers_token = header == "authorization" && deployment.passes_token(&server.route);
    let carries_caller = deployment.forward_caller.as_deref().is_some_and(|name| header == name);
    ensure!(
        !RESERVED.iter().any(is_reserved) && !carries_callers_token && !carries_caller,
        "the `credential` of {server} cannot go in {header}, which has another use"
    );
    if server.legacy_sse {
        notes.push(format!(
            "{server} uses HTTP+SSE, so its `credential` goes with messages to any of its paths"
        ));
    }
    Ok(())
}
