//! What can be told of a union's branch without validating against it.

use toolgate_json::{Kind, Member, Node};

use super::shape::{Shape, ShapeId, Shapes};

impl Shapes {
    /// Whether the value's type, a missing member or a tag such as `"kind": "file"` shows that
    /// another branch is meant. Members in `removed` count as present, with any value.
    pub(super) fn rules_out(
        &self,
        branch: ShapeId,
        value: Node<'_>,
        removed: &[Member<'_>],
    ) -> bool {
        let Some(shape) = self.get(branch) else { return false };
        if !value.spend(1) {
            return false;
        }
        let rules = shape.in_place.iter();
        let mut joined = rules.flat_map(|rules| rules.always().chain(rules.beside_null));
        shape.rules_out(value, removed) || joined.any(|id| self.rules_out(id, value, removed))
    }

    /// The shape of the member `name`, if `branch` gives it a `const` or an `enum`.
    pub(super) fn tag_of(&self, branch: ShapeId, name: &str, payer: Node<'_>) -> Option<ShapeId> {
        let shape = self.get(branch).filter(|_| payer.spend(4))?;
        let rules = shape.members.as_ref();
        let own = rules.filter(|rules| rules.tags.iter().any(|(tag, _)| tag == name));
        let mut joined = shape.in_place.iter().flat_map(|rules| rules.always());
        own.and_then(|rules| rules.find(name)?.shape)
            .or_else(|| joined.find_map(|id| self.tag_of(id, name, payer)))
    }

    /// A name that `branch` declares, and whose [`loose`](super::shape::loose) form is `spelling`.
    pub(super) fn declared_like(
        &self,
        branch: ShapeId,
        spelling: &str,
        payer: Node<'_>,
    ) -> Option<&str> {
        let shape = self.get(branch)?;
        if !payer.spend(4) {
            return None;
        }
        let own = shape.members.as_ref().and_then(|rules| rules.spellings.get(spelling)?.first());
        let mut inner = shape.in_place.iter().flat_map(|rules| rules.declaring());
        own.map(String::as_str)
            .or_else(|| inner.find_map(|id| self.declared_like(id, spelling, payer)))
    }
}

impl Shape {
    fn rules_out(&self, value: Node<'_>, removed: &[Member<'_>]) -> bool {
        if !self.types.contains(value.kind().into()) {
            return true;
        }
        let find = |name: &str| value.members().find(|m| !m.key.spend(1) || m.name == name);
        let was_removed = |name: &str| removed.iter().any(|m| !m.key.spend(1) || m.name == name);
        let differs = |(name, allowed): &(String, Vec<_>)| {
            find(name).is_some_and(|tag| !allowed.iter().any(|one| tag.value.equals(one)))
        };
        let is_missing = |name: &String| find(name).is_none() && !was_removed(name);
        value.kind() == Kind::Object
            && self.members.as_ref().is_some_and(|rules| {
                rules.tags.iter().any(differs) || rules.required.iter().any(is_missing)
            })
    }
}
