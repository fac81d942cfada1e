//! The events that wait for a batch, in bounded room that no caller can take from the others.

use std::collections::{BTreeMap, VecDeque};

use toolgate_wire::AttributedEvent;

const MAX_EVENTS: usize = 4096;

#[derive(Default)]
pub(super) struct Queue {
    events: VecDeque<AttributedEvent>,
    /// By caller. Events without one are counted under the empty name, which no caller has.
    counts: BTreeMap<String, usize>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// Tells whether there was room. If not, this event or another is lost: one without a caller,
    /// which anybody can cause, or else one of the caller who has the most.
    pub fn push(&mut self, event: AttributedEvent) -> bool {
        let has_room = self.events.len() < MAX_EVENTS;
        if !has_room && !self.make_room(caller_of(&event)) {
            return false;
        }
        *self.counts.entry(caller_of(&event).to_owned()).or_default() += 1;
        self.events.push_back(event);
        has_room
    }

    pub fn take(&mut self, at_most: usize) -> Vec<AttributedEvent> {
        let events: Vec<_> = self.events.drain(..self.events.len().min(at_most)).collect();
        for event in &events {
            self.uncount(event);
        }
        events
    }

    fn make_room(&mut self, newcomer: &str) -> bool {
        let burden =
            |caller: &str, count: usize| if caller.is_empty() { usize::MAX } else { count };
        let own = burden(newcomer, self.counts.get(newcomer).map_or(1, |count| count + 1));
        let heaviest = self.counts.iter().max_by_key(|(caller, count)| burden(caller, **count));
        let Some((heaviest, count)) = heaviest else { return false };
        if burden(heaviest, *count) <= own {
            return false;
        }
        let newest = self.events.iter().rposition(|event| caller_of(event) == heaviest);
        let Some(lost) = newest.and_then(|place| self.events.remove(place)) else { return false };
        self.uncount(&lost);
        true
    }

    fn uncount(&mut self, event: &AttributedEvent) {
        let caller = caller_of(event);
        match self.counts.get_mut(caller) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(caller)),
        }
    }
}

fn caller_of(attributed: &AttributedEvent) -> &str {
    attributed.event.caller.as_deref().unwrap_or_default()
}
