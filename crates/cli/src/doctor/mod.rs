//! Checks a live deployment with nothing but what an agent has.
//!
//! The only tool that is ever called has a random name, so nothing runs even where no filter is.

mod agent;
mod direct;
mod filter;
mod report;
mod secrets;
mod service;
mod token;
mod tools;
mod visit;

use anyhow::{Result, ensure};
use reqwest::Url;
use toolgate_catalog::{Catalog, Server};

pub use self::agent::Agent;
pub use self::direct::Direct;
use self::report::Verdict;
pub use self::report::{Check, Report, Status};
use self::visit::Visit;
use crate::deployment::Deployment;
use crate::text::shown;

/// What the user's files say should be behind the URL.
pub struct Expected<'a> {
    pub deployment: &'a Deployment,
    pub catalog: &'a Catalog,
    pub server: &'a Server,
}

pub async fn examine(agent: &Agent, expected: &Expected<'_>, direct: &[Direct]) -> Result<Report> {
    let visit = Visit::make(agent).await?;
    let mut checks = vec![
        Check::new("filter", filter::check(agent, &visit)),
        Check::new("tools", tools::check(agent, &visit, expected)?),
        Check::new("service", service::check(agent, &visit, expected)),
    ];
    checks.extend(token::check(agent, &visit, expected).await?);
    for address in direct {
        let verdict = address.check(agent, &visit).await?;
        checks.push(Check { url: Some(address.label()), ..Check::new("direct", verdict) });
    }
    if direct.is_empty() {
        let remedy = "Give the server's own address with --direct, to try it around the proxy.";
        checks.push(Check::new("direct", Verdict::skipped(remedy)));
    }
    ensure!(!agent.patience.was_interrupted(), "interrupted");
    let server = expected.server;
    Ok(Report {
        url: label(&agent.url),
        server: shown(&server.display_name),
        protocol: visit.protocol.map(|protocol| protocol.to_string()),
        catalog_hash: expected.catalog.hash().to_owned(),
        checks,
    })
}

/// Without the query, which may hold credentials.
fn label(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), shown(url.path()))
}
