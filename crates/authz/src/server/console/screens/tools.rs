//! Tools: what is approved, how much is it used, and what has drifted?

use std::collections::BTreeMap;

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use toolgate_admin::routes::{ListDrift, ListExceptions, RevokeException};
use toolgate_admin::{DriftBlock, Exception, Nothing, Tally, Who};
use toolgate_catalog::Tool;
use toolgate_policy::Rules;

use super::listing::{Listing, Pager};
use crate::server::admin::{Answer, Failure};
use crate::server::console::frame::Frame;
use crate::server::console::visit::Visit;
use crate::server::console::{links, text};
use crate::store::Subject;

#[derive(Deserialize)]
pub(crate) struct Revocation {
    exception: String,
}

#[derive(Template)]
#[template(path = "tools.html")]
struct Tools<'a> {
    frame: &'a Frame,
    rules: &'a Rules,
    listing: Listing,
    drift: Vec<DriftBlock>,
    exceptions: Vec<Exception>,
    count: usize,
    tools: Vec<(&'a Tool, Tally)>,
    pager: Pager,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    page(&visit, None).await
}

pub(crate) async fn revoke(visit: Visit, Revocation { exception }: Revocation) -> Answer<Response> {
    match visit.ask(RevokeException, &exception, Who::default()).await {
        Ok(_) => Ok(Redirect::to(&links::to(links::TOOLS, &[("done", "revoke")])).into_response()),
        Err(failure) => page(&visit, Some(failure)).await,
    }
}

async fn page(visit: &Visit, failure: Option<Failure>) -> Answer<Response> {
    let drift = visit.ask(ListDrift, "", Nothing {}).await?.blocks;
    let exceptions = visit.ask(ListExceptions, "", Nothing {}).await?.exceptions;
    let frame =
        Frame::new(visit, links::TOOLS).await?.with_failure("Nothing was revoked.", failure);
    let (listing, rules): (Listing, _) = (visit.query()?, visit.rules());
    let mut approved = BTreeMap::new();
    for tool in rules.catalogs().iter().flat_map(|held| held.catalog.tools()) {
        approved.entry(&tool.name).or_insert(tool);
    }
    let count = approved.len();
    let matching = approved.into_values().filter(|tool| matches(tool, &listing.search));
    let (tools, pager) = listing.page(links::TOOLS, matching.skip(listing.skipped()));
    let subjects = Vec::from_iter(tools.iter().map(|tool| Subject::Tool(tool.name.clone())));
    let since = listing.period().start_of_totals(visit.clock.now.timestamp());
    let totals = visit.read(move |reader| reader.store.totals(&subjects, since)).await?;
    let tools = tools.into_iter().zip(totals).collect();
    frame.answer(&Tools {
        frame: &frame,
        rules: &rules,
        listing,
        drift,
        exceptions,
        count,
        tools,
        pager,
    })
}

fn matches(tool: &Tool, search: &str) -> bool {
    let Tool { name, server, approved_by, sensitivity_level, compliance_domain, .. } = tool;
    let texts = [name, &server.display_name, approved_by, sensitivity_level, compliance_domain];
    texts.iter().any(|text| text::contains(text, search))
}

impl Tools<'_> {
    fn has_drifted(&self, tool: &Tool) -> bool {
        self.drift.iter().any(|it| it.tool_name == tool.name && it.server == tool.server.url)
    }

    fn is_excepted(&self, tool: &str, server: &str) -> bool {
        self.exceptions.iter().any(|it| it.tool_name == tool && it.server == server)
    }

    /// As during a rollout.
    fn is_only_in_another_catalog(&self, tool: &Tool) -> bool {
        self.rules.first_catalog().is_some_and(|catalog| catalog.tool(&tool.name).is_none())
    }

    fn day_added(&self, tool: &Tool) -> String {
        let day = tool.added_at.parse().map(|time| self.frame.clock.format(time, "%-d %b %Y"));
        day.unwrap_or_else(|_| tool.added_at.clone())
    }
}
