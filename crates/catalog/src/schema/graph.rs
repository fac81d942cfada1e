//! Builds [`Shapes`] from a schema, resolving references as the validator does.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jsonschema::{Draft, JsonType, JsonTypeSet, Registry};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use referencing::Resolver;
use serde_json::{Map, Value, json};

use super::pattern::Pattern;
use super::shape::{
    ElementRules, InPlaceRules, MemberRules, Shape, ShapeId, Shapes, by_length, loose,
    may_hold_json,
};
use super::{SchemaError, cost, nullable, options};

const BASE_URI: &str = "toolgate://schema/";
const FRAGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'~').remove(b'$');

impl Shapes {
    pub(super) fn compile(root: &Value, draft: Draft) -> Result<Self, SchemaError> {
        let resource = draft.create_resource_ref(root);
        let registry = Registry::new().draft(draft).add(BASE_URI, resource)?.prepare()?;
        let resolver = registry.resolver(jsonschema::uri::from_str(BASE_URI)?);
        let resolver = resolver.in_subresource(resource)?;
        let base_uri = resolver.base_uri();

        let mut builder = Builder {
            pointers: HashMap::new(),
            ids: HashMap::new(),
            sources: Vec::new(),
            pending: VecDeque::new(),
        };
        builder.index(root, &mut String::new());
        builder.id_of(Site { schema: root, resolver, draft });
        let mut shapes = Self { all: Vec::new(), wrapped_root: None };
        while let Some(site) = builder.pending.pop_front() {
            shapes.all.push(builder.shape(&site)?);
        }

        let mut tested: Vec<_> = shapes.all.iter().flat_map(Shape::tested_shapes).collect();
        tested.sort_unstable();
        tested.dedup();
        tested
            .retain(|id| builder.sources.get(*id).is_some_and(|source| admits_containers(source)));
        cost::check(&shapes, &tested).map_err(|(id, problem)| {
            SchemaError::new(builder.sources.get(id).map_or("", |s| builder.pointer(s)), problem)
        })?;
        for id in tested {
            if let (Some(shape), Some(source)) = (shapes.all.get_mut(id), builder.sources.get(id)) {
                let fragment = utf8_percent_encode(builder.pointer(source), FRAGMENT);
                let reference = json!({ "$ref": format!("{base_uri}#{fragment}") });
                let options = options().with_registry(&registry).with_draft(draft);
                shape.matcher = Some(options.build(&reference)?);
            }
        }
        Ok(shapes)
    }
}

fn admits_containers(schema: &Value) -> bool {
    let scalar = |name: &str| !matches!(name, "array" | "object");
    // Before 2019-09, a `type` beside `$ref` means nothing.
    schema.get("$ref").is_some() || !schema.get("type").and_then(Value::as_str).is_some_and(scalar)
}

fn type_set(types: impl Iterator<Item = JsonType>) -> JsonTypeSet {
    let widened = types.map(|one| if one == JsonType::Integer { JsonType::Number } else { one });
    widened.fold(JsonTypeSet::empty(), JsonTypeSet::insert)
}

/// A subschema, with what its keywords and references mean there.
struct Site<'r> {
    schema: &'r Value,
    resolver: Resolver<'r>,
    draft: Draft,
}

impl<'r> Site<'r> {
    fn keyword(&self, name: &str) -> Option<&'r Value> {
        let siblings_ignored = self.draft <= Draft::Draft7 && self.schema.get("$ref").is_some();
        // The validator honours `dependencies` in the dialects that renamed it too.
        let known = name == "dependencies" || self.draft.is_known_keyword(name);
        let applies = known && (name == "$ref" || !siblings_ignored);
        if applies { self.schema.get(name) } else { None }
    }

    fn inner(&self, schema: &'r Value) -> Result<Self, SchemaError> {
        let draft = self.draft.detect(schema);
        let resolver = self.resolver.in_subresource(draft.create_resource_ref(schema))?;
        Ok(Site { schema, resolver, draft })
    }

    fn listed_values(&self) -> Option<Vec<Value>> {
        let only = self.keyword("const").map(|value| vec![value.clone()]);
        only.or_else(|| self.keyword("enum")?.as_array().cloned())
    }

    /// See [`Shape::types`].
    fn types(&self) -> Option<JsonTypeSet> {
        if self.schema == false {
            return Some(JsonTypeSet::empty());
        }
        let mut types = JsonTypeSet::all();
        if let Some(names) = self.keyword("type") {
            let names = names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice);
            types = type_set(names.iter().filter_map(|name| name.as_str()?.parse().ok()));
        }
        let only = self.keyword("const").map(std::slice::from_ref);
        if let Some(values) = only.or_else(|| Some(self.keyword("enum")?.as_array()?)) {
            let values = values.iter().filter(|value| value.as_str().is_none_or(may_hold_json));
            types = types.intersect(type_set(values.map(JsonType::from)));
        }
        Some(types)
    }

    fn map(&self, name: &str) -> impl Iterator<Item = (&'r String, &'r Value)> + use<'r> {
        self.keyword(name).and_then(Value::as_object).into_iter().flat_map(Map::iter)
    }
}

