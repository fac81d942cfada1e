//! Times, as the person at the browser reads them.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

#[derive(Clone)]
pub(super) struct Clock {
    pub now: ZonedDateTime,
}

impl Clock {
    /// UTC, if the browser has named no zone that is known.
    pub fn in_zone(name: Option<&str>) -> Self {
        let zone = name.and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC);
        Self { now: Timestamp::now().to_zoned_datetime(zone) }
    }

    pub fn zone(&self) -> &TimeZone {
        self.now.time_zone()
    }

    pub fn zone_name(&self) -> &str {
        self.zone().iana_name().unwrap_or("UTC")
    }

    /// With the day, unless that is today.
    pub fn to_the_second(&self, time: &Timestamp) -> String {
        self.day_unless_today(*time) + &self.format(*time, "%H:%M:%S")
    }

    pub fn to_the_minute(&self, time: &Timestamp) -> String {
        self.day_unless_today(*time) + &self.format(*time, "%H:%M")
    }

    pub fn in_full(&self, time: &Timestamp) -> String {
        self.format(*time, "%a %-d %b %Y, %H:%M:%S %Z")
    }

    pub fn format(&self, time: Timestamp, pattern: &str) -> String {
        time.to_zoned_datetime(self.zone().clone()).strftime(pattern).to_string()
    }

    fn day_unless_today(&self, time: Timestamp) -> String {
        let day = self.zone().to_datetime(time).date();
        if day == self.now.date() {
            String::new()
        } else if day.year() == self.now.year() {
            self.format(time, "%-d %b, ")
        } else {
            self.format(time, "%-d %b %Y, ")
        }
    }
}
