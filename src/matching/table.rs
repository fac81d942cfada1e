//! Hash tables of a fixed size in the data that all of a proxy's workers share.
//!
//! Envoy never frees a shared key, so rows live in numbered slots. When the slots that a key
//! may take are full, the row with the least [`Need`] gives way. Of those it is the
//! oldest of the caller who has the most, so that a flood crowds out only its own rows.

use std::cell::Cell;
use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use prost::Message;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::gate::{Context, Gate};
use crate::host::Host;

const SLOTS: usize = 8192;
const PROBES: usize = 8;
const MAX_VALUE_BYTES: usize = 16 << 10;

/// How long a request that no connection holds is still likely to be asked for.
const AWAITED_MICROS: u64 = 3_600_000_000;
/// How often a write is tried again after losing a race with another worker.
const ATTEMPTS: usize = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Table {
    /// From a client's id to its alias.
    Aliases,
    /// From an id on an HTTP+SSE stream to the pending request.
    Answers,
    /// From the id of an event to the request that its stream answers.
    EventIds,
    /// The HTTP+SSE streams that are open.
    Streams,
    /// From a task's id to its tool.
    Tasks,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Key {
    table: Table,
    digest: [u8; 32],
    /// A hash of the caller.
    owner: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Row {
    #[prost(bytes = "vec", tag = "1")]
    digest: Vec<u8>,
    #[prost(int64, tag = "2")]
    written_at: i64,
    /// The reservations that have not yet been dropped.
    #[prost(uint32, tag = "3")]
    pub holders: u32,
    #[prost(bool, tag = "4")]
    pub finished: bool,
    /// Empty once [poisoned](Key::reserve_or_poison) or [cleared](Key::clear).
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
    #[prost(uint64, tag = "6")]
    owner: u64,
    /// The row's share of the gauge of unfinished work, which goes with its last holder.
    #[prost(uint32, tag = "7")]
    unfinished: u32,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// Finished, or awaited for too long. It can be read until its slot is taken.
    Spare,
    Awaited,
    /// An open connection holds it, for however long.
    Held,
}

/// One exchange's hold on a row. It settles when it is dropped, however the exchange ends.
pub(super) struct Reservation {
    gate: Rc<Gate>,
    key: Key,
    /// A row never moves, so settling it needs no search.
    slot_name: String,
    value: Vec<u8>,
    finished: bool,
}

struct Slot {
    name: String,
    version: Option<u32>,
    row: Row,
}

impl Key {
    /// Every key belongs to one server and one caller.
    pub fn new(table: Table, context: &Context, parts: &[&str]) -> Self {
        let mut hasher = Sha256::new();
        for part in [context.server_url(), context.caller_id()].iter().chain(parts) {
            hasher.update((part.len() as u32).to_le_bytes());
            hasher.update(part);
        }
        let mut owner = DefaultHasher::new();
        context.caller_id().hash(&mut owner);
        Self { table, digest: hasher.finalize().into(), owner: owner.finish() }
    }

    pub fn get(&self, host: &dyn Host) -> Option<Row> {
        self.own(self.slot(host, host.unix_micros())?.row)
    }

    /// Replaces any other value. `None` if the value is too large, or other workers kept winning.
    pub fn reserve(self, gate: &Rc<Gate>, value: Vec<u8>) -> Option<Reservation> {
        self.reserve_with(gate, value, |_, _| None)
    }

    /// For keys that a server chose: if it gives one to two things at once, neither can be found.
    pub fn reserve_or_poison(self, gate: &Rc<Gate>, value: Vec<u8>) -> Option<Reservation> {
        self.reserve_with(gate, value, |rival, now| {
            let poisoned = Row { written_at: rival.written_at, ..Row::default() };
            (rival.need(now) > Need::Spare).then_some(poisoned)
        })
    }

    /// For a row that no reservation of this exchange holds. Tells whether this call finished it.
    pub fn finish(&self, host: &dyn Host, value: &[u8]) -> bool {
        let written = self.update(host, |old, _| {
            let old = old.filter(|old| old.value == value && !old.finished)?;
            Some(Row { finished: true, ..old })
        });
        written.is_some()
    }

    /// Changes the gauge of unfinished work, for as long as the row is held.
    pub fn count_unfinished(&self, gate: &Gate, by: i32) {
        // Up first and down last, so that another worker cannot take the gauge below zero.
        let ahead = by.max(0);
        gate.count_unfinished(ahead.into());
        let written = self.update(&*gate.host, |old, _| {
            let old = old.filter(|old| old.holders > 0)?;
            Some(Row { unfinished: old.unfinished.checked_add_signed(by)?, ..old })
        });
        let counted = if written.is_some() { by } else { 0 };
        gate.count_unfinished((counted - ahead).into());
    }

    /// Makes sure that the value is found no more.
    pub fn clear(&self, host: &dyn Host) {
        self.update(host, |old, _| old.map(|_| Row { finished: true, ..Row::default() }));
    }

    /// `on_rival` sees a row with another value, and may give what to write instead.
    fn reserve_with(
        self,
        gate: &Rc<Gate>,
        value: Vec<u8>,
        on_rival: fn(&Row, i64) -> Option<Row>,
    ) -> Option<Reservation> {
        if value.len() > MAX_VALUE_BYTES {
            return None;
        }
        let Slot { name, row: written, .. } = self.update(&*gate.host, |old, now| {
            let mut row =
                Row { written_at: now, holders: 1, value: value.clone(), ..Row::default() };
            if let Some(old) = old {
                if old.value == value {
                    row.holders = old.holders.saturating_add(1);
                    row.unfinished = old.unfinished;
                } else if let Some(instead) = on_rival(&old, now) {
                    return Some(instead);
                }
            }
            Some(row)
        })?;
        if written.value != value {
            return None;
        }
        Some(Reservation {
            gate: Rc::clone(gate),
            key: self,
            slot_name: name,
            value,
            finished: false,
        })
    }

    /// Writes what `change` makes of this key's row at this time, and returns what it wrote.
    fn update(
        &self,
        host: &dyn Host,
        change: impl Fn(Option<Row>, i64) -> Option<Row>,
    ) -> Option<Slot> {
        self.update_in(host, |now| self.slot(host, now), change)
    }

    fn update_in(
        &self,
        host: &dyn Host,
        read_slot: impl Fn(i64) -> Option<Slot>,
        change: impl Fn(Option<Row>, i64) -> Option<Row>,
    ) -> Option<Slot> {
        let now = host.unix_micros();
        for _ in 0..ATTEMPTS {
            let Slot { name, version, row } = read_slot(now)?;
            let changed = Row {
                digest: self.digest.to_vec(),
                owner: self.owner,
                ..change(self.own(row), now)?
            };
            // Envoy creates a missing key under any version, and refuses a wrong one after that.
            if host.set_shared(&name, &changed.encode_to_vec(), version.or(Some(u32::MAX))) {
                return Some(Slot { name, version, row: changed });
            }
        }
        None
    }

    fn own(&self, row: Row) -> Option<Row> {
        (row.digest == self.digest).then_some(row)
    }

    /// The slot that holds this key, or else the one to put it in.
    fn slot(&self, host: &dyn Host, now: i64) -> Option<Slot> {
        let [high, low, ..] = self.digest;
        let start = usize::from(u16::from_be_bytes([high, low]));
        let mut taken = Vec::new();
        for probe in 0..PROBES {
            let name = format!("toolgate/table/{:?}/{}", self.table, (start + probe) % SLOTS);
            let slot = Slot::read(host, name);
            // Slots fill in order and never empty, so the key is not beyond an empty one.
            if slot.version.is_none() || slot.row.digest == self.digest {
                return Some(slot);
            }
            taken.push(slot);
        }
        let victim = least_needed(&taken, now)?;
        taken.into_iter().nth(victim)
    }
}

impl Slot {
    fn read(host: &dyn Host, name: String) -> Self {
        let (bytes, version) = host.shared(&name).unzip();
        let row = bytes.and_then(|bytes| Row::decode(bytes.as_slice()).ok());
        Self { name, version, row: row.unwrap_or_default() }
    }
}

fn least_needed(slots: &[Slot], now: i64) -> Option<usize> {
    let worth = |row: &Row| {
        let owners_rows = slots.iter().filter(|slot| slot.row.owner == row.owner).count();
        (row.need(now), Reverse(owners_rows), Reverse(row.age(now)))
    };
    slots.iter().enumerate().min_by_key(|(_, slot)| worth(&slot.row)).map(|(place, _)| place)
}

impl Row {
    fn need(&self, now: i64) -> Need {
        if self.holders > 0 {
            Need::Held
        } else if !self.finished && self.age(now) < AWAITED_MICROS {
            Need::Awaited
        } else {
            Need::Spare
        }
    }

    /// What was written before the clock stepped back must not pass for the newest.
    fn age(&self, now: i64) -> u64 {
        now.abs_diff(self.written_at)
    }
}

impl Reservation {
    pub fn finish(mut self) {
        self.finished = true;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let settled = Cell::new(0);
        let host = &*self.gate.host;
        let read_slot = |_| Some(Slot::read(host, self.slot_name.clone()));
        let written = self.key.update_in(host, read_slot, |old, now| {
            // A later request may have taken the key.
            let old = old.filter(|old| old.value == self.value)?;
            let holders = old.holders.saturating_sub(1);
            settled.set(if holders == 0 { old.unfinished } else { 0 });
            Some(Row {
                written_at: now,
                holders,
                finished: old.finished || self.finished,
                unfinished: old.unfinished - settled.get(),
                ..old
            })
        });
        if written.is_some() {
            self.gate.count_unfinished(-i64::from(settled.get()));
        }
    }
}

#[cfg(test)]
mod tests;
