use std::cell::RefCell;

use foldhash::HashMap;

use crate::host::Host;

/// Counters are defined at first use, so that a large catalog does not swell every scrape.
#[derive(Default)]
pub(crate) struct Counters(RefCell<HashMap<String, Option<u32>>>);

impl Counters {
    pub fn add(&self, host: &dyn Host, name: String, by: u64) {
        let mut counters = self.0.borrow_mut();
        let counter = counters.entry(name).or_insert_with_key(|name| {
            let tame =
                |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
            host.define_counter(&name.chars().map(tame).collect::<String>())
        });
        if let Some(counter) = counter {
            host.increment(*counter, by);
        }
    }
}
