use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A length of time, such as `90s`, `24h` or `30d`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.parse::<Span>().ok();
        let signed =
            span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        let duration = signed.and_then(|signed| Duration::try_from(signed).ok());
        let period = duration.filter(|duration| duration.as_secs() > 0).map(Self);
        period.ok_or_else(|| "expected a second or more, such as 90s, 15m, 24h or 30d".into())
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        format!("{}s", period.0.as_secs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_have_a_unit_and_are_positive() {
        for (text, seconds) in [("90s", 90), ("1h 30m", 5400), ("30d", 2_592_000)] {
            let period: Period = text.parse().unwrap();
            assert_eq!(period.0.as_secs(), seconds);
            assert_eq!(String::from(period).parse(), Ok(period));
        }
        for text in ["24", "0s", "-1h", "1 month", ""] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }
}
