//! Refuses schemas whose cost does not depend on the value, where fuel could not stop it.

use serde_json::Value;

use super::SchemaError;
use super::shape::{ShapeId, Shapes};

const MAX_SUBSCHEMAS: usize = 20_000;
/// How many subschemas may apply to one value, counting each way that one is reached.
const MAX_APPLICATIONS: usize = 5_000;
/// How deep references and combinators may nest on one value; each level takes stack.
const MAX_NESTING: usize = 24;
/// Correcting a schema keeps the JSON Pointer of each part, so a long name is copied for all that it holds.
const MAX_POINTER_BYTES: usize = 64 << 20;

type TooCostly = (ShapeId, String);

/// Comes before anything is built from the schema.
pub(super) fn check_pointers(schema: &Value) -> Result<(), SchemaError> {
    if pointer_bytes(schema, 0) > MAX_POINTER_BYTES {
        let why = format!("the paths to its parts take over {} MiB", MAX_POINTER_BYTES >> 20);
        return Err(SchemaError::new("", too_costly(&why)));
    }
    Ok(())
}

fn pointer_bytes(value: &Value, own: usize) -> usize {
    let members = value.as_object().into_iter().flatten();
    let members = members.map(|(name, member)| pointer_bytes(member, own + 1 + name.len()));
    // The values that an `enum` lists get no pointers.
    let elements = value.as_array().into_iter().flatten();
    let elements = elements.filter(|e| e.is_object() || e.is_array() || e.is_boolean());
    let elements = elements.map(|element| pointer_bytes(element, own + 2));
    members.chain(elements).fold(own, usize::saturating_add)
}

pub(super) fn check_count(subschemas: usize) -> Result<(), SchemaError> {
    if subschemas > MAX_SUBSCHEMAS {
        let why = format!("it has more than {MAX_SUBSCHEMAS} subschemas");
        return Err(SchemaError::new("", too_costly(&why)));
    }
    Ok(())
}

pub(super) fn check_nesting(shapes: &Shapes) -> Result<(), TooCostly> {
    let mut known = vec![None; shapes.all.len()];
    for id in 0..shapes.all.len() {
        expansion(shapes, id, 0, &mut known)?;
    }
    Ok(())
}

fn too_costly(why: &str) -> String {
    format!("too costly to check: {why}. Simplify it.")
}

#[derive(Clone, Copy)]
struct Expansion {
    applications: usize,
    nesting: usize,
}

fn expansion(
    shapes: &Shapes,
    id: ShapeId,
    depth: usize,
    known: &mut [Option<Expansion>],
) -> Result<Expansion, TooCostly> {
    let too_deep = || {
        let what = format!("it applies itself to the same value, or nests over {MAX_NESTING} deep");
        (id, too_costly(&what))
    };
    if let Some(Some(expansion)) = known.get(id) {
        return Ok(*expansion);
    }
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    let mut total = Expansion { applications: 1, nesting: 0 };
    let rules = shapes.get(id).and_then(|shape| shape.in_place.as_ref());
    for inner in rules.into_iter().flat_map(|rules| rules.shapes()) {
        let inner = expansion(shapes, inner, depth + 1, known)?;
        total.applications += inner.applications;
        total.nesting = total.nesting.max(inner.nesting + 1);
    }
    if total.nesting > MAX_NESTING {
        return Err(too_deep());
    }
    if total.applications > MAX_APPLICATIONS {
        let what = format!("it applies over {MAX_APPLICATIONS} subschemas to one value");
        return Err((id, too_costly(&what)));
    }
    if let Some(slot) = known.get_mut(id) {
        *slot = Some(total);
    }
    Ok(total)
}
