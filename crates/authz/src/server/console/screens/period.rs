//! The stretch of time that a page is about.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::server::admin::{Answer, Failure};
use crate::store::Interval;

/// A period that ends now.
#[derive(Clone, Copy)]
pub(super) struct Recent {
    pub key: &'static str,
    pub title: &'static str,
    minutes: i64,
}

pub(super) const DAY: Recent = Recent { key: "24h", title: "Last 24 hours", minutes: 24 * 60 };
pub(super) const WEEK: Recent = Recent { key: "7d", title: "Last 7 days", minutes: 7 * 24 * 60 };
pub(super) const RECENT: [Recent; 5] = [
    Recent { key: "15m", title: "Last 15 minutes", minutes: 15 },
    Recent { key: "1h", title: "Last hour", minutes: 60 },
    DAY,
    WEEK,
    Recent { key: "30d", title: "Last 30 days", minutes: 30 * 24 * 60 },
];

/// Either end may be open.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Recent {
    pub fn named(key: &str) -> Option<Self> {
        RECENT.into_iter().find(|period| period.key == key)
    }

    /// Those for which a tool, a rule or a caller has exact totals.
    pub fn with_totals() -> impl Iterator<Item = Self> {
        RECENT.into_iter().filter(|period| period.minutes >= DAY.minutes)
    }

    /// Where a tally begins, so that the totals and the entries agree.
    pub fn start(self, now: Timestamp, interval: Interval) -> Timestamp {
        let start = now.saturating_sub(SignedDuration::from_mins(self.minutes)).unwrap_or(now);
        Timestamp::from_microsecond(interval.start_of(start.as_microsecond())).unwrap_or(start)
    }

    pub fn interval(self) -> Interval {
        if self.minutes < DAY.minutes { Interval::Minute } else { Interval::QuarterHour }
    }

    pub fn start_of_totals(self, now: Timestamp) -> i64 {
        self.start(now, Interval::QuarterHour).as_microsecond()
    }
}

impl Times {
    pub fn of_day(day: &str, zone: &TimeZone) -> Answer<Self> {
        let bounds = || {
            let day: Date = day.parse()?;
            let start_of =
                |day: Date| day.to_zoned_datetime(zone.clone()).map(|start| start.timestamp());
            Ok(Self { since: Some(start_of(day)?), until: Some(start_of(day.tomorrow()?)?) })
        };
        bounds().map_err(|_: jiff::Error| Failure::invalid("choose a day"))
    }

    pub fn between(since: &str, until: &str, zone: &TimeZone) -> Answer<Self> {
        let times = Self { since: moment(since, zone)?, until: moment(until, zone)? };
        if times.since.zip(times.until).is_some_and(|(since, until)| since >= until) {
            return Err(Failure::invalid("the period must begin before it ends"));
        }
        Ok(times)
    }
}

/// A form gives a local time, and a link one with an offset.
fn moment(text: &str, zone: &TimeZone) -> Answer<Option<Timestamp>> {
    if text.is_empty() {
        return Ok(None);
    }
    let local = |_| text.parse::<DateTime>().and_then(|time| zone.to_timestamp(time));
    let time = text.parse().or_else(local);
    time.map(Some).map_err(|_| Failure::invalid("write a time such as 2026-03-01T09:00"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_the_viewers_even_when_the_clocks_change() {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let Times { since, until } = Times::of_day("2026-10-25", &zone).ok().unwrap();
        assert_eq!(since.unwrap().to_string(), "2026-10-24T22:00:00Z");
        assert_eq!(until.unwrap().to_string(), "2026-10-25T23:00:00Z");
    }
}
