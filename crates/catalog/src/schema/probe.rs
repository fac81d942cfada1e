//! Questions about a value that leave its document unchanged.

use toolgate_json::Node;

use super::explain::field_at_fault;
use super::shape::ROOT;
use super::undeclared::Sweep;
use super::{FIELDS_NAMED, Schema, fuel_for};

/// How well a value fits a schema, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Invalid,
    /// Valid without its undeclared members.
    Redacted,
    Whole,
}

/// What a value is refused for. The JSON Pointers hold the value's own keys, of any length; see
/// [`Schema::masked`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AtFault {
    /// A wrong or missing member. The whole value, if finding out takes too much work.
    Field(String),
    /// The first few undeclared members, and how many there are.
    Undeclared { fields: Vec<String>, count: usize },
}

impl Schema {
    /// `None` if finding out takes too much work.
    pub(crate) fn fit(&self, value: Node<'_>) -> Option<Fit> {
        let mut sweep = Sweep::new(&self.shapes, self.role);
        let valid = self.sweep_and_validate(value, &mut sweep);
        let if_valid = if sweep.hidden.is_empty() { Fit::Whole } else { Fit::Redacted };
        sweep.restore();
        Some(if valid? { if_valid } else { Fit::Invalid })
    }

    /// Whether redaction would leave the object a member that the schema does not name, as it
    /// does a map.
    pub(crate) fn keeps_unnamed_member(&self, object: Node<'_>) -> bool {
        let mut sweep = Sweep::new(&self.shapes, self.role);
        let swept = object.metered(fuel_for(object), || sweep.hide_undeclared(object));
        let kept = object.members().map(|member| member.name);
        let keeps_one = swept.is_none() || !self.names_at_root(kept);
        sweep.restore();
        keeps_one
    }

    pub fn at_fault(&self, value: Node<'_>) -> AtFault {
        let mut sweep = Sweep::new(&self.shapes, self.role);
        let at_fault = match self.sweep_and_validate(value, &mut sweep) {
            Some(true) if !sweep.hidden.is_empty() => {
                let named = sweep.hidden.iter().take(FIELDS_NAMED);
                let fields = named.map(|member| value.pointer_to(member.key)).collect();
                AtFault::Undeclared { fields, count: sweep.hidden.len() }
            }
            Some(false) => AtFault::Field(field_at_fault(&self.shapes, value).unwrap_or_default()),
            Some(true) | None => AtFault::Field(String::new()),
        };
        sweep.restore();
        at_fault
    }

    pub(super) fn sweep_and_validate<'v>(
        &self,
        value: Node<'v>,
        sweep: &mut Sweep<'_, 'v>,
    ) -> Option<bool> {
        if self.shapes.plainly_admits(value) {
            return Some(true);
        }
        value.metered(fuel_for(value), || {
            sweep.hide_undeclared(value);
            self.shapes.matches(ROOT, value)
        })
    }
}
