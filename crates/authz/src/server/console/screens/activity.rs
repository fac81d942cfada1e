//! Activity: what happened?

use std::collections::BTreeSet;

use askama::Template;
use axum::response::Response;
use jiff::Timestamp;
use toolgate_admin::Tally;

use super::chart::Chart;
use super::entry::Entry;
use super::filter::Filter;
use super::outcome::{self, Outcome};
use super::period::{RECENT, Times};
use crate::archive::{Browsed, Reader};
use crate::server::admin::Answer;
use crate::server::console::clock::Clock;
use crate::server::console::frame::Frame;
use crate::server::console::visit::Visit;
use crate::server::console::{links, text};
use crate::store::Subject;

const PAGE: usize = 50;
const MAX_SUGGESTIONS: usize = 200;
const MAX_SIMILAR_CALLERS: i64 = 8;

#[derive(Template)]
#[template(path = "activity.html")]
struct Activity<'a> {
    frame: &'a Frame,
    filter: Filter,
    times: Times,
    found: Option<Found>,
    suggestions: Suggestions,
    public_key: String,
}

struct Found {
    chart: Option<Chart>,
    entries: Browsed<Entry>,
    /// For a caller's id that was typed only in part.
    similar_callers: Vec<String>,
}

#[derive(Default)]
struct Suggestions {
    callers: Vec<String>,
    tools: Vec<String>,
    rules: Vec<String>,
    shadow_rules: BTreeSet<String>,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    let filter: Filter = visit.query()?;
    let times = filter.times(&visit.clock);
    let query = times.and_then(|times| Ok((times, filter.query(times)?)));
    let mut frame = Frame::new(&visit, links::ACTIVITY).await?;
    let (times, found) = match query {
        Ok((times, query)) => {
            let is_open = times.until.is_none_or(|until| until > Timestamp::now());
            if is_open && filter.before.is_none() {
                frame.live = Some(filter.link(links::ACTIVITY));
            }
            let (filter, clock) = (filter.clone(), visit.clock.clone());
            (times, Some(visit.read(move |it| find(it, &filter, times, &query, &clock)).await?))
        }
        Err(failure) => {
            frame = frame.with_failure("Nothing was searched.", Some(failure));
            (Times::default(), None)
        }
    };
    let suggestions = suggest(&visit, &filter).await?;
    let public_key = visit.console.service.archive.public_key();
    frame.answer(&Activity { frame: &frame, filter, times, found, suggestions, public_key })
}

fn find(
    reader: &mut Reader<'_>,
    filter: &Filter,
    times: Times,
    query: &toolgate_admin::EntryQuery,
    clock: &Clock,
) -> anyhow::Result<Found> {
    let entries = reader.browse(query, filter.before, PAGE, Entry::if_notable)?;
    let has_chart = query.call_id.is_none() && filter.before.is_none();
    let chart = if has_chart { Chart::read(reader, filter, times, clock)? } else { None };
    let mut similar_callers = Vec::new();
    if let Some(typed) = query.caller.as_ref().filter(|_| entries.found.is_empty()) {
        let seen = reader.store.seen_callers(typed, 0, MAX_SIMILAR_CALLERS)?;
        similar_callers.extend(seen.into_iter().map(|it| it.caller).filter(|id| id != typed));
    }
    Ok(Found { chart, entries, similar_callers })
}

async fn suggest(visit: &Visit, filter: &Filter) -> Answer<Suggestions> {
    if visit.is_refresh {
        return Ok(Suggestions::default());
    }
    let seen = visit.read(|it| it.store.seen_callers("", 0, MAX_SUGGESTIONS as i64)).await?;
    let rules = visit.rules();
    let tools = rules.first_catalog().into_iter().flat_map(|catalog| catalog.tools());
    let (shadow, enforced): (Vec<_>, Vec<_>) =
        rules.written().iter().partition(|rule| rule.is_shadow());
    Ok(Suggestions {
        callers: seen.into_iter().map(|it| it.caller).collect(),
        tools: tools.take(MAX_SUGGESTIONS).map(|tool| tool.name.clone()).collect(),
        rules: enforced.iter().take(MAX_SUGGESTIONS).map(|rule| rule.id.clone()).collect(),
        shadow_rules: shadow
            .iter()
            .map(|it| it.id.clone())
            .chain(text::given(&filter.shadow))
            .collect(),
    })
}

impl Activity<'_> {
    fn outcomes(&self) -> [Outcome; 4] {
        outcome::outcomes(&Tally::default())
    }

    /// As an input of the type `datetime-local` takes it.
    fn local(&self, time: &Option<Timestamp>) -> String {
        time.map(|time| self.frame.clock.format(time, "%Y-%m-%dT%H:%M")).unwrap_or_default()
    }

    fn caption(&self, chart: &Chart) -> String {
        let whose = match &chart.subject {
            Subject::All => "All decisions".into(),
            Subject::Caller(id) => format!("Decisions for {}", text::name(id).own),
            Subject::Tool(name) => format!("Decisions on {name}"),
            Subject::Policy(id) => format!("Decisions by the rule {id}"),
            Subject::Shadow(id) => format!("Calls that the shadow rule {id} would have refused"),
        };
        let time = |time| self.frame.clock.format(time, "%-d %b %Y, %H:%M");
        let until = chart.until.map_or("now".into(), time);
        format!("{whose}, from {} to {until}", time(chart.since))
    }
}
