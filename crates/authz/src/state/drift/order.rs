//! Was an all-clear observed after the block that it would lift?
//!
//! A report can be late, and any clock can be wrong or can step. So two times are compared only if
//! their clocks evidently agree: if both reports were equally old when they arrived. Otherwise the
//! block stays. A proxy repeats its all-clear at each list that meets the block, so a genuine one
//! still gets through when it comes again, on any clock that keeps time in between.
//!
//! A steady delay looks exactly like a slow clock. So two all-clears from before the block do lift
//! it if both are late by about the same time, and arrive more than the confirmation time apart.

use serde::{Deserialize, Serialize};

/// Clocks that differ by no more than this are taken to agree.
const TOLERANCE_MICROS: u64 = 5_000_000;
/// An all-clear from before the block must be later than this to confirm another.
const CONFIRMATION_MICROS: i64 = 10_000_000;
/// One for each clock that disagrees with all the others.
const MAX_DOUBTED: usize = 8;

/// A change, in microseconds since 1970.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sighting {
    /// By the proxy's clock.
    pub observed: i64,
    /// By the service's clock.
    pub arrived: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Order {
    block: Sighting,
    /// All-clears that arrived since, and did not lift the block.
    doubted: Vec<Sighting>,
}

impl Order {
    /// The new block may itself be late, so an all-clear must be later than the earlier one too.
    pub fn after_block(mut block: Sighting, earlier: Option<Self>) -> Self {
        if let Some(earlier) = earlier {
            block.observed = block.observed.max(earlier.block.observed);
        }
        Self { block, doubted: Vec::new() }
    }

    pub fn is_later(&self, all_clear: Sighting) -> bool {
        let by_the_proxys_clock = all_clear.follows(self.block);
        let by_the_services_clock = all_clear.follows(Sighting::at(self.block.arrived));
        let is_confirmed = self.doubted.iter().any(|first| all_clear.confirms(*first));
        by_the_proxys_clock || by_the_services_clock || is_confirmed
    }

    /// Keeps each clock's first all-clear, so that frequent lists do not put off the confirmation.
    pub fn doubt(&mut self, all_clear: Sighting) {
        if self.doubted.iter().any(|first| all_clear.follows(*first)) {
            return;
        }
        if self.doubted.len() >= MAX_DOUBTED {
            self.doubted.remove(0);
        }
        self.doubted.push(all_clear);
    }
}

impl Sighting {
    /// With no delay, on the service's clock.
    pub fn at(time: i64) -> Self {
        Self { observed: time, arrived: time }
    }

    /// Observed after `earlier`, on a clock that agrees with its.
    fn follows(self, earlier: Self) -> bool {
        let clocks_agree = self.age().abs_diff(earlier.age()) <= TOLERANCE_MICROS;
        clocks_agree && self.observed > earlier.observed
    }

    /// Follows `first` by more than the confirmation time, on the proxy's clock and the service's.
    fn confirms(self, first: Self) -> bool {
        let observed_gap = self.observed.saturating_sub(first.observed);
        let arrived_gap = self.arrived.saturating_sub(first.arrived);
        self.follows(first) && observed_gap.min(arrived_gap) > CONFIRMATION_MICROS
    }

    /// The report's delay, plus however far the proxy's clock is behind the service's.
    fn age(self) -> i64 {
        self.arrived.saturating_sub(self.observed)
    }
}
