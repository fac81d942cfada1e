//! The bytes of the requests in progress.
//!
//! A caller may hold at most as much as is still free. So one caller can have half of the room,
//! two a third each, and however many there are, some is left for one who holds nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Clone)]
pub(crate) struct Room(Arc<Mutex<Holdings>>);

struct Holdings {
    free: usize,
    by_caller: HashMap<String, usize>,
}

/// Given back when it is dropped.
pub(crate) struct Share {
    room: Room,
    caller: String,
    bytes: usize,
}

impl Room {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Holdings { free: bytes, by_caller: HashMap::new() })))
    }

    pub fn take(&self, caller: &str, bytes: usize) -> Option<Share> {
        let mut holdings = self.holdings();
        let held = holdings.by_caller.get(caller).copied().unwrap_or(0);
        let left = holdings.free.checked_sub(bytes)?;
        // Large requests must leave room for small ones.
        if held + bytes / 2 > left {
            return None;
        }
        holdings.free = left;
        holdings.by_caller.insert(caller.to_owned(), held + bytes);
        Some(Share { room: self.clone(), caller: caller.to_owned(), bytes })
    }

    fn holdings(&self) -> MutexGuard<'_, Holdings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut holdings = self.room.holdings();
        holdings.free += self.bytes;
        match holdings.by_caller.get_mut(&self.caller) {
            Some(held) if *held > self.bytes => *held -= self.bytes,
            _ => drop(holdings.by_caller.remove(&self.caller)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_callers_leave_room_for_a_quiet_one_and_give_all_back() {
        for (callers, bytes) in [(1, 1), (600, 1), (8, 512), (600, 512)] {
            let room = Room::new(8192);
            let mut shares = Vec::new();
            loop {
                let before = shares.len();
                shares.extend((0..callers).filter_map(|it| room.take(&it.to_string(), bytes)));
                if shares.len() == before {
                    break;
                }
            }
            assert!(shares.len() * bytes >= 4096);
            assert!(room.take("quiet", 1).is_some());
            drop(shares);
            let holdings = room.holdings();
            assert_eq!((holdings.free, holdings.by_caller.len()), (8192, 0));
        }
    }
}
