//! What a bundle can tell callers apart by. Cedar has no way to read an entity's id, so a policy
//! knows a caller or a group only by naming it.

use std::collections::BTreeSet;

use toolgate_wire::Caller;

use crate::analysis::{Analysis, Reads};

#[derive(Default)]
pub(crate) struct Distinctions {
    callers: BTreeSet<String>,
    groups: BTreeSet<String>,
    claims: Reads,
}

impl Distinctions {
    pub fn add(&mut self, analysis: &Analysis) {
        self.callers.extend(analysis.named("Agent").map(str::to_owned));
        self.groups.extend(analysis.named("Group").map(str::to_owned));
        if let Some(claims) = analysis.reads.of("principal") {
            self.claims.merge(claims);
        }
    }

    pub fn reduce(&self, caller: &Caller) -> Caller {
        let groups: BTreeSet<_> =
            caller.groups.iter().filter(|group| self.groups.contains(*group)).collect();
        let claims = caller.claims.iter().filter(|(name, _)| self.claims.of(name).is_some());
        Caller {
            id: if self.callers.contains(&caller.id) { caller.id.clone() } else { self.stranger() },
            session: None,
            groups: groups.into_iter().cloned().collect(),
            claims: claims.map(|(name, value)| (name.clone(), value.clone())).collect(),
        }
    }

    /// An id that no policy names, as it sorts after all that one does.
    fn stranger(&self) -> String {
        format!("{}~", self.callers.last().map_or("", String::as_str))
    }
}
