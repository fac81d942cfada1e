//! Hash tables of a fixed size in the data that all workers share.
//!
//! Envoy never frees a shared key, so entries live in numbered slots. When the slots that a key
//! may take are full, a released entry gives way first, and then the oldest. One that gives
//! way while held leaves a mark, so that filling the table cannot free its key for another use.

use prost::Message;
use sha2::{Digest, Sha256};

use crate::Host;

const SLOTS: usize = 8192;
const PROBES: usize = 8;
const MAX_VALUE_BYTES: usize = 16 << 10;
const MAX_MARKS_IN_SLOT: usize = 64;

/// A claim that was never released stops excluding others after this long.
const CLAIM_LIFE_MICROS: i64 = 3_600_000_000;
/// How often a write is tried again after losing a race with another worker.
const ATTEMPTS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Table {
    Requests,
    Streams,
    Tasks,
}

#[derive(Clone, Debug)]
pub(crate) struct Key {
    table: Table,
    digest: [u8; 32],
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Entry {
    #[prost(bytes = "vec", tag = "1")]
    digest: Vec<u8>,
    #[prost(int64, tag = "2")]
    claimed_at: i64,
    /// Claims that are not yet released.
    #[prost(uint32, tag = "3")]
    pub holders: u32,
    /// The key held another value before this one.
    #[prost(bool, tag = "4")]
    pub reused: bool,
    /// Empty once [poisoned](Key::claim_or_poison).
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
    /// Nothing is known of the key before this time.
    #[prost(int64, tag = "6")]
    pub known_since: i64,
    /// Of the slot, and not of this key.
    #[prost(message, repeated, tag = "7")]
    marks: Vec<Mark>,
}

/// What remains of an entry that gave way while it was held.
#[derive(Clone, PartialEq, Message)]
struct Mark {
    #[prost(bytes = "vec", tag = "1")]
    digest: Vec<u8>,
    #[prost(int64, tag = "2")]
    claimed_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClaimError {
    /// The key is held with another value, or with one that is no longer known.
    Conflict,
    /// The value is too large, the table is full, or other workers kept winning the slot.
    NoRoom,
}

impl Entry {
    fn is_held(&self, now: i64) -> bool {
        self.holders > 0 && now - self.claimed_at < CLAIM_LIFE_MICROS
    }

