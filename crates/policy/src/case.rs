//! One call as Cedar takes it, with only the values that its policies read.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use cedar_policy::{
    Context, Entities, Entity, EntityId, EntityTypeName, EntityUid, Request,
    RestrictedExpression as Cedar,
};
use jiff::Timestamp;
use serde_json::Value;
use toolgate_json::Node;
use toolgate_wire::{Caller, Offer, is_scope_claim};

use crate::analysis::Reads;
use crate::held::{HeldCatalog, Resource};
use crate::offers::Item;
use crate::rules::Rules;
use crate::shape::Shape;
use crate::slices::{Slice, Slices};
use crate::values::{convert, convert_text};
use crate::within::Within;
use crate::{CALL_TOOL, ClaimType, EXCEPTION, READ, action_of, group_of, uri};

/// The tool that policy is asked about.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    pub catalog: &'a HeldCatalog,
    pub tool: &'a Resource,
    pub catalogued: bool,
    pub excepted: bool,
    /// The resource or prompt that stands in the tool's place.
    pub item: Option<&'a Item>,
}

impl<'a> Callee<'a> {
    pub fn of_item(catalog: &'a HeldCatalog, item: &'a Item) -> Self {
        Self { catalog, tool: &item.resource, catalogued: true, excepted: false, item: Some(item) }
    }
}

/// What differs from one call of a tool to the next.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub arguments: Option<Node<'a>>,
    /// The names of the detectors that matched.
    pub detected: &'a [String],
    pub labels: &'a [String],
    pub now: Timestamp,
}

pub(crate) struct Case<'a> {
    rules: &'a Rules,
    callee: Callee<'a>,
    pub slices: Vec<&'a Slice>,
}

type Attribute<'a> = (&'a str, &'a dyn Fn() -> Cedar);

struct Parties {
    principal: EntityUid,
    action: EntityUid,
    resource: EntityUid,
    entities: Entities,
}

/// Cedar's own messages can quote values, so none is passed on.
pub(crate) fn unevaluable<E>(_: E) -> String {
    "policy could not be evaluated on this call".into()
}

impl<'a> Case<'a> {
    pub fn new(rules: &'a Rules, slices: &'a Slices, callee: Callee<'a>) -> Self {
        Self { rules, callee, slices: slices.of(callee.tool, callee.catalogued) }
    }

    pub fn reads(&self, variable: &str, attribute: &str) -> bool {
        self.slices.iter().any(|it| it.reads.of(variable).and_then(|it| it.of(attribute)).is_some())
    }

    pub fn request(
        &self,
        caller: &Caller,
        facts: Facts<'_>,
    ) -> Result<(Request, Entities), String> {
        let mut pairs = self.call_attributes(facts)?;
        pairs.extend(self.callee_attributes());
        let context = Context::from_pairs(pairs).map_err(unevaluable)?;
        let Parties { principal, action, resource, entities } = self.parties(caller)?;
        Ok((
            Request::new(principal, action, resource, context, None).map_err(unevaluable)?,
            entities,
        ))
    }

    /// Of a tool's context nothing is known, and of an item's only what the item decides.
    pub fn partial_request(&self, caller: &Caller) -> Result<(Request, Entities), String> {
        let Parties { principal, action, resource, entities } = self.parties(caller)?;
        let mut request = Request::builder().principal(principal).action(action).resource(resource);
        if self.callee.item.is_some() {
            let unknown = CALL_ATTRIBUTES.map(|name| (name.to_owned(), Cedar::new_unknown(name)));
            let pairs = self.callee_attributes().into_iter().chain(unknown);
            request = request.context(Context::from_pairs(pairs).map_err(unevaluable)?);
        }
        Ok((request.build(), entities))
    }

