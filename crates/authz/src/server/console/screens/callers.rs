//! Callers: who has called lately, and who is suspended?

use std::collections::BTreeSet;

use askama::Template;
use axum::response::Response;
use jiff::Timestamp;
use toolgate_admin::routes::ListSuspensions;
use toolgate_admin::{Nothing, Suspension, Tally};

use super::listing::{Listing, PAGE, Pager};
use crate::archive::Reader;
use crate::server::admin::Answer;
use crate::server::console::frame::Frame;
use crate::server::console::visit::Visit;
use crate::server::console::{links, text};
use crate::state::Owner;
use crate::store::Subject;

#[derive(Template)]
#[template(path = "callers.html")]
struct Callers<'a> {
    frame: &'a Frame,
    listing: Listing,
    suspensions: Vec<Suspension>,
    callers: Vec<Row>,
    pager: Pager,
}

struct Row {
    id: String,
    seen_at: Timestamp,
    labels: BTreeSet<String>,
    tally: Tally,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    let frame = Frame::new(&visit, links::CALLERS).await?;
    let listing: Listing = visit.query()?;
    let mut suspensions = visit.ask(ListSuspensions, "", Nothing {}).await?.suspensions;
    suspensions.retain(|suspension| text::contains(&suspension.caller, &listing.search));
    let (wanted, now) = (listing.clone(), visit.clock.now.timestamp());
    let (callers, pager) = visit.read(move |reader| read(reader, &wanted, now)).await?;
    frame.answer(&Callers { frame: &frame, listing, suspensions, callers, pager })
}

fn read(
    reader: &mut Reader<'_>,
    listing: &Listing,
    now: Timestamp,
) -> anyhow::Result<(Vec<Row>, Pager)> {
    let skipped = listing.skipped().try_into()?;
    let seen = reader.store.seen_callers(listing.search.trim(), skipped, PAGE as i64 + 1)?;
    let (seen, pager) = listing.page(links::CALLERS, seen);
    let ids = Vec::from_iter(seen.iter().map(|it| it.caller.clone()));
    let sessions = reader.open_sessions_of(&ids)?;
    let subjects = Vec::from_iter(ids.into_iter().map(Subject::Caller));
    let totals = reader.store.totals(&subjects, listing.period().start_of_totals(now))?;
    let mut rows = Vec::new();
    for (seen, tally) in seen.into_iter().zip(totals) {
        let own = sessions.iter().filter(|session| session.caller == seen.caller);
        let labels = own.flat_map(|session| session.labels.iter().flatten().cloned()).collect();
        let seen_at = Timestamp::from_microsecond(seen.seen_at)?;
        rows.push(Row { id: seen.caller, seen_at, labels, tally });
    }
    Ok((rows, pager))
}

/// It may have been made under the caller's own id, or under the id as the evidence shows it.
pub(super) fn suspension_of<'s>(all: &'s [Suspension], id: &str) -> Option<&'s Suspension> {
    all.iter().find(|it| it.caller == id || Owner::shown(&it.caller) == id)
}