    /// The marks that the slot must keep when `key` is written to it.
    fn marks_after(&self, key: &Key, now: i64) -> Vec<Mark> {
        let own = (self.digest != key.digest && self.is_held(now))
            .then(|| Mark { digest: self.digest.clone(), claimed_at: self.claimed_at });
        self.marks.iter().filter(|mark| mark.is_live(now)).cloned().chain(own).collect()
    }
}

impl Mark {
    fn is_live(&self, now: i64) -> bool {
        now - self.claimed_at < CLAIM_LIFE_MICROS
    }
}

struct Slot {
    name: String,
    version: Option<u32>,
    entry: Entry,
}

impl Key {
    pub fn new(table: Table, parts: &[&str]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u32).to_le_bytes());
            hasher.update(part);
        }
        Self { table, digest: hasher.finalize().into() }
    }

    /// A released entry can be read until its slot is needed.
    pub fn get(&self, host: &dyn Host) -> Option<Entry> {
        self.slot(host, host.unix_micros())
            .ok()
            .map(|slot| slot.entry)
            .filter(|entry| entry.digest == self.digest)
    }

    /// Claims with equal values share the entry.
    pub fn claim(&self, host: &dyn Host, value: &[u8]) -> Result<(), ClaimError> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(ClaimError::NoRoom);
        }
        let now = host.unix_micros();
        self.update(host, now, |old| {
            let differs = old.as_ref().is_some_and(|old| old.value != value);
            let holders = old.as_ref().filter(|old| old.is_held(now)).map_or(0, |old| old.holders);
            if differs && holders > 0 {
                return Err(ClaimError::Conflict);
            }
            Ok(Entry {
                digest: self.digest.to_vec(),
                claimed_at: now,
                holders: holders.saturating_add(1),
                reused: differs || old.as_ref().is_some_and(|old| old.reused),
                value: value.to_vec(),
                known_since: old.map_or(now, |old| old.known_since),
                marks: Vec::new(),
            })
        })
    }

    /// For keys that a server chose: if it gives one to two things, neither can be found.
    pub fn claim_or_poison(&self, host: &dyn Host, value: &[u8]) {
        if self.claim(host, value).is_err() {
            let poison = |old: Option<Entry>| Some(Entry { value: Vec::new(), ..old? });
            let _ =
                self.update(host, host.unix_micros(), |old| poison(old).ok_or(ClaimError::NoRoom));
        }
    }

    pub fn release(&self, host: &dyn Host, value: &[u8]) {
        let _ = self.update(host, host.unix_micros(), |old| {
            let old = old.filter(|old| old.value == value).ok_or(ClaimError::Conflict)?;
            Ok(Entry { holders: old.holders.saturating_sub(1), ..old })
        });
    }

    fn update(
        &self,
        host: &dyn Host,
        now: i64,
        change: impl Fn(Option<Entry>) -> Result<Entry, ClaimError>,
    ) -> Result<(), ClaimError> {
        for _ in 0..ATTEMPTS {
            let Slot { name, version, entry } = self.slot(host, now)?;
            let marks = entry.marks_after(self, now);
            if marks.len() > MAX_MARKS_IN_SLOT {
                return Err(ClaimError::NoRoom);
            }
            let old = Some(entry).filter(|entry| entry.digest == self.digest);
            let changed = Entry { marks, ..change(old)? };
            // Envoy creates a missing key under any version, and refuses a wrong one after that.
            if host.set_shared(&name, &changed.encode_to_vec(), version.or(Some(u32::MAX))) {
                return Ok(());
            }
        }
        Err(ClaimError::NoRoom)
    }

    /// The slot that holds this key, or else the one to put it in.
    fn slot(&self, host: &dyn Host, now: i64) -> Result<Slot, ClaimError> {
        let [high, low, ..] = self.digest;
        let start = usize::from(u16::from_be_bytes([high, low]));
        let mut victim: Option<Slot> = None;
        for probe in 0..PROBES {
            let name = format!("toolgate/{:?}/{}", self.table, (start + probe) % SLOTS);
            let Some((bytes, version)) = host.shared(&name) else {
                // Slots fill in order and never empty, so the key is not further on.
                return Ok(Slot { name, version: None, entry: Entry::default() });
            };
            let entry = Entry::decode(bytes.as_slice()).unwrap_or_default();
            let slot = Slot { name, version: Some(version), entry };
            if slot.entry.digest == self.digest {
                return Ok(slot);
            }
            if slot.entry.marks.iter().any(|mark| mark.digest == self.digest && mark.is_live(now)) {
                return Err(ClaimError::Conflict);
            }
            let worth = |slot: &Slot| (slot.entry.is_held(now), slot.entry.claimed_at);
            if victim.as_ref().is_none_or(|victim| worth(&slot) < worth(victim)) {
                victim = Some(slot);
            }
        }
        victim.ok_or(ClaimError::NoRoom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryHost;

    fn key(name: &str) -> Key {
        Key::new(Table::Requests, &[name])
    }

    #[test]
    fn a_key_takes_another_value_only_once_every_claim_is_released() {
        let (host, key) = (MemoryHost::default(), key("k"));
        assert_eq!((key.claim(&host, b"a"), key.claim(&host, b"a")), (Ok(()), Ok(())));
        key.release(&host, b"a");
        assert_eq!(key.claim(&host, b"b"), Err(ClaimError::Conflict));
        key.release(&host, b"a");
        assert_eq!(key.claim(&host, b"b"), Ok(()));
        assert!(key.get(&host).unwrap().reused);
    }

    #[test]
    fn a_contested_key_yields_neither_value() {
        let (host, key) = (MemoryHost::default(), key("k"));
        key.claim_or_poison(&host, b"a");
        key.claim_or_poison(&host, b"b");
        assert_eq!(key.get(&host).unwrap().value, b"");
    }

    #[test]
    fn a_held_entry_outlives_any_number_of_released_ones() {
        let host = MemoryHost::default();
        key("held").claim(&host, b"a").unwrap();
        for number in 0..3 * SLOTS {
            let key = key(&number.to_string());
            key.claim(&host, b"b").unwrap();
            key.release(&host, b"b");
        }
        assert_eq!(key("held").get(&host).unwrap().value, b"a");
        assert!(key("0").get(&host).is_none());
    }

    #[test]
    fn crowding_out_a_held_entry_does_not_free_its_key() {
        let host = MemoryHost::default();
        let crowded = |number: u8| Key { table: Table::Requests, digest: rival_digest(number) };
        for number in 0..=PROBES as u8 {
            crowded(number).claim(&host, b"a").unwrap();
        }
        assert!(crowded(0).get(&host).is_none());
        assert_eq!(crowded(0).claim(&host, b"b"), Err(ClaimError::Conflict));
    }

    fn rival_digest(number: u8) -> [u8; 32] {
        let mut digest = [0; 32];
        digest[31] = number;
        digest
    }
}