    /// Building a value costs about as much as evaluating a policy, so the others are left out.
    fn those_read(&self, variable: &str, attributes: &[Attribute<'_>]) -> Vec<(String, Cedar)> {
        let read = attributes.iter().filter(|(name, _)| self.reads(variable, name));
        read.map(|(name, value)| ((*name).to_owned(), value())).collect()
    }

    fn call_attributes(&self, facts: Facts<'_>) -> Result<Vec<(String, Cedar)>, String> {
        let Facts { arguments, detected, labels, now } = facts;
        let highest = self.rules.highest(labels);
        let attributes: [Attribute<'_>; 5] = [
            ("session_sensitivity", &|| string(highest)),
            ("session_sensitivity_rank", &|| Cedar::new_long(self.rules.rank(highest).into())),
            ("session_labels", &|| strings(labels)),
            ("detected", &|| strings(detected)),
            ("now", &|| Cedar::new_datetime(format!("{now:.3}"))),
        ];
        let mut pairs = self.those_read("context", &attributes);
        pairs.extend(self.arguments(arguments)?.map(|value| ("arguments".into(), value)));
        if self.callee.item.is_none() && self.reads("context", "within") {
            let names = &self.rules.settings.path_arguments;
            pairs.extend(within(&Within::of_arguments(names, arguments, self.shape())));
        }
        Ok(pairs)
    }

    fn callee_attributes(&self) -> Vec<(String, Cedar)> {
        let Callee { catalog, tool, item, .. } = self.callee;
        let attributes: [Attribute<'_>; 3] = [
            ("compliance_domain", &|| string(&tool.compliance_domain)),
            ("requires_baa", &|| Cedar::new_bool(tool.requires_baa)),
            ("catalog_hash", &|| string(catalog.catalog.hash())),
        ];
        let mut pairs = self.those_read("context", &attributes);
        if let Some(Item { offer, name, .. }) = item {
            pairs.push((offer.key().into(), string(name)));
            let file = uri::file_path(name).filter(|_| *offer == Offer::Resource);
            pairs.extend(file.and_then(|path| within(&Within::of_path(path))));
        }
        pairs
    }

    fn shape(&self) -> &'a Shape {
        let Callee { catalog, tool, catalogued, .. } = self.callee;
        let own = catalog.tool(&tool.name).filter(|_| catalogued);
        own.map_or(&self.rules.common_arguments, |tool| &tool.arguments)
    }

    fn arguments(&self, arguments: Option<Node<'_>>) -> Result<Option<Cedar>, String> {
        let mut reads: Option<Cow<'_, Reads>> = None;
        for more in self.slices.iter().filter_map(|slice| slice.reads.arguments()) {
            match &mut reads {
                Some(reads) => reads.to_mut().merge(more),
                None => reads = Some(Cow::Borrowed(more)),
            }
        }
        let converted = reads.map(|reads| match arguments.filter(|node| !node.is_null()) {
            Some(node) => convert(node, self.shape(), &reads),
            None => convert_text("{}", self.shape(), &reads),
        });
        converted.transpose().map_err(|error| error.within("arguments").to_string())
    }

    fn parties(&self, caller: &Caller) -> Result<Parties, String> {
        let Callee { tool, catalogued, excepted, .. } = self.callee;
        let types = &self.rules.types;
        let action_name = if catalogued { action_of(&tool.name) } else { EXCEPTION };
        let principal = uid(&types.agent, &caller.id);
        let action = uid(&types.action, action_name);
        let resource = uid(&types.tool, &tool.name);
        let attributes: [Attribute<'_>; 10] = [
            ("tool_name", &|| string(&tool.name)),
            ("server_name", &|| string(&tool.server_name)),
            ("compliance_domain", &|| string(&tool.compliance_domain)),
            ("requires_baa", &|| Cedar::new_bool(tool.requires_baa)),
            ("sensitivity_level", &|| string(&tool.sensitivity_level)),
            ("approved_by", &|| string(&tool.approved_by)),
            ("catalog_exception", &|| Cedar::new_bool(excepted)),
            ("read_only", &|| Cedar::new_bool(tool.hints.read_only)),
            ("destructive", &|| Cedar::new_bool(tool.hints.destructive)),
            ("open_world", &|| Cedar::new_bool(tool.hints.open_world)),
        ];
        let attributes = self.those_read("resource", &attributes).into_iter().collect();
        let groups = caller.groups.iter().map(|group| uid(&types.group, group)).collect();
        let server = HashSet::from([uid(&types.server, &tool.server)]);
        let entities = [
            Entity::new(principal.clone(), self.claims(caller)?, groups).map_err(unevaluable)?,
            self.action_entity(action_name),
            Entity::new(resource.clone(), attributes, server).map_err(unevaluable)?,
        ];
        let others = self.placed_entities().into_iter();
        let others = others.filter(|other| ![&action, &resource].contains(&&other.uid()));
        let entities = Entities::from_entities(entities.into_iter().chain(others), None);
        Ok(Parties { principal, action, resource, entities: entities.map_err(unevaluable)? })
    }

