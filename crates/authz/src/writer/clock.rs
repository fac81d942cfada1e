//! The time by which labels lapse and evidence is deleted. Neither can be left to one reading of a
//! clock that may have jumped.

use std::time::{Duration, Instant};

/// A smaller step is taken at once.
const JUMP: Duration = Duration::from_secs(60);
/// A clock that stays where it has jumped to was set, or its machine was asleep.
const PROBATION: Duration = Duration::from_mins(10);

/// Microseconds since 1970, by the clocks that there are. A period starts at the latest reading,
/// and is over only by the earliest.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub earliest: i64,
    pub latest: i64,
    /// By the one clock that all replicas have.
    pub shared: i64,
}

impl Moment {
    pub(super) fn among(wall: i64, steady: i64, database: Option<i64>) -> Self {
        let shared = database.unwrap_or(steady);
        Self {
            earliest: wall.min(steady).min(shared),
            latest: wall.max(steady).max(shared),
            shared,
        }
    }
}

#[derive(Default)]
pub(super) struct SteadyClock {
    trusted: Option<(Instant, i64)>,
    jumped_at: Option<Instant>,
}

impl SteadyClock {
    /// The wall clock's time or, soon after a jump, the time that it would have had.
    pub fn read(&mut self, now: Instant, wall: i64) -> i64 {
        let (then, trusted) = self.trusted.unwrap_or((now, wall));
        let elapsed = i64::try_from((now - then).as_micros()).unwrap_or(i64::MAX);
        let expected = trusted.saturating_add(elapsed);
        if Duration::from_micros(wall.abs_diff(expected)) > JUMP {
            let jumped_at = *self.jumped_at.get_or_insert_with(|| {
                tracing::warn!(
                    "the clock has jumped; expiry and retention follow it in 10 minutes"
                );
                now
            });
            if now - jumped_at < PROBATION {
                return expected;
            }
        }
        (self.trusted, self.jumped_at) = (Some((now, wall)), None);
        wall
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000_000;
    const DAY: i64 = 24 * 60 * MINUTE;

    #[test]
    fn a_jump_counts_only_once_it_has_lasted() {
        for jump in [DAY, -DAY] {
            let start = Instant::now();
            let mut clock = SteadyClock::default();
            let mut read = |minutes: u8, offset| {
                let elapsed = i64::from(minutes) * MINUTE;
                clock.read(start + Duration::from_mins(minutes.into()), elapsed + offset) - elapsed
            };
            assert_eq!([read(0, 0), read(1, jump), read(2, 5)], [0, 0, 5]);
            assert_eq!([read(20, jump), read(29, jump), read(30, jump)], [5, 5, jump]);
        }
    }
}
