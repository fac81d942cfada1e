//! Where a dynamic reference leads: to the outermost resource, of those on the way to it, that has
//! its anchor. A subschema gets a shape for each scope that it is reached in.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::SchemaError;
use super::site::Site;

pub(super) type ScopeId = usize;

/// Stands for `$recursiveAnchor: true`, which `"#"` refers to.
const RECURSIVE: &str = "";
/// The anchor that the meta-schemas of 2020-12 use.
const META: &str = "meta";

pub(super) struct Scopes<'r> {
    anchors: BTreeSet<&'r str>,
    /// In each scope, what the anchors stand for.
    all: Vec<BTreeMap<&'r str, Site<'r>>>,
    /// From a scope and a resource's URI to the scope inside that resource.
    entered: BTreeMap<(ScopeId, String), ScopeId>,
}

impl<'r> Scopes<'r> {
    pub const OUTERMOST: ScopeId = 0;

    pub fn new(parts: &[&'r Value]) -> Self {
        let own = parts.iter().filter_map(|part| part.get("$dynamicAnchor")?.as_str());
        Self {
            anchors: own.chain([RECURSIVE, META]).collect(),
            all: vec![BTreeMap::new()],
            entered: BTreeMap::new(),
        }
    }

    /// The scope at `site`, for a value that gets there from `outer`.
    pub fn enter(&mut self, outer: ScopeId, site: &Site<'r>) -> ScopeId {
        let resource = (outer, site.resolver.base_uri().as_str().to_owned());
        *self.entered.entry(resource).or_insert_with(|| {
            let Some(known) = self.all.get(outer) else { return outer };
            let unbound = self.anchors.iter().filter(|name| !known.contains_key(*name));
            let mut bound: BTreeMap<_, _> =
                unbound.filter_map(|name| Some((*name, anchored(site, name)?))).collect();
            if bound.is_empty() {
                return outer;
            }
            bound.extend(known.clone());
            self.all.push(bound);
            self.all.len() - 1
        })
    }

    /// A reference is dynamic only if its plain target has the anchor that it names.
    pub fn target(
        &self,
        scope: ScopeId,
        site: &Site<'r>,
        reference: &str,
    ) -> Result<Site<'r>, SchemaError> {
        let plain = site.referred(reference)?;
        let name = reference.rsplit_once('#').map(|(_, name)| name);
        let name = name.filter(|name| has_anchor(plain.schema, name));
        let outermost = name.and_then(|name| self.all.get(scope)?.get(name));
        Ok(outermost.cloned().unwrap_or(plain))
    }
}

/// The subschema with this anchor, in the resource that `site` is in.
fn anchored<'r>(site: &Site<'r>, name: &str) -> Option<Site<'r>> {
    let (schema, resolver, draft) = site.resolver.lookup(&format!("#{name}")).ok()?.into_inner();
    has_anchor(schema, name).then_some(Site { root: site.root, schema, resolver, draft })
}

fn has_anchor(schema: &Value, name: &str) -> bool {
    if name == RECURSIVE {
        schema.get("$recursiveAnchor").is_some_and(|flag| flag == true)
    } else {
        schema.get("$dynamicAnchor").is_some_and(|own| own == name)
    }
}
