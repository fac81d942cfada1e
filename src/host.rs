//! What the filter needs of the proxy, apart from the stream that it is handed.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

pub trait Host {
    fn unix_micros(&self) -> i64;

    /// An attribute of the current request.
    fn property(&self, path: &[&str]) -> Option<Vec<u8>>;

    /// Sets filter state on the current request, for access logs.
    fn set_state(&self, key: &str, value: &str);

    /// Data that all workers share, with its version. A key that was never set has none.
    fn shared(&self, key: &str) -> Option<(Vec<u8>, u32)>;

    /// Fails if `version` is given and no longer current.
    fn set_shared(&self, key: &str, value: &[u8], version: Option<u32>) -> bool;

    fn define_counter(&self, name: &str) -> Option<u32>;

    fn increment(&self, counter: u32, by: u64);

    fn define_gauge(&self, _name: &str) -> Option<u32> {
        None
    }

    fn add_to_gauge(&self, _gauge: u32, _by: i64) {}

    /// Whether the proxy heeds [`Exchange::wants_body_again`](crate::Exchange::wants_body_again).
    /// If not, no call waits for an approver.
    fn offers_body_again(&self) -> bool {
        false
    }
}

/// A host without a proxy, for tests and fuzzing. Its clones share their state, as workers do.
#[derive(Clone, Debug, Default)]
pub struct MemoryHost(Rc<Memory>);

#[derive(Debug, Default)]
struct Memory {
    clock: Cell<i64>,
    properties: RefCell<HashMap<String, Vec<u8>>>,
    shared: RefCell<HashMap<String, (Vec<u8>, u32)>>,
    counters: RefCell<Vec<(String, u64)>>,
}

impl MemoryHost {
    /// `path` has `/` between its segments.
    pub fn set_property(&self, path: &str, value: &[u8]) {
        self.0.properties.borrow_mut().insert(path.to_owned(), value.to_vec());
    }

    /// From here the clock goes on by a microsecond for each reading.
    pub fn set_clock(&self, unix_micros: i64) {
        self.0.clock.set(unix_micros);
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.0.counters.borrow().iter().filter(|(known, _)| known == name).map(|(_, n)| n).sum()
    }
}

impl Host for MemoryHost {
    fn unix_micros(&self) -> i64 {
        self.0.clock.replace(self.0.clock.get() + 1)
    }

    fn property(&self, path: &[&str]) -> Option<Vec<u8>> {
        self.0.properties.borrow().get(&path.join("/")).cloned()
    }

    fn set_state(&self, key: &str, value: &str) {
        self.set_property(key, value.as_bytes());
    }

    fn shared(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        self.0.shared.borrow().get(key).cloned()
    }

    fn set_shared(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        let mut shared = self.0.shared.borrow_mut();
        let entry = shared.entry(key.to_owned()).or_default();
        let current = entry.1 == 0 || version.is_none_or(|version| version == entry.1);
        if current {
            *entry = (value.to_vec(), entry.1 + 1);
        }
        current
    }

    fn define_counter(&self, name: &str) -> Option<u32> {
        let mut counters = self.0.counters.borrow_mut();
        counters.push((name.to_owned(), 0));
        u32::try_from(counters.len() - 1).ok()
    }

    fn increment(&self, counter: u32, by: u64) {
        if let Some((_, count)) = self.0.counters.borrow_mut().get_mut(counter as usize) {
            *count += by;
        }
    }
}
