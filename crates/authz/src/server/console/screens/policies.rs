//! Policies: each rule, how often it decided, and what it would have refused.

use askama::Template;
use axum::response::Response;
use jiff::Timestamp;
use serde::Deserialize;
use toolgate_admin::{EntryQuery, Tally};
use toolgate_policy::{Rules, WrittenRule};

use super::entry::Entry;
use super::listing::{Listing, Pager};
use crate::archive::Reader;
use crate::server::admin::Answer;
use crate::server::console::frame::Frame;
use crate::server::console::visit::Visit;
use crate::server::console::{links, text};
use crate::store::Subject;

const EXAMPLES: usize = 3;
/// Each costs a search.
const RULES_WITH_EXAMPLES: usize = 5;

#[derive(Deserialize)]
struct Query {
    rule: Option<String>,
}

#[derive(Template)]
#[template(path = "policies.html")]
struct Policies<'a> {
    frame: &'a Frame,
    rules: &'a Rules,
    listing: Listing,
    /// The one rule that was asked for.
    only: Option<String>,
    advisory_refusals: u64,
    shown: Vec<(&'a WrittenRule, Record)>,
    pager: Pager,
}

struct Record {
    tally: Tally,
    /// The latest calls that a shadow rule would have refused.
    examples: Vec<Entry>,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    let frame = Frame::new(&visit, links::POLICIES).await?;
    let (listing, rules): (Listing, _) = (visit.query()?, visit.rules());
    let only = visit.query::<Query>()?.rule;
    let mut matching = Vec::from_iter(rules.written().iter().filter(|rule| match &only {
        Some(id) => rule.id == *id,
        None => [&rule.id, &rule.text].iter().any(|text| text::contains(text, &listing.search)),
    }));
    matching.sort_by_key(|rule| !rule.is_shadow());
    let (shown, pager) =
        listing.page(links::POLICIES, matching.into_iter().skip(listing.skipped()));
    let subject = |rule: &&WrittenRule| match rule.is_shadow() {
        true => Subject::Shadow(rule.id.clone()),
        false => Subject::Policy(rule.id.clone()),
    };
    let subjects = Vec::from_iter(shown.iter().map(subject));
    let since = listing.period().start_of_totals(visit.clock.now.timestamp());
    let (all, records) = visit.read(move |reader| read(reader, subjects, since)).await?;
    frame.answer(&Policies {
        frame: &frame,
        rules: &rules,
        listing,
        only,
        advisory_refusals: all.advisory_deny,
        shown: shown.into_iter().zip(records).collect(),
        pager,
    })
}

/// With the total of all decisions.
fn read(
    reader: &mut Reader<'_>,
    subjects: Vec<Subject>,
    since: i64,
) -> anyhow::Result<(Tally, Vec<Record>)> {
    let all = reader.store.totals(&[Subject::All], since)?.pop().unwrap_or_default();
    let totals = reader.store.totals(&subjects, since)?;
    let since = Some(Timestamp::from_microsecond(since)?);
    let mut records = Vec::new();
    for (subject, tally) in subjects.into_iter().zip(totals) {
        let examples = match subject {
            Subject::Shadow(id) if records.len() < RULES_WITH_EXAMPLES => {
                let query = EntryQuery { shadow: Some(id), since, ..EntryQuery::default() };
                reader.browse(&query, None, EXAMPLES, Entry::if_notable)?.found
            }
            _ => Vec::new(),
        };
        records.push(Record { tally, examples });
    }
    Ok((all, records))
}
