//! Outcomes over time, as stacked bars that begin at round local times.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use toolgate_admin::Tally;

use super::filter::Filter;
use super::outcome::{Outcome, outcomes};
use super::period::Times;
use crate::archive::Reader;
use crate::server::console::clock::Clock;
use crate::store::{Interval, Subject};

const DAY: i64 = 24 * 60;
/// In minutes. A longer bar is a number of days.
const BAR_LENGTHS: [i64; 8] = [1, 2, 5, 15, 30, 60, 180, 360];
const MAX_BARS: i64 = 62;
const MAX_LABELS: i64 = 6;
/// A longer chart reads the tallies of whole days, which are UTC's.
const MAX_LOCAL_DAYS: i64 = 92;
/// In percent, so that one refusal among a million calls is still seen.
const MIN_HEIGHT: f64 = 1.5;

pub(super) struct Chart {
    pub subject: Subject,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    pub total: Tally,
    /// The count at the upper edge.
    pub top: u64,
    pub bars: Vec<Bar>,
    pub is_behind: bool,
}

/// Places and sizes are in percent of the chart.
pub(super) struct Bar {
    pub title: String,
    pub label: Option<String>,
    pub link: String,
    pub tally: Tally,
    pub left: f64,
    pub width: f64,
    pub parts: Vec<Part>,
}

pub(super) struct Part {
    pub tone: &'static str,
    pub top: f64,
    pub height: f64,
}

impl Chart {
    /// `None` for a period that has not begun.
    pub fn read(
        reader: &mut Reader<'_>,
        filter: &Filter,
        times: Times,
        clock: &Clock,
    ) -> Result<Option<Self>> {
        let subject = filter.subjects().into_iter().next().unwrap_or(Subject::All);
        let now = clock.now.timestamp();
        let end = times.until.unwrap_or(now).as_microsecond();
        let start = match times.since {
            Some(since) => since.as_microsecond(),
            None => {
                let days = reader.store.tallies_over_time(&subject, Interval::Day, 0..end)?;
                days.keys().next().copied().unwrap_or(end)
            }
        };
        if start >= end || start > now.as_microsecond() {
            return Ok(None);
        }
        let (minutes, interval) = bar_length((end - start) / 60_000_000, &subject);
        let (start, end) = (interval.start_of(start), interval.next_start(end));
        let tallies = reader.store.tallies_over_time(&subject, interval, start..end)?;
        let (Ok(since), Ok(until)) =
            (Timestamp::from_microsecond(start), Timestamp::from_microsecond(end))
        else {
            return Ok(None);
        };
        let zone = if interval == Interval::Day { TimeZone::UTC } else { clock.zone().clone() };
        let Ok(edges) = edges(since.to_zoned_datetime(zone), until, minutes) else {
            return Ok(None);
        };
        let mut chart = Self {
            subject,
            since,
            until: times.until.map(|_| until),
            total: sum(&tallies, since, until),
            top: 0,
            bars: Vec::new(),
            is_behind: reader.tallies_are_behind()?,
        };
        chart.draw(&edges, &tallies, filter, minutes);
        Ok(Some(chart))
    }

    fn draw(
        &mut self,
        edges: &[ZonedDateTime],
        tallies: &BTreeMap<i64, Tally>,
        filter: &Filter,
        minutes: i64,
    ) {
        let is_shown = |it: &Outcome| filter.outcome.is_empty() || filter.outcome == it.decision;
        let shown = |tally: &Tally| outcomes(tally).into_iter().filter(is_shown);
        let spans = Vec::from_iter(edges.iter().zip(edges.iter().skip(1)));
        let tally_of = |(start, end): (&ZonedDateTime, &ZonedDateTime)| {
            sum(tallies, start.timestamp(), end.timestamp())
        };
        let heights = spans.iter().map(|span| shown(&tally_of(*span)).map(|it| it.count).sum());
        self.top = round_up(heights.max().unwrap_or(0));
        let width = 100.0 / spans.len() as f64;
        let labels_apart = bars_between_labels(spans.len() as i64, minutes);
        let has_many_days = labels_apart * minutes >= DAY;
        for (place, &(start, end)) in spans.iter().enumerate() {
            let tally = tally_of((start, end));
            let mut top = 100.0;
            let stack = |outcome: Outcome| {
                let height = (outcome.count as f64 / self.top as f64 * 100.0).max(MIN_HEIGHT);
                top -= height;
                Part { tone: outcome.badge.tone, top, height }
            };
            let parts = shown(&tally).filter(|it| it.count > 0).map(stack).collect();
            let label = start.strftime(if has_many_days { "%-d %b" } else { "%H:%M" }).to_string();
            // Counted from a midnight, so that labels stand at round times.
            let civil_seconds = start.timestamp().as_second() + i64::from(start.offset().seconds());
            let has_label = (civil_seconds / 60 / minutes) % labels_apart == 0;
            let title = if minutes < DAY { "%a %-d %b, %H:%M" } else { "%a %-d %b %Y" };
            let (since, until) = (start.timestamp().max(self.since), end.timestamp());
            self.bars.push(Bar {
                title: start.strftime(title).to_string(),
                label: has_label.then_some(label),
                link: filter.link_with_period("between", since.to_string(), until.to_string()),
                tally,
                left: place as f64 * width,
                width,
                parts,
            });
        }
    }
}