/// Subschemas are told apart by their addresses.
struct Builder<'r> {
    pointers: HashMap<*const Value, String>,
    ids: HashMap<*const Value, ShapeId>,
    sources: Vec<&'r Value>,
    pending: VecDeque<Site<'r>>,
}

impl<'r> Builder<'r> {
    fn index(&mut self, value: &Value, pointer: &mut String) {
        if value.is_object() || value.is_boolean() {
            self.pointers.insert(value, pointer.clone());
        }
        let members = value.as_object().into_iter().flatten();
        let members =
            members.map(|(name, child)| (name.replace('~', "~0").replace('/', "~1"), child));
        let elements = value.as_array().into_iter().flatten().enumerate();
        for (step, child) in members.chain(elements.map(|(at, child)| (at.to_string(), child))) {
            let length = pointer.len();
            pointer.extend(["/", &step]);
            self.index(child, pointer);
            pointer.truncate(length);
        }
    }

    fn pointer(&self, schema: &Value) -> &str {
        self.pointers.get(&std::ptr::from_ref(schema)).map_or("", String::as_str)
    }

    fn id_of(&mut self, site: Site<'r>) -> ShapeId {
        *self.ids.entry(site.schema).or_insert_with(|| {
            self.sources.push(site.schema);
            self.pending.push_back(site);
            self.sources.len() - 1
        })
    }

    fn child(&mut self, parent: &Site<'r>, schema: &'r Value) -> Result<ShapeId, SchemaError> {
        Ok(self.id_of(parent.inner(schema)?))
    }

    fn one(&mut self, site: &Site<'r>, keyword: &str) -> Result<Option<ShapeId>, SchemaError> {
        let schema = site.keyword(keyword).filter(|schema| !schema.is_array());
        schema.map(|schema| self.child(site, schema)).transpose()
    }

    fn list(&mut self, site: &Site<'r>, keyword: &str) -> Result<Vec<ShapeId>, SchemaError> {
        let schemas = site.keyword(keyword).and_then(Value::as_array).into_iter().flatten();
        schemas.map(|schema| self.child(site, schema)).collect()
    }

    fn shape(&mut self, site: &Site<'r>) -> Result<Shape, SchemaError> {
        // A reference to a meta-schema: the value is a schema itself, and stays whole.
        if !self.pointers.contains_key(&std::ptr::from_ref(site.schema)) {
            return Ok(Shape::default());
        }
        let type_lists = |name: &str| {
            let names = site.keyword("type")?;
            Some(names == name || names.as_array().is_some_and(|all| all.iter().any(|n| n == name)))
        };
        let mut shape = Shape {
            members: self.member_rules(site)?.map(Box::new),
            elements: Some(Box::new(self.element_rules(site)?)),
            in_place: Some(Box::new(self.in_place_rules(site)?)),
            matcher: None,
            has_format: site.schema.get("format").is_some(),
            says_object: type_lists("object") == Some(true),
            refuses_objects: type_lists("object") == Some(false),
            refuses_arrays: type_lists("array") == Some(false),
            types: site.types(),
        };
        if shape.same_value_shapes().next().is_none() {
            shape.in_place = None;
        }
        shape.elements.take_if(|rules| {
            rules.prefix.is_empty() && rules.rest.or(rules.contains).or(rules.unevaluated).is_none()
        });
        Ok(shape)
    }

