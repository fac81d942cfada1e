//! One request for approval, with the whole call.

use std::collections::BTreeSet;

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use toolgate_admin::routes::{Approve, Deny, GetApproval};
use toolgate_admin::{Approval, ApprovalStatus, Note, Nothing};
use toolgate_policy::Rules;

use super::arguments::{self, Key, Line, Value};
use super::reads::{self, Read};
use super::{approvals, outcome};
use crate::archive::Reader;
use crate::server::admin::{Answer, Failure};
use crate::server::console::frame::Frame;
use crate::server::console::text::Piece;
use crate::server::console::visit::Visit;
use crate::server::console::{links, text};
use crate::state::Owner;

#[derive(Deserialize)]
struct Query {
    id: String,
}

#[derive(Deserialize)]
pub(crate) struct Decision {
    verdict: Verdict,
    #[serde(default)]
    note: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Approve,
    Deny,
}

#[derive(Template)]
#[template(path = "approval.html")]
struct Request<'a> {
    frame: &'a Frame,
    rules: &'a Rules,
    request: Approval,
    caller_id: String,
    /// `None` if the operator may not see them, or they are erased.
    arguments: Option<Vec<Line>>,
    lately: Option<Lately>,
    can_decide: bool,
    is_suspended: bool,
    /// They are sealed under an earlier signing key.
    has_unreadable_arguments: bool,
}

/// The caller as it is now, which may be long after it asked.
struct Lately {
    labels: BTreeSet<String>,
    reads: Vec<Read>,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    page(&visit, None).await
}

pub(crate) async fn decide(visit: Visit, decision: Decision) -> Answer<Response> {
    let Query { id } = visit.query()?;
    // The agent and the command show a note on one line.
    let note = Note { note: text::given(&decision.note).map(|note| note.replace('\n', " ")) };
    let decided = match decision.verdict {
        Verdict::Approve => visit.ask(Approve, &id, note).await,
        Verdict::Deny => visit.ask(Deny, &id, note).await,
    };
    match decided {
        Ok(_) => Ok(Redirect::to(&links::approval(&id)).into_response()),
        Err(failure) => page(&visit, Some(failure)).await,
    }
}

async fn page(visit: &Visit, failure: Option<Failure>) -> Answer<Response> {
    let Query { id } = visit.query()?;
    let frame = Frame::new(visit, links::APPROVALS).await?;
    let mut frame = frame.with_failure("Your decision was not recorded.", failure);
    let (request, has_unreadable_arguments) = match visit.ask(GetApproval, &id, Nothing {}).await {
        Ok(request) => (request, false),
        // It can still be denied.
        Err(failure) if failure.code == "ARGUMENTS_UNREADABLE" => {
            let id = id.clone();
            let (request, _) = visit.read(move |it| it.approval(&id)).await?.ok_or(failure)?;
            (request.listed(visit.clock.now.timestamp()), true)
        }
        Err(failure) => return Err(failure),
    };
    if matches!(request.status, ApprovalStatus::Pending | ApprovalStatus::Approved) {
        frame.live = Some(links::approval(&id));
    }
    let caller = Owner::shown(&request.caller);
    let (mut arguments, mut lately) = (None, None);
    if request.status == ApprovalStatus::Pending && !visit.is_refresh {
        arguments = request.arguments.as_ref().map(|it| arguments::lines(it.get())).transpose()?;
        let caller = caller.clone();
        lately = Some(visit.read(move |reader| Lately::read(reader, caller)).await?);
    }
    frame.answer(&Request {
        frame: &frame,
        rules: &visit.rules(),
        is_suspended: visit.console.service.writer.last_controls().suspends(&request.caller),
        can_decide: approvals::awaits(&request, &visit.operator),
        request,
        caller_id: caller,
        arguments,
        lately,
        has_unreadable_arguments,
    })
}

impl Lately {
    fn read(reader: &mut Reader<'_>, caller: String) -> anyhow::Result<Self> {
        let reads = reads::reads_in(&reads::latest_entries(reader, &caller)?);
        let sessions = reader.open_sessions_of(&[caller])?;
        let labels = sessions.into_iter().flat_map(|session| session.labels.unwrap_or_default());
        Ok(Self { labels: labels.collect(), reads })
    }
}

impl Request<'_> {
    fn labels_gained_since(&self) -> Vec<&String> {
        let held = self.lately.iter().flat_map(|lately| &lately.labels);
        held.filter(|label| *label != "public" && !self.request.labels.contains(label)).collect()
    }

    fn description(&self) -> Option<String> {
        let mut catalogs = self.rules.catalogs().iter();
        catalogs.find_map(|held| held.catalog.tool(&self.request.tool))?.definition.description()
    }

    fn rule_text(&self, id: &str) -> Option<&str> {
        self.rules.written().iter().find(|rule| rule.id == id).map(|rule| rule.text.as_str())
    }

    fn mark(&self, invisible: &char) -> String {
        match invisible {
            '\n' => "↵".into(),
            '\r' => "␍".into(),
            '\t' => "⇥".into(),
            other => format!("U+{:04X}", u32::from(*other)),
        }
    }
}