/// In minutes, with the tallies that add up to such a bar.
fn bar_length(period_minutes: i64, subject: &Subject) -> (i64, Interval) {
    let shortest = (period_minutes / MAX_BARS + 1).max(subject.shortest_interval().minutes());
    let minutes =
        BAR_LENGTHS.into_iter().find(|it| *it >= shortest).unwrap_or(in_whole_days(shortest));
    let interval = if minutes < Interval::QuarterHour.minutes() {
        Interval::Minute
    } else if period_minutes <= MAX_LOCAL_DAYS * DAY {
        Interval::QuarterHour
    } else {
        Interval::Day
    };
    (minutes, interval)
}

fn bars_between_labels(bars: i64, minutes: i64) -> i64 {
    let shortest = (bars / MAX_LABELS + 1) * minutes;
    let round = BAR_LENGTHS.into_iter().find(|it| *it >= shortest && it % minutes == 0);
    round.unwrap_or_else(|| in_whole_days(shortest)) / minutes
}

fn in_whole_days(minutes: i64) -> i64 {
    (minutes + DAY - 1) / DAY * DAY
}

/// The start of each bar, and the end of the last.
fn edges(
    since: ZonedDateTime,
    until: Timestamp,
    minutes: i64,
) -> Result<Vec<ZonedDateTime>, jiff::Error> {
    // Days are added by the calendar, since some have 23 or 25 hours.
    let step = match minutes / DAY {
        0 => Span::new().try_minutes(minutes)?,
        days => Span::new().try_days(days)?,
    };
    let mut edge = since.start_of_day()?;
    let mut edges = Vec::new();
    while edge.timestamp() < until {
        let next = edge.checked_add(step)?;
        if next > since {
            edges.push(edge);
        }
        edge = next;
    }
    edges.push(edge);
    Ok(edges)
}

fn sum(tallies: &BTreeMap<i64, Tally>, since: Timestamp, until: Timestamp) -> Tally {
    let mut sum = Tally::default();
    for (_, tally) in tallies.range(since.as_microsecond()..until.as_microsecond()) {
        sum += *tally;
    }
    sum
}

/// To a round number whose half is whole.
fn round_up(count: u64) -> u64 {
    let unit = 10_u64.pow(count.max(10).ilog10() - 1);
    let steps = [2, 4, 6, 8, 10, 20, 30, 40, 60, 80, 100].map(|step| step * unit);
    steps.into_iter().find(|top| *top >= count).unwrap_or(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_begin_at_local_midnight_across_a_change_of_clocks() {
        let since = "2026-10-24T09:15[Europe/Berlin]".parse().unwrap();
        let edges = edges(since, "2026-10-26T10:00Z".parse().unwrap(), DAY).unwrap();
        let local = Vec::from_iter(edges.iter().map(|it| it.strftime("%d %H:%M%z").to_string()));
        assert_eq!(local, ["24 00:00+0200", "25 00:00+0200", "26 00:00+0100", "27 00:00+0100"]);
    }

    #[test]
    fn any_period_has_few_bars_made_of_whole_tallies() {
        for period in [0, 15, 61, DAY, 7 * DAY, 30 * DAY, 93 * DAY, 4_000_000 * DAY] {
            for subject in [Subject::All, Subject::Tool("a".into())] {
                let (minutes, interval) = bar_length(period, &subject);
                assert!(period / minutes <= MAX_BARS && minutes % interval.minutes() == 0);
                assert!(interval.minutes() >= subject.shortest_interval().minutes());
            }
        }
    }
}