    fn member_rules(&mut self, site: &Site<'r>) -> Result<Option<MemberRules>, SchemaError> {
        let required = site.keyword("required").and_then(Value::as_array).into_iter().flatten();
        let required = required.filter_map(Value::as_str);
        let mut named: BTreeMap<_, _> = required.clone().map(|name| (name, None)).collect();
        let mut tags = Vec::new();
        for (name, schema) in site.map("properties") {
            tags.extend(site.inner(schema)?.listed_values().map(|values| (name.clone(), values)));
            named.insert(name, Some(self.child(site, schema)?));
        }
        let mut rules = MemberRules {
            has_properties: site.keyword("properties").is_some(),
            closes: named.values().any(Option::is_some),
            names: self.one(site, "propertyNames")?,
            required: required.map(str::to_owned).collect(),
            tags,
            ..MemberRules::default()
        };
        for (name, shape) in named {
            let mut spelling = String::new();
            loose(name, &mut spelling);
            rules.spellings.entry(spelling).or_default().push(name.to_owned());
            rules.named.push((name.to_owned(), shape));
        }
        rules.named.sort_by(|(a, _), (b, _)| by_length(a).cmp(&by_length(b)));
        for (source, schema) in site.map("patternProperties") {
            let pattern = Pattern::compile(source).filter(Pattern::is_linear).ok_or_else(|| {
                let problem = "a pattern for names must be valid, and without look-around or back-references.";
                SchemaError::new(self.pointer(schema), problem)
            })?;
            rules.patterns.push((pattern, self.child(site, schema)?));
            rules.closes = true;
        }
        for (keyword, admitted) in [
            ("additionalProperties", &mut rules.additional),
            ("unevaluatedProperties", &mut rules.unevaluated),
        ] {
            match site.keyword(keyword) {
                Some(Value::Bool(false)) => rules.closes = true,
                _ => *admitted = self.one(site, keyword)?,
            }
        }
        let has_shapes = rules.additional.or(rules.unevaluated).or(rules.names).is_some();
        let says_anything =
            has_shapes || rules.closes || rules.has_properties || !rules.named.is_empty();
        Ok(says_anything.then_some(rules))
    }

    fn element_rules(&mut self, site: &Site<'r>) -> Result<ElementRules, SchemaError> {
        let is_old_tuple = site.keyword("items").is_some_and(Value::is_array);
        let (prefix, rest) =
            if is_old_tuple { ("items", "additionalItems") } else { ("prefixItems", "items") };
        Ok(ElementRules {
            prefix: self.list(site, prefix)?,
            rest: self.one(site, rest)?,
            contains: self.one(site, "contains")?,
            unevaluated: self.one(site, "unevaluatedItems")?,
        })
    }

    fn in_place_rules(&mut self, site: &Site<'r>) -> Result<InPlaceRules, SchemaError> {
        let mut rules = InPlaceRules {
            always: self.list(site, "allOf")?,
            unions: vec![self.list(site, "anyOf")?, self.list(site, "oneOf")?],
            condition: self.one(site, "if")?,
            negated: self.one(site, "not")?,
            ..InPlaceRules::default()
        };
        if let Some(branch) = nullable::branch_beside_null(site.schema)
            && site.keyword("anyOf").is_some()
        {
            rules.beside_null = Some(self.child(site, branch)?);
        }
        rules.unions.retain(|branches| !branches.is_empty());
        if rules.condition.is_some() {
            rules.then = self.one(site, "then")?;
            rules.otherwise = self.one(site, "else")?;
        }
        for (name, schema) in site.map("dependentSchemas").chain(site.map("dependencies")) {
            if !schema.is_array() {
                rules.dependent.push((name.clone(), self.child(site, schema)?));
            }
        }
        // A dynamic reference counts as a plain one here. That is exact within one resource; across
        // several, an extension's members are at worst undeclared.
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            if let Some(reference) = site.keyword(keyword).and_then(Value::as_str) {
                let resolved = site.resolver.lookup(reference).map_err(|error| SchemaError {
                    pointer: self.pointer(site.schema).to_owned(),
                    ..error.into()
                })?;
                let (schema, resolver, draft) = resolved.into_inner();
                rules.always.push(self.id_of(Site { schema, resolver, draft }));
            }
        }
        Ok(rules)
    }
}
