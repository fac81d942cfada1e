//! The form with which an admin admits a tool for a while.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use serde_json::value::RawValue;
use toolgate_admin::routes::{Access, AddExceptions};
use toolgate_admin::{ExceptionRequest, ServerIdentity};
use toolgate_policy::Rules;

use crate::server::admin::{Answer, Failure, check_role};
use crate::server::console::frame::Frame;
use crate::server::console::links;
use crate::server::console::text::{given, name};
use crate::server::console::visit::Visit;

const MAX_SUGGESTIONS: i64 = 200;
/// In seconds.
const DURATIONS: [(i64, &str); 6] = [
    (900, "15 minutes"),
    (3600, "1 hour"),
    (14_400, "4 hours"),
    (86_400, "1 day"),
    (604_800, "7 days"),
    (2_592_000, "30 days"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Grant {
    tool: String,
    server: String,
    reason: String,
    seconds: Option<i64>,
    caller: String,
    authorized_by: String,
    label: String,
    domain: String,
    requires_baa: bool,
    definition: String,
}

#[derive(Template)]
#[template(path = "break_glass.html")]
struct BreakGlass<'a> {
    frame: &'a Frame,
    rules: &'a Rules,
    grant: Grant,
    callers: Vec<String>,
    is_unnamed: bool,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    // A link must not fill in the fields that are folded away.
    let Grant { tool, server, .. } = visit.query()?;
    page(&visit, Grant { tool, server, ..Grant::default() }, None).await
}

pub(crate) async fn grant(visit: Visit, grant: Grant) -> Answer<Response> {
    check_role(&visit.operator, Access::Admins, links::BREAK_GLASS)?;
    let granted = match grant.request(&similar_callers(&visit, &grant.caller).await?) {
        Ok(request) => visit.ask(AddExceptions, "", request).await,
        Err(failure) => Err(failure),
    };
    match granted {
        Ok(_) => Ok(Redirect::to(&links::to(links::TOOLS, &[("done", "grant")])).into_response()),
        Err(failure) => page(&visit, grant, Some(failure)).await,
    }
}

async fn similar_callers(visit: &Visit, part: &str) -> Answer<Vec<String>> {
    let part = part.trim().to_owned();
    let seen = visit.read(move |it| it.store.seen_callers(&part, 0, MAX_SUGGESTIONS)).await?;
    Ok(seen.into_iter().map(|it| it.caller).collect())
}

async fn page(visit: &Visit, grant: Grant, failure: Option<Failure>) -> Answer<Response> {
    let frame =
        Frame::new(visit, links::TOOLS).await?.with_failure("Nothing was granted.", failure);
    let callers = similar_callers(visit, "").await?;
    let is_unnamed = visit.operator.name.is_none();
    frame.answer(&BreakGlass { frame: &frame, rules: &visit.rules(), grant, callers, is_unnamed })
}

impl Grant {
    fn request(&self, similar_callers: &[String]) -> Answer<ExceptionRequest> {
        // Tables show an id's two parts apart. A grant for only one part would admit nobody.
        let typed = self.caller.trim();
        let meant = similar_callers.iter().find(|id| name(id).own == typed);
        if let Some(id) = meant.filter(|_| similar_callers.iter().all(|id| id != typed)) {
            return Err(Failure::invalid(format!("give the caller's whole id, such as {id}")));
        }
        let definition = given(&self.definition).map(RawValue::from_string).transpose();
        let not_json = |error| Failure::invalid(format!("the definition is not JSON: {error}"));
        Ok(ExceptionRequest {
            reason: given(&self.reason).unwrap_or_default(),
            authorized_by: given(&self.authorized_by),
            tool_names: Vec::from_iter(given(&self.tool)),
            server_identity: ServerIdentity { url: given(&self.server), display_name: None },
            caller: given(&self.caller),
            ttl_seconds: self.seconds,
            approved_definition: definition.map_err(not_json)?,
            compliance_domain: given(&self.domain),
            sensitivity_level: given(&self.label),
            requires_baa: self.requires_baa,
        })
    }

    fn describes_the_tool(&self) -> bool {
        self.requires_baa
            || [&self.label, &self.domain, &self.definition].iter().any(|it| !it.is_empty())
    }
}

impl BreakGlass<'_> {
    /// Their names, by their URLs.
    fn servers(&self) -> BTreeMap<&str, &str> {
        let servers = self.rules.catalogs().iter().flat_map(|held| held.catalog.servers());
        servers.map(|server| (server.url.as_str(), server.display_name.as_str())).collect()
    }

    fn labels(&self) -> BTreeSet<&str> {
        let labels = self.rules.catalogs().iter().flat_map(|it| it.catalog.vocabulary().labels());
        labels.map(|(label, _)| label).collect()
    }

    fn is_chosen(&self, seconds: &i64) -> bool {
        self.grant.seconds.unwrap_or(3600) == *seconds
    }
}
