//! One caller: what has it read, and how much of each limit has it used?

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use serde::Deserialize;
use toolgate_admin::routes::{
    ListSessions, ListSuspensions, ResetSession, ResumeCaller, SuspendCaller,
};
use toolgate_admin::{Nothing, SessionQuery, SessionSummary, Suspension, SuspensionRequest, Who};
use toolgate_policy::{Amount, Rules};

use super::callers::suspension_of;
use super::entry::Entry;
use super::reads::{self, Read};
use crate::archive::Reader;
use crate::server::admin::{Answer, Failure};
use crate::server::console::frame::Frame;
use crate::server::console::visit::Visit;
use crate::server::console::{links, text};
use crate::state::Counter;
use crate::store::counter_id;

const LATEST_ENTRIES: usize = 10;

#[derive(Deserialize)]
struct Query {
    id: String,
}

#[derive(Deserialize)]
pub(crate) struct Change {
    action: Action,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    session: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Suspend,
    Resume,
    Reset,
}

#[derive(Template)]
#[template(path = "caller.html")]
struct Caller<'a> {
    frame: &'a Frame,
    id: String,
    suspension: Option<Suspension>,
    /// One for each set of labels that the caller has.
    sessions: Vec<SessionSummary>,
    /// `None` if they cannot be looked up.
    limits: Option<Vec<Usage>>,
    reads: Vec<Read>,
    entries: Vec<Entry>,
}

struct Usage {
    rule: String,
    limit: String,
    sum_of: String,
    is_shadow: bool,
    used: Amount,
    most: Amount,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    page(&visit, None).await
}

pub(crate) async fn change(visit: Visit, change: Change) -> Answer<Response> {
    let Query { id } = visit.query()?;
    let (done, outcome) = match change.action {
        Action::Suspend => {
            let request =
                SuspensionRequest { reason: text::given(&change.reason), authorized_by: None };
            ("suspend", visit.ask(SuspendCaller, &id, request).await.map(drop))
        }
        Action::Resume => {
            let suspended_id = suspension(&visit, &id).await?.map_or(id.clone(), |it| it.caller);
            ("resume", visit.ask(ResumeCaller, &suspended_id, Who::default()).await.map(drop))
        }
        Action::Reset => {
            ("reset", visit.ask(ResetSession, &change.session, Who::default()).await.map(drop))
        }
    };
    match outcome {
        Ok(()) => {
            Ok(Redirect::to(&links::to(links::CALLER, &[("id", &id), ("done", done)]))
                .into_response())
        }
        Err(failure) => page(&visit, Some(failure)).await,
    }
}

async fn suspension(visit: &Visit, id: &str) -> Answer<Option<Suspension>> {
    let all = visit.ask(ListSuspensions, "", Nothing {}).await?.suspensions;
    Ok(suspension_of(&all, id).cloned())
}

async fn page(visit: &Visit, failure: Option<Failure>) -> Answer<Response> {
    let Query { id } = visit.query()?;
    let suspension = suspension(visit, &id).await?;
    let open = SessionQuery { caller: Some(id.clone()), ..SessionQuery::default() };
    let mut sessions = visit.ask(ListSessions, "", open).await?.sessions;
    sessions.sort_by(|one, other| one.partition.cmp(&other.partition));
    sessions.dedup_by(|one, other| one.partition == other.partition);
    let (caller, rules) = (id.clone(), visit.rules());
    let read = move |reader: &mut Reader<'_>| {
        Ok((reads::latest_entries(reader, &caller)?, usage(reader, &rules, &caller)?))
    };
    let (mut entries, limits) = visit.read(read).await?;
    let reads = reads::reads_in(&entries);
    entries.truncate(LATEST_ENTRIES);
    let frame =
        Frame::new(visit, links::CALLERS).await?.with_failure("Nothing was changed.", failure);
    frame.answer(&Caller { frame: &frame, id, suspension, sessions, limits, reads, entries })
}

/// The fullest first.
fn usage(
    reader: &mut Reader<'_>,
    rules: &Rules,
    caller: &str,
) -> anyhow::Result<Option<Vec<Usage>>> {
    let terms = rules.written().iter().filter_map(|rule| rule.terms.as_deref());
    let limits = Vec::from_iter(terms.filter_map(|it| Some((it, it.limit.as_ref()?))));
    // Counts are kept under the exact id, which the evidence has escaped or cut.
    if !limits.is_empty() && (caller.contains("\\u{") || caller.ends_with('…')) {
        return Ok(None);
    }
    let ids =
        Vec::from_iter(limits.iter().map(|(it, limit)| counter_id(caller, &it.id, &limit.sum_of)));
    let stored = reader.store.counters(&ids)?;
    let now = Timestamp::now().as_microsecond();
    let mut usage = Vec::new();
    for ((terms, limit), id) in limits.into_iter().zip(ids) {
        let counter = stored.iter().find(|row| row.id == id).map(|row| Counter::decode(&row.uses));
        usage.push(Usage {
            rule: terms.id.clone(),
            limit: limit.text.clone(),
            sum_of: limit.sum_of.join("."),
            is_shadow: terms.is_shadow,
            // As for a call, a counter that cannot be read is full.
            used: counter
                .map_or_else(Amount::default, |it| it.map_or(limit.most, |it| it.used(limit, now))),
            most: limit.most,
        });
    }
    usage.sort_by(|one, other| other.share().total_cmp(&one.share()));
    Ok(Some(usage))
}

impl Usage {
    fn share(&self) -> f64 {
        self.used.ten_thousandths() as f64 / self.most.ten_thousandths() as f64
    }
}
