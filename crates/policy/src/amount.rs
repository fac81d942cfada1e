//! What a limit adds up.

use std::fmt;
use std::iter::Sum;
use std::str::FromStr;

use crate::values::scaled;

const PLACES: i64 = 4;
const UNIT: i64 = 10_000;

/// Not negative, and exact to four decimal places. A call counts as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(i64);

#[derive(Debug, thiserror::Error)]
#[error("expected a number that is not negative, with at most four decimal places")]
pub struct NoAmount;

impl Amount {
    pub const ONE: Self = Self(UNIT);

    pub fn from_ten_thousandths(count: i64) -> Self {
        Self(count.max(0))
    }

    pub fn ten_thousandths(self) -> i64 {
        self.0
    }

    /// No limit is as high as the sum at which this stops.
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub(crate) fn is_whole(self) -> bool {
        self.0 % UNIT == 0
    }
}

impl FromStr for Amount {
    type Err = NoAmount;

    /// Reads a JSON number.
    fn from_str(text: &str) -> Result<Self, NoAmount> {
        scaled(text, PLACES).filter(|it| (0..i64::MAX).contains(it)).map(Self).ok_or(NoAmount)
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Self::plus)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:04}", self.0 / UNIT, self.0 % UNIT);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}
