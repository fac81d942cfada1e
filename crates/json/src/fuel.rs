//! A budget for the work that is done on a document.

use crate::Node;

/// Bytes of a string that cost one unit of fuel to read.
const BYTES_PER_UNIT: usize = 4;

impl Node<'_> {
    /// Runs `work` on this value's document with `fuel` units; `None` if they did not suffice.
    pub fn metered<T>(self, fuel: usize, work: impl FnOnce() -> T) -> Option<T> {
        self.document.fuel.set(fuel);
        let outcome = work();
        (self.document.fuel.replace(usize::MAX) > 0).then_some(outcome)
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
