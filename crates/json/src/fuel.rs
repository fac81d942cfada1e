//! A budget for the work that is done on a document.

use crate::Node;

/// Bytes of a string that cost one unit of fuel to read.
const BYTES_PER_UNIT: usize = 4;

/// V8's stack overflows at about 1,500 steps of a check, and that would end the filter.
const MAX_NESTING: usize = 640;

impl Node<'_> {
    /// Runs `work` on this value's document with `fuel` units; `None` if they did not suffice.
    pub fn metered<T>(self, fuel: usize, work: impl FnOnce() -> T) -> Option<T> {
        self.document.fuel.set(fuel);
        let outcome = work();
        (self.document.fuel.replace(usize::MAX) > 0).then_some(outcome)
    }

    /// Runs a step of a recursion that the document's depth does not bound. Past a bound of its own,
    /// the step finds no fuel left.
    #[inline(always)]
    pub fn nested<T>(self, step: impl FnOnce() -> T) -> T {
        let outer = self.document.nesting.get();
        if outer >= MAX_NESTING {
            self.spend(usize::MAX);
        }
        self.document.nesting.set(outer + 1);
        let outcome = step();
        self.document.nesting.set(outer);
        outcome
    }

    /// Spends fuel, and tells whether any is left.
    #[inline]
    pub fn spend(self, units: usize) -> bool {
        let left = self.document.fuel.get().saturating_sub(units);
        self.document.fuel.set(left);
        left > 0
    }

    /// Inside [`Self::metered`], the fuel that is not yet spent.
    pub fn fuel_left(self) -> usize {
        self.document.fuel.get()
    }

    /// Spends the fuel that reading a string or a number takes, and tells whether any is left.
    #[inline]
    pub fn pay_to_read(self) -> bool {
        self.spend(if self.is_container() { 1 } else { 1 + self.span().len() / BYTES_PER_UNIT })
    }
}