    fn action_entity(&self, name: &str) -> Entity {
        let actions = &self.rules.types.action;
        Entity::new_no_attrs(uid(actions, name), [uid(actions, group_of(name))].into())
    }

    /// Cedar takes an entity that it was not given to be in nothing.
    fn placed_entities(&self) -> Vec<Entity> {
        let types = &self.rules.types;
        let tools: BTreeSet<_> = self.slices.iter().flat_map(|it| &it.placed_tools).collect();
        let actions: BTreeSet<_> = self.slices.iter().flat_map(|it| &it.placed_actions).collect();
        let mut entities = Vec::new();
        for tool in tools.into_iter().filter_map(|name| self.callee.catalog.tool(name)) {
            let Resource { name, server, .. } = &tool.resource;
            let server = uid(&types.server, server);
            entities.push(Entity::new_no_attrs(uid(&types.tool, name), [server].into()));
        }
        let actions =
            actions.into_iter().filter(|action| ![CALL_TOOL, READ].contains(&action.as_str()));
        entities.extend(actions.map(|action| self.action_entity(action)));
        entities
    }

    fn claims(&self, caller: &Caller) -> Result<HashMap<String, Cedar>, String> {
        let whole = Reads { whole: true, ..Reads::default() };
        let mut claims = HashMap::new();
        for (name, &claim_type) in &self.rules.options.claims {
            let json = match (caller.claims.get(name), claim_type) {
                (None | Some(Value::Null), _) => continue,
                _ if !self.reads("principal", name) => continue,
                (Some(Value::String(scopes)), ClaimType::StringSet) if is_scope_claim(name) => {
                    Value::from_iter(scopes.split_ascii_whitespace()).to_string()
                }
                // Istio has split it.
                (Some(Value::Array(scopes)), ClaimType::String)
                    if is_scope_claim(name) && scopes.iter().all(Value::is_string) =>
                {
                    let scopes: Vec<_> = scopes.iter().filter_map(Value::as_str).collect();
                    Value::from(scopes.join(" ")).to_string()
                }
                (Some(one @ Value::String(_)), ClaimType::StringSet) => format!("[{one}]"),
                (Some(value), _) => value.to_string(),
            };
            let value = convert_text(&json, &claim_type.into(), &whole);
            claims.insert(
                name.clone(),
                value.map_err(|e| e.within(name).within("principal").to_string())?,
            );
        }
        Ok(claims)
    }
}

/// What [`Case::call_attributes`] can give an item.
const CALL_ATTRIBUTES: [&str; 6] = [
    "session_sensitivity",
    "session_sensitivity_rank",
    "session_labels",
    "detected",
    "now",
    "arguments",
];

fn within(within: &Within) -> Option<(String, Cedar)> {
    Some(("within".into(), strings(&within.directories()?)))
}

fn uid(entity_type: &EntityTypeName, id: &str) -> EntityUid {
    EntityUid::from_type_name_and_id(entity_type.clone(), EntityId::new(id))
}

fn string(text: &str) -> Cedar {
    Cedar::new_string(text.to_owned())
}

fn strings(texts: &[String]) -> Cedar {
    Cedar::new_set(texts.iter().map(|text| string(text)))
}
