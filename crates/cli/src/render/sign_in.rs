//! The filter's `sign_in`, and what in a deployment would keep a client from signing in.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use reqwest::Url;
use toolgate_filter::config::{Enforcement, IdentitySource, SignIn, SignInRoute};

use super::routes::{self, Entrance, Routing};
use super::upstream::Upstream;
use super::{Plan, exempt};
use crate::deployment::{Address, Deployment, Jwt};
use crate::text::shown;

pub fn config(plan: &Plan, routing: Routing) -> Result<Option<SignIn>> {
    let Some(jwt) = &plan.deployment.jwt else { return Ok(None) };
    // In a mesh nothing else asks for a token, and a rehearsal must refuse nobody.
    if routing == Routing::Operators && plan.deployment.enforcement == Enforcement::Advisory {
        return Ok(None);
    }
    let mut config = SignIn::default();
    config.issuer = jwt.issuer.clone();
    config.audiences = jwt.audiences.clone();
    config.scopes = jwt.scopes.clone();
    config.public_url = plan.deployment.public_url.clone();
    for server in &plan.servers {
        let mut route = SignInRoute::default();
        route.server = server.id.clone();
        route.own_oauth = server.route.own_oauth;
        route.audiences = audiences(plan, jwt, server)?;
        if route.audiences == jwt.audiences {
            route.audiences.clear();
        }
        match routing {
            Routing::Rendered => {
                let Entrance { host, path } = routes::entrance(server, &plan.servers);
                (route.host, route.path) = (host, Some(path));
                route.own_metadata = exempt::serves_own_metadata(plan, server)?;
            }
            Routing::Operators => {
                (route.host, route.path) = (server.route.host.clone(), server.route.path.clone());
                route.own_metadata = exempt::leaves_metadata_to(plan, server);
            }
        }
        config.routes.push(route);
    }
    Ok(Some(config))
}

/// Empty only for a server with its own OAuth.
fn audiences(plan: &Plan, jwt: &Jwt, server: &Upstream) -> Result<Vec<String>> {
    let own = &server.route.audiences;
    match (server.route.own_oauth, own.is_empty()) {
        (true, true) => return Ok(Vec::new()),
        (true, false) => bail!("{server} has `own_oauth`, so nothing checks its `audiences`"),
        (false, false) => return Ok(own.clone()),
        (false, true) if !jwt.audiences.is_empty() => return Ok(jwt.audiences.clone()),
        (false, true) => {}
    }
    match public_url(plan, server) {
        Some(url) => Ok(vec![url]),
        None => bail!(
            "any service's token would do for {server}; set `public_url`, or `audiences` under \
             `jwt` or `routes`"
        ),
    }
}

/// For a target whose own JWT filter knows nothing of routes.
pub fn all_audiences(plan: &Plan) -> Result<Vec<String>> {
    let Some(jwt) = &plan.deployment.jwt else { return Ok(Vec::new()) };
    let mut of_routes = BTreeSet::new();
    for server in &plan.servers {
        of_routes.extend(audiences(plan, jwt, server)?);
    }
    of_routes.retain(|audience| !jwt.audiences.contains(audience));
    Ok(jwt.audiences.iter().cloned().chain(of_routes).collect())
}

/// The route's URL under `public_url`, as its metadata names it.
pub fn public_url(plan: &Plan, server: &Upstream) -> Option<String> {
    let base = plan.deployment.public_url.as_deref()?.trim_end_matches('/');
    let Entrance { host, path } = routes::entrance(server, &plan.servers);
    let Some(host) = host else { return Some(format!("{base}{path}")) };
    let base = Url::parse(base).ok().filter(|_| !host.contains('*'))?;
    let port = base.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}://{host}{port}{path}", base.scheme()))
}

/// The route's URL at the proxy's own listener.
pub fn local_url(plan: &Plan, server: &Upstream) -> String {
    let envoy = &plan.deployment.envoy;
    let scheme = if envoy.tls.is_some() { "https" } else { "http" };
    let Entrance { host, path } = routes::entrance(server, &plan.servers);
    let own = |host: String| format!("{}:{}", host.replace('*', "localhost"), envoy.listen.port());
    format!("{scheme}://{}{path}", host.map_or(envoy.listen.to_string(), own))
}

/// What can be told without asking the identity provider.
pub fn doubts(plan: &Plan) -> Result<Vec<String>> {
    let Deployment { jwt: Some(jwt), envoy, .. } = &plan.deployment else { return Ok(Vec::new()) };
    let mut doubts = Vec::from_iter(issuer_doubt(jwt));
    let is_local = envoy.listen.ip().is_loopback();
    if plan.deployment.public_url.is_none() && !is_local && envoy.tls.is_none() {
        doubts.push(
            "clients cannot sign in if they reach the proxy through a load balancer or over TLS; \
             set `public_url` to the URL that they use"
                .into(),
        );
    }
    let url_of = |server| public_url(plan, server).or(is_local.then(|| local_url(plan, server)));
    doubts.extend(audience_doubts(plan, url_of)?);
    Ok(doubts)
}

/// `url_of` gives a route's URL as clients see it, where that is known.
pub fn audience_doubts<'p>(
    plan: &'p Plan,
    url_of: impl Fn(&'p Upstream) -> Option<String>,
) -> Result<Vec<String>> {
    let Some(jwt) = &plan.deployment.jwt else { return Ok(Vec::new()) };
    let mut doubts = Vec::new();
    let (own_oauth, guarded): (Vec<_>, Vec<_>) =
        plan.servers.iter().partition(|server| server.route.own_oauth);
    for server in &guarded {
        let accepted = audiences(plan, jwt, server)?;
        let accepts = |url: &String| accepted.iter().any(|it| is_same_resource(it, url));
        if let Some(url) = url_of(server).filter(|url| !accepts(url)) {
            doubts.push(format!(
                "clients that sign in ask for a token for {}, which is none of that route's \
                 `audiences`; add it, unless your provider writes another audience",
                shown(&url)
            ));
        }
        let others = guarded.iter().filter(|other| other.id != server.id);
        if let Some(url) = others.filter_map(|other| url_of(other)).find(accepts) {
            doubts.push(format!(
                "a token for {} also opens {server}; give each route its own `audiences`",
                shown(&url)
            ));
        }
    }
    if plan.identity.as_ref().is_some_and(|identity| identity.source == IdentitySource::Jwt) {
        doubts.extend(own_oauth.iter().map(|server| {
            format!("callers of {server} are anonymous to policy, because it has `own_oauth`")
        }));
    }
    Ok(doubts)
}

pub fn issuer_doubt(jwt: &Jwt) -> Option<String> {
    let issuer = shown(&jwt.issuer);
    let doubt = format!("clients cannot sign in: `jwt.issuer` is {issuer}, not an https URL");
    issuer_url(jwt).is_none().then_some(doubt)
}

/// The issuer, if it is a URL at which clients would look for its metadata.
pub fn issuer_url(jwt: &Jwt) -> Option<Url> {
    let url = Url::parse(&jwt.issuer).ok()?;
    let is_local = Address::of(&url)?.is_loopback();
    (url.scheme() == "https" || url.scheme() == "http" && is_local).then_some(url)
}

/// On loopback a client may use either name.
fn is_same_resource(one: &str, other: &str) -> bool {
    let plain = |url: &str| url.trim_end_matches('/').replace("://localhost:", "://127.0.0.1:");
    plain(one) == plain(other)
}
