//! All the entries of one call, or one entry that belongs to no call.

use std::collections::BTreeSet;

use askama::Template;
use axum::response::Response;
use serde::Deserialize;

use super::entry::Entry;
use super::facts::Facts;
use crate::archive::Reader;
use crate::server::admin::{Answer, Failure};
use crate::server::console::frame::Frame;
use crate::server::console::visit::Visit;
use crate::server::console::{links, text};
use crate::store::{EntryFilter, Mention};

/// A stream can have a finding in each of its messages.
const MAX_STEPS: usize = 100;

#[derive(Deserialize)]
struct Query {
    call: Option<String>,
    entry: Option<i64>,
}

#[derive(Template)]
#[template(path = "story.html")]
struct Story<'a> {
    frame: &'a Frame,
    first: &'a Entry,
    steps: &'a [Entry],
    call: Facts,
    evidence: Facts,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    let query: Query = visit.query()?;
    let (steps, start) = visit.read(move |reader| read(reader, query)).await?;
    let why = "there is no such call or entry; retention may have deleted it";
    let first = steps.first().ok_or_else(|| Failure::not_found("ENTRY_NOT_FOUND", why))?;
    let frame = Frame::new(&visit, links::ACTIVITY).await?;
    let call = Facts::of_call(first, &frame.clock);
    let evidence = Facts::of_evidence(first, start.as_ref());
    frame.answer(&Story { frame: &frame, first, steps: &steps, call, evidence })
}

/// The entries, and the one with which the first one's session starts.
fn read(reader: &mut Reader<'_>, query: Query) -> anyhow::Result<(Vec<Entry>, Option<Entry>)> {
    let steps = match query {
        Query { call: Some(id), .. } => with_its_approval(reader, &id)?,
        Query { entry: Some(position), .. } => {
            let found = reader.first_entries(&EntryFilter::default(), position, 1)?;
            found.into_iter().filter(|it| it.position == position).map(Entry::read).collect()
        }
        Query { .. } => Vec::new(),
    };
    let Some(step) = steps.first() else { return Ok((steps, None)) };
    let start = start_of(reader, &step.session_id)?;
    Ok((steps, start))
}

fn start_of(reader: &mut Reader<'_>, id: &str) -> anyhow::Result<Option<Entry>> {
    let mentioned = EntryFilter { mention: Some(Mention::Start(id)), ..EntryFilter::default() };
    let mut found = reader.first_entries(&mentioned, 0, 1)?;
    if found.is_empty() {
        // Upkeep has not come by yet. This way reads the position of each entry in the session.
        let session = EntryFilter { session_id: Some(id), ..EntryFilter::default() };
        found = reader.first_entries(&session, 0, 1)?;
    }
    Ok(found.pop().map(Entry::read))
}

/// To a person, the call that asked and the repeat that ran are one call.
fn with_its_approval(reader: &mut Reader<'_>, call_id: &str) -> anyhow::Result<Vec<Entry>> {
    let mut find = |call_id: Option<&str>, mention: Option<Mention<'_>>| {
        let filter = EntryFilter { call_id, mention, ..EntryFilter::default() };
        let found = reader.first_entries(&filter, 0, MAX_STEPS)?;
        anyhow::Ok(Vec::from_iter(found.into_iter().map(Entry::read)))
    };
    let mut steps = find(Some(call_id), None)?;
    let Some(request) = steps.iter().find_map(|step| step.detail.approval_id.clone()) else {
        return Ok(steps);
    };
    let mentions = find(None, Some(Mention::Approval(&request)))?;
    let calls = BTreeSet::from_iter(mentions.into_iter().filter_map(|entry| entry.call_id));
    for other in calls.iter().filter(|other| *other != call_id) {
        steps.extend(find(Some(other), None)?);
    }
    steps.sort_by_key(|step| step.position);
    steps.truncate(MAX_STEPS);
    Ok(steps)
}

impl Story<'_> {
    fn title(&self) -> String {
        let subject = self.first.tool().map(str::to_owned).or_else(|| self.first.subject());
        subject.unwrap_or_else(|| self.first.badge().text.to_owned())
    }

    fn facts(&self, step: &Entry) -> Facts {
        Facts::of_step(step, &self.frame.clock)
    }

    fn stage(&self, step: &Entry) -> &'static str {
        match step.entry_type.as_str() {
            "tool_call" if step.call_id != self.first.call_id => "The call, repeated",
            "tool_call" => "The call",
            "tool_list" | "request" => "The request",
            "response" => "The server's answer",
            "approval_granted" | "approval_denied" | "approval_expired" => {
                "The request for approval"
            }
            _ => "The event",
        }
    }

    fn is_cut_short(&self) -> bool {
        self.steps.len() == MAX_STEPS
    }
}
