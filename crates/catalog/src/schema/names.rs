//! What a schema itself names, as opposed to what it merely admits.

use std::collections::{HashMap, HashSet};

use jsonschema_value::types::JsonTypeSet;
use toolgate_json::{Kind, Node};

use super::Schema;
use super::shape::{ROOT, Shape, ShapeId, Shapes};

impl Schema {
    /// A JSON Pointer into `value`, with `*` for each key that the schema does not name there.
    pub fn masked(&self, pointer: &str, value: Node<'_>) -> String {
        let mut masked = String::new();
        let mut parent = Some(value);
        let mut shapes = self.shapes.with_alternatives(vec![ROOT]);
        for step in pointer.split('/').skip(1) {
            let key = step.replace("~1", "/").replace("~0", "~");
            let mut shown = "*";
            if let Some(array) = parent.filter(|parent| parent.kind() == Kind::Array)
                && let Ok(place) = step.parse()
            {
                shown = step;
                parent = array.elements().nth(place);
            } else {
                if names(&shapes, &key) {
                    shown = step;
                }
                parent = parent.and_then(|object| object.get(&key));
            }
            masked.extend(["/", shown]);
            let children = shapes.iter().flat_map(|shape| shape.child_shapes());
            let children = children.filter(|(name, _)| *name == key || *name == "*");
            shapes = self.shapes.with_alternatives(children.map(|(_, id)| id).collect());
        }
        masked
    }

    /// Whether a `format` may apply to a string in `value` whose text `is_meant`. Some clients
    /// hold a result to its formats, which Toolgate takes for annotations.
    pub fn gives_format_to(&self, value: Node<'_>, is_meant: &dyn Fn(&str) -> bool) -> bool {
        self.shapes.all.iter().any(|shape| shape.has_format)
            && self.shapes.give_format_to(vec![ROOT], value, is_meant)
    }

    /// Whether each key is in `properties` or `required` of the root, or of an alternative for it.
    pub(crate) fn names_at_root<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> bool {
        let shapes = self.shapes.with_alternatives(vec![ROOT]);
        keys.into_iter().all(|key| names(&shapes, key))
    }

    /// Whether every alternative for the root has a `type`, a `const` or an `enum`.
    pub(crate) fn states_root_type(&self) -> bool {
        self.shapes.states_type(ROOT, &mut HashMap::new())
    }
}

impl Shapes {
    /// These shapes, and all that may apply to the same value.
    fn with_alternatives(&self, mut pending: Vec<ShapeId>) -> Vec<&Shape> {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        while let Some(id) = pending.pop() {
            if let Some(shape) = self.get(id)
                && seen.insert(id)
            {
                pending.extend(shape.in_place.iter().flat_map(|rules| rules.declaring()));
                found.push(shape);
            }
        }
        found
    }

    fn give_format_to(
        &self,
        ids: Vec<ShapeId>,
        value: Node<'_>,
        is_meant: &dyn Fn(&str) -> bool,
    ) -> bool {
        if ids.is_empty() || !is_meant(value.raw()) {
            return false;
        }
        let shapes = self.with_alternatives(ids);
        let members = value.members().map(|member| (member.name, member.value));
        let mut children = members.chain(value.elements().map(|element| ("*", element)));
        (value.kind() == Kind::String && shapes.iter().any(|shape| shape.has_format))
            || children.any(|(key, child)| {
                let ids = shapes.iter().flat_map(|shape| shape.child_shapes());
                let ids = ids.filter(|(name, _)| *name == key || *name == "*");
                self.give_format_to(ids.map(|(_, id)| id).collect(), child, is_meant)
            })
    }

    fn states_type(&self, id: ShapeId, known: &mut HashMap<ShapeId, bool>) -> bool {
        let Some(shape) = self.get(id) else { return false };
        if shape.kinds != JsonTypeSet::all() {
            return true;
        }
        if let Some(states) = known.get(&id) {
            return *states;
        }
        known.insert(id, false);
        let states = shape.in_place.as_ref().is_some_and(|rules| {
            let mut states = |id: ShapeId| self.states_type(id, known);
            rules.always().any(&mut states)
                || rules.unions().any(|branches| branches.iter().copied().all(&mut states))
        });
        known.insert(id, states);
        states
    }
}

fn names(shapes: &[&Shape], key: &str) -> bool {
    shapes.iter().filter_map(|shape| shape.members.as_ref()).any(|rules| rules.find(key).is_some())
}
