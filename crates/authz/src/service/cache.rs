//! What was used last, up to a number of bytes.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashlink::LruCache;

/// About what a key and its bookkeeping take.
const OVERHEAD_BYTES: usize = 256;

pub(super) struct Cache<K, V> {
    max_bytes: usize,
    held: Mutex<Held<K, V>>,
}

struct Held<K, V> {
    values: LruCache<K, (V, usize)>,
    bytes: usize,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, held: Mutex::new(Held { values: LruCache::new_unbounded(), bytes: 0 }) }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.held().values.get(key).map(|(value, _)| value.clone())
    }

    pub fn insert(&self, key: K, value: V, bytes: usize) {
        let bytes = bytes + OVERHEAD_BYTES;
        let mut held = self.held();
        let replaced = held.values.insert(key, (value, bytes)).map_or(0, |(_, bytes)| bytes);
        held.bytes = held.bytes + bytes - replaced;
        while held.bytes > self.max_bytes
            && let Some((_, (_, bytes))) = held.values.remove_lru()
        {
            held.bytes -= bytes;
        }
    }

    fn held(&self) -> MutexGuard<'_, Held<K, V>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let cache = Cache::new(2 * (OVERHEAD_BYTES + 10));
        for key in ["a", "a", "b"] {
            cache.insert(key, key, 10);
        }
        assert_eq!(cache.get(&"a"), Some("a"));
        cache.insert("c", "c", 10);
        assert_eq!(["a", "b", "c"].map(|key| cache.get(&key)), [Some("a"), None, Some("c")]);
    }
}
