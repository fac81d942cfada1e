//! Builds [`Shapes`] from a schema.

use std::collections::{BTreeMap, HashMap, HashSet};

use referencing::{Draft, Registry};
use serde_json::Value;

use super::assertion::Assertion;
use super::pattern::Pattern;
use super::scope::{ScopeId, Scopes};
use super::shape::{
    Contains, ElementRules, InPlaceRules, MemberRules, Named, Shape, ShapeId, Shapes, by_length,
    loose,
};
use super::site::Site;
use super::{SchemaError, cost, nullable, pointers};

const BASE_URI: &str = "toolgate://schema/";

impl Shapes {
    pub(crate) fn compile(root: &Value, draft: Draft) -> Result<Self, SchemaError> {
        let resource = draft.create_resource_ref(root);
        let registry = Registry::new().draft(draft).add(BASE_URI, resource)?.prepare()?;
        let resolver = registry.resolver(referencing::uri::from_str(BASE_URI)?);
        let resolver = resolver.in_subresource(resource)?;

        let parts = pointers::parts(root);
        let mut graph = Graph {
            scopes: Scopes::new(&parts),
            own: parts.into_iter().map(std::ptr::from_ref).collect(),
            ids: HashMap::new(),
            places: Vec::new(),
        };
        graph.id_of(Site { root, schema: root, resolver, draft }, Scopes::OUTERMOST);
        let mut shapes = Self { all: Vec::new(), wrapped_root: None };
        while let Some((site, scope)) = graph.places.get(shapes.all.len()).cloned() {
            cost::check_count(graph.places.len())?;
            shapes.all.push(Builder { graph: &mut graph, site, scope }.shape()?);
        }
        cost::check_nesting(&shapes).map_err(|(id, problem)| {
            let place = graph.places.get(id).map_or(root, |(site, _)| site.schema);
            SchemaError::new(pointers::pointer_to(root, place), problem)
        })?;
        Ok(shapes)
    }
}

struct Graph<'r> {
    scopes: Scopes<'r>,
    /// The parts of the schema. References can also lead to the meta-schemas.
    own: HashSet<*const Value>,
    ids: HashMap<(*const Value, ScopeId), ShapeId>,
    /// What each shape is made from.
    places: Vec<(Site<'r>, ScopeId)>,
}

impl<'r> Graph<'r> {
    fn id_of(&mut self, site: Site<'r>, outer: ScopeId) -> ShapeId {
        let scope = self.scopes.enter(outer, &site);
        *self.ids.entry((site.schema, scope)).or_insert_with(|| {
            self.places.push((site, scope));
            self.places.len() - 1
        })
    }

    fn owns(&self, site: &Site<'r>) -> bool {
        self.own.contains(&std::ptr::from_ref(site.schema))
    }
}

/// Makes one shape.
struct Builder<'g, 'r> {
    graph: &'g mut Graph<'r>,
    site: Site<'r>,
    scope: ScopeId,
}

