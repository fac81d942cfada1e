//! What one caller has used of one limit. Times are microseconds since 1970.

use std::time::Duration;

use toolgate_policy::{Amount, Limit};

/// Up to this many uses have a time of their own. Further uses share one with the others in their
/// hundredth of the window: the latest, so that none is forgotten early.
const EXACT_USES: i64 = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Counter {
    /// Oldest first.
    uses: Vec<Use>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Use {
    at: i64,
    amount: Amount,
}

impl Counter {
    pub fn used(&self, limit: &Limit, now: i64) -> Amount {
        self.in_window(limit, now).iter().map(|it| it.amount).sum()
    }

    /// Forgets what had left the window by `now`, and adds a use at `at`.
    pub fn add(&mut self, limit: &Limit, amount: Amount, now: i64, at: i64) {
        self.uses.drain(..self.uses.len() - self.in_window(limit, now).len());
        let cell = |time: i64| time / (window(limit) / EXACT_USES).max(1);
        let is_crowded = self.uses.len() >= EXACT_USES as usize;
        match self.uses.last_mut() {
            Some(last) if at <= last.at || is_crowded && cell(at) == cell(last.at) => {
                *last = Use { at: at.max(last.at), amount: last.amount.plus(amount) };
            }
            _ => self.uses.push(Use { at, amount }),
        }
    }

    /// How long until there is room for `amount`. `None` if there never will be.
    pub fn wait_for(&self, limit: &Limit, amount: Amount, now: i64) -> Option<Duration> {
        if amount > limit.most {
            return None;
        }
        let mut total = amount;
        let last_to_go = self.in_window(limit, now).iter().rev().find(|it| {
            total = total.plus(it.amount);
            total > limit.most
        });
        let micros = last_to_go.map_or(0, |it| it.at + window(limit) - now);
        Some(Duration::from_micros(micros.try_into().unwrap_or(0)))
    }

    pub fn expires_at(&self, limit: &Limit) -> i64 {
        self.uses.last().map_or(0, |last| last.at + window(limit))
    }

    pub fn encode(&self) -> Vec<u8> {
        let numbers = self.uses.iter().flat_map(|it| [it.at, it.amount.ten_thousandths()]);
        numbers.map(i64::to_le_bytes).collect::<Vec<_>>().into_flattened()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (numbers, []) = bytes.as_chunks() else { return None };
        let (pairs, []) = numbers.as_chunks() else { return None };
        let decode = |[at, amount]: &[[u8; 8]; 2]| Use {
            at: i64::from_le_bytes(*at),
            amount: Amount::from_ten_thousandths(i64::from_le_bytes(*amount)),
        };
        Some(Self { uses: pairs.iter().map(decode).collect() })
    }

    fn in_window(&self, limit: &Limit, now: i64) -> &[Use] {
        let over = self.uses.partition_point(|it| it.at <= now - window(limit));
        self.uses.get(over..).unwrap_or_default()
    }
}

fn window(limit: &Limit) -> i64 {
    limit.window.as_micros().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const WINDOW: i64 = 1_000_000;

    fn limit(most: i64) -> Limit {
        let (most, window) = (Amount::from_ten_thousandths(most), Duration::from_secs(1));
        Limit { most, window, sum_of: Vec::new(), text: String::new() }
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn no_use_is_forgotten_early_or_kept_a_hundredth_too_long(
            longest_pause in 1..100_000_i64,
            steps in prop::collection::vec((0..1000_i64, 0..50_i64), 1..1500),
        ) {
            let limit = limit(i64::MAX - 1);
            let (mut counter, mut all, mut now) = (Counter::default(), Vec::new(), 7 * WINDOW);
            for (pause, amount) in steps {
                now += pause * longest_pause / 1000;
                counter.add(&limit, Amount::from_ten_thousandths(amount), now, now);
                all.push((now, amount));
                let since = |start| all.iter().filter(move |(at, _)| *at > start).map(|it| it.1);
                let used = counter.used(&limit, now).ten_thousandths();
                prop_assert!(used >= since(now - WINDOW).sum());
                prop_assert!(used <= since(now - WINDOW - WINDOW / 100).sum());
                prop_assert!(all.len() > 100 || used == since(now - WINDOW).sum::<i64>());
                prop_assert!(counter.uses.len() <= 202);
            }
            prop_assert_eq!(Counter::decode(&counter.encode()), Some(counter));
        }
    }

    #[test]
    fn the_wait_ends_when_enough_has_left_the_window() {
        let limit = limit(10);
        let mut counter = Counter::default();
        for (at, amount) in [(100, 2), (200, 3), (300, 4)] {
            counter.add(&limit, Amount::from_ten_thousandths(amount), at, at);
        }
        let wait = |amount| counter.wait_for(&limit, Amount::from_ten_thousandths(amount), WINDOW);
        let micros = [1, 2, 4, 10, 11].map(|amount| wait(amount).map(|it| it.as_micros()));
        assert_eq!(micros, [Some(0), Some(100), Some(200), Some(300), None]);
    }
}
