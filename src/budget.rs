//! A bound on all the bytes that one VM holds for its streams.

use std::cell::Cell;

thread_local! {
    /// Shared by every configuration that is loaded into this VM.
    static HELD: Cell<usize> = const { Cell::new(0) };
}

/// Kept free of large messages, as a fraction of the budget, so that they cannot starve small ones.
const RESERVE_DIVISOR: usize = 8;
const SMALL_MESSAGE_BYTES: usize = 64 << 10;

/// One stream's share of the budget, returned when dropped.
#[derive(Debug)]
pub(crate) struct Lease {
    budget: usize,
    bytes: usize,
}

impl Lease {
    pub fn new(budget: usize) -> Self {
        Self { budget, bytes: 0 }
    }

    /// Fails, and changes nothing, if the budget has no room for a message of this size.
    #[must_use]
    pub fn resize(&mut self, bytes: usize) -> bool {
        let room =
            if bytes > SMALL_MESSAGE_BYTES { room_for_large(self.budget) } else { self.budget };
        let total = (HELD.get() - self.bytes).saturating_add(bytes);
        let fits = bytes <= self.bytes || total <= room;
        if fits {
            HELD.set(total);
            self.bytes = bytes;
        }
        fits
    }

    pub fn release(&mut self) {
        HELD.set(HELD.get() - std::mem::take(&mut self.bytes));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}

pub(crate) fn room_for_large(budget: usize) -> usize {
    budget - budget / RESERVE_DIVISOR
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_messages_leave_room_for_small_ones_and_give_theirs_back() {
        let lease = || Lease::new(8 << 20);
        let (mut first, mut second) = (lease(), lease());
        assert!(first.resize(7 << 20));
        assert!(!second.resize(SMALL_MESSAGE_BYTES + 1));
        assert!(second.resize(SMALL_MESSAGE_BYTES));
        drop(first);
        assert!(second.resize(7 << 20));
    }
}