impl<'r> Builder<'_, 'r> {
    fn shape(mut self) -> Result<Shape, SchemaError> {
        if !self.site.schema.is_object() && !self.site.schema.is_boolean() {
            return Err(self.site.malformed(self.site.schema, "a schema"));
        }
        let types = self.site.stated_types()?;
        Ok(Shape {
            types,
            kinds: self.site.kinds(types),
            assertions: Assertion::all_at(&self.site, types)?,
            members: self.member_rules()?.map(Box::new),
            elements: self.element_rules()?.map(Box::new),
            in_place: self.in_place_rules()?.map(Box::new),
            has_format: self.site.schema.get("format").is_some(),
        })
    }

    fn child(&mut self, schema: &'r Value) -> Result<ShapeId, SchemaError> {
        Ok(self.graph.id_of(self.site.inner(schema)?, self.scope))
    }

    fn one(&mut self, keyword: &str) -> Result<Option<ShapeId>, SchemaError> {
        self.site.keyword(keyword).map(|schema| self.child(schema)).transpose()
    }

    fn list(&mut self, keyword: &str) -> Result<Option<Vec<ShapeId>>, SchemaError> {
        let schemas = self.site.list(keyword)?;
        schemas.map(|all| all.iter().map(|schema| self.child(schema)).collect()).transpose()
    }

    /// For the members that other keywords leave: their shape, and whether they are forbidden.
    fn remaining(&mut self, keyword: &str) -> Result<(Option<ShapeId>, bool), SchemaError> {
        match self.site.keyword(keyword) {
            Some(Value::Bool(false)) => Ok((None, true)),
            _ => Ok((self.one(keyword)?, false)),
        }
    }

    fn member_rules(&mut self) -> Result<Option<MemberRules>, SchemaError> {
        let mut rules = MemberRules {
            has_properties: self.site.keyword("properties").is_some(),
            names: self.one("propertyNames")?,
            ..MemberRules::default()
        };
        self.add_names(&mut rules)?;
        for (source, schema) in self.site.map("patternProperties")? {
            let pattern = Pattern::compile(source).filter(Pattern::is_linear).ok_or_else(|| {
                let problem = "a pattern for names must be valid, and without look-around or back-references.";
                self.site.error(schema, problem)
            })?;
            rules.patterns.push((pattern, self.child(schema)?));
        }
        (rules.additional, rules.forbids_additional) = self.remaining("additionalProperties")?;
        (rules.unevaluated, rules.forbids_unevaluated) = self.remaining("unevaluatedProperties")?;
        rules.closes = rules.named.iter().any(|named| named.shape.is_some())
            || !rules.patterns.is_empty()
            || rules.forbids_additional
            || rules.forbids_unevaluated;
        let has_shapes = rules.additional.or(rules.unevaluated).or(rules.names).is_some();
        let says_anything =
            has_shapes || rules.closes || rules.has_properties || !rules.named.is_empty();
        Ok(says_anything.then_some(rules))
    }

    /// From `properties` and `required`.
    fn add_names(&mut self, rules: &mut MemberRules) -> Result<(), SchemaError> {
        let mut named = BTreeMap::new();
        if let Some(list) = self.site.keyword("required") {
            for name in self.site.names_in(list)? {
                if named.insert(name, Named::new(name, true)).is_none() {
                    rules.required.push(name.to_owned());
                }
            }
        }
        for (name, schema) in self.site.map("properties")? {
            let values = self.site.inner(schema)?.listed_values();
            rules.tags.extend(values.map(|values| (name.clone(), values.to_vec())));
            let shape = self.child(schema)?;
            named.entry(name).or_insert_with(|| Named::new(name, false)).shape = Some(shape);
        }
        for name in named.keys() {
            let mut spelling = String::new();
            loose(name, &mut spelling);
            rules.spellings.entry(spelling).or_default().push((*name).to_owned());
        }
        rules.named = named.into_values().collect();
        rules.named.sort_unstable_by(|a, b| by_length(&a.name).cmp(&by_length(&b.name)));
        Ok(())
    }

    fn element_rules(&mut self) -> Result<Option<ElementRules>, SchemaError> {
        let (prefix, rest) = match self.site.keyword("items") {
            Some(tuple @ Value::Array(_)) if self.site.keyword("prefixItems").is_some() => {
                return Err(self.site.malformed(tuple, "a schema"));
            }
            Some(Value::Array(_)) => (self.list("items")?, self.one("additionalItems")?),
            Some(Value::Object(_) | Value::Bool(_)) => {
                (self.list("prefixItems")?, self.one("items")?)
            }
            _ => (self.list("prefixItems")?, None),
        };
        let rules = ElementRules {
            prefix: prefix.unwrap_or_default(),
            rest,
            contains: self.contains()?,
            unevaluated: self.one("unevaluatedItems")?,
        };
        let says_anything = rules.shapes().next().is_some();
        Ok(says_anything.then_some(rules))
    }

    fn contains(&mut self) -> Result<Option<Contains>, SchemaError> {
        let Some(shape) = self.one("contains")? else { return Ok(None) };
        Ok(Some(Contains {
            shape,
            fewest: self.site.count("minContains")?.unwrap_or(1),
            most: self.site.count("maxContains")?,
            evaluates: self.site.draft >= Draft::Draft202012,
        }))
    }

    fn in_place_rules(&mut self) -> Result<Option<InPlaceRules>, SchemaError> {
        let mut rules = InPlaceRules {
            all_of: self.list("allOf")?.unwrap_or_default(),
            any_of: self.list("anyOf")?,
            one_of: self.list("oneOf")?,
            condition: self.one("if")?,
            negated: self.one("not")?,
            ..InPlaceRules::default()
        };
        if let Some(branch) = nullable::branch_beside_null(self.site.schema)
            && rules.any_of.is_some()
        {
            rules.beside_null = Some(self.child(branch)?);
        }
        if rules.condition.is_some() {
            rules.then = self.one("then")?;
            rules.otherwise = self.one("else")?;
        }
        for (name, schema) in self.site.map("dependentSchemas")? {
            rules.dependent.push((name.clone(), self.child(schema)?));
        }
        for (name, schema) in self.site.map("dependencies")?.filter(|(_, it)| !it.is_array()) {
            let shape = self.child(schema)?;
            rules.dependent.push((name.clone(), shape));
            rules.old_dependent.push(shape);
        }
        self.add_references(&mut rules)?;
        let says_anything = rules.unions().next().is_some() || rules.shapes().next().is_some();
        Ok(says_anything.then_some(rules))
    }

    fn add_references(&mut self, rules: &mut InPlaceRules) -> Result<(), SchemaError> {
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let Some(reference) = self.site.text(keyword)? else { continue };
            let target = match keyword {
                "$ref" => self.site.referred(reference)?,
                _ => self.graph.scopes.target(self.scope, &self.site, reference)?,
            };
            let is_idle = match keyword {
                "$recursiveRef" => self.site.draft != Draft::Draft201909,
                _ => reference.is_empty(),
            };
            let list = if is_idle {
                &mut rules.idle_references
            } else if self.graph.owns(&target) {
                &mut rules.references
            } else {
                &mut rules.meta_schemas
            };
            list.push(self.graph.id_of(target, self.scope));
        }
        Ok(())
    }
}
