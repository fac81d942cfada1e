//! Asks Cedar about one call, or about every call that a caller could make to a tool.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Effect, Entities, Entity, EntityId,
    EntityTypeName, EntityUid, Request, RestrictedExpression as Cedar,
};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use toolgate_json::Node;
use toolgate_wire::{Caller, is_scope_claim};

use crate::analysis::Reads;
use crate::held::{HeldCatalog, Resource};
use crate::rules::{Rules, Slice};
use crate::values::{convert, convert_text};
use crate::{CALL_TOOL, ClaimType, EXCEPTION, action_of};

/// What policy says of a call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub allowed: bool,
    /// The ids of the policies that decided, or that failed.
    pub policies: Vec<String>,
    /// For the caller: never a policy's text or an argument's value.
    pub reason: Option<String>,
    /// The call is denied because policy could not be evaluated on it.
    pub failed: bool,
}

impl Verdict {
    fn failure(policies: Vec<String>, reason: String) -> Self {
        Self { allowed: false, policies, reason: Some(reason), failed: true }
    }
}

/// A call to decide offline.
pub struct Trial<'a> {
    pub tool: &'a str,
    pub arguments: Option<Node<'a>>,
    pub caller: &'a Caller,
    pub labels: &'a [String],
    pub now: Timestamp,
    /// The URL of the server on which an exception with default labels admits the tool.
    pub exception: Option<&'a str>,
}

/// The tool that policy is asked about.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    pub catalog: &'a HeldCatalog,
    pub tool: &'a Resource,
    pub catalogued: bool,
    pub excepted: bool,
}

/// The arguments as policy will see them.
pub struct Arguments {
    converted: Result<Option<Cedar>, String>,
}

type Attribute<'a> = (&'a str, &'a dyn Fn() -> Cedar);

struct Parties {
    principal: EntityUid,
    action: EntityUid,
    resource: EntityUid,
    entities: Entities,
}

/// Cedar's own messages can quote values, so none is passed on.
fn unevaluable<E>(_: E) -> String {
    "policy could not be evaluated on this call".into()
}

impl Rules {
    /// Decides offline, under the first catalog.
    /// `None` if neither that catalog nor an exception has the tool.
    pub fn try_out(&self, trial: &Trial<'_>) -> Option<Verdict> {
        let catalog = self.catalogs.first()?;
        let own = catalog.tool(trial.tool).map(|tool| &tool.resource);
        let described = trial.exception.map(|server| self.default_exception(trial.tool, server));
        let tool = own.or(described.as_ref())?;
        let callee =
            Callee { catalog, tool, catalogued: own.is_some(), excepted: described.is_some() };
        let arguments = self.read_arguments(callee, trial.arguments);
        Some(self.evaluate(&arguments, callee, trial.caller, trial.labels, trial.now))
    }

    pub fn read_arguments(&self, callee: Callee<'_>, arguments: Option<Node<'_>>) -> Arguments {
        let mut reads: Option<Cow<'_, Reads>> = None;
        for more in self.slices_of(callee).filter_map(|slice| slice.reads.arguments()) {
            match &mut reads {
                Some(reads) => reads.to_mut().merge(more),
                None => reads = Some(Cow::Borrowed(more)),
            }
        }
        let own = if callee.catalogued { callee.catalog.tool(&callee.tool.name) } else { None };
        let shape = own.map_or(&self.common_arguments, |tool| &tool.arguments);
        let converted = reads.map(|reads| match arguments.filter(|node| !node.is_null()) {
            Some(node) => convert(node, shape, &reads),
            None => convert_text("{}", shape, &reads),
        });
        Arguments {
            converted: converted.transpose().map_err(|e| e.within("arguments").to_string()),
        }
    }

    pub fn evaluate(
        &self,
        arguments: &Arguments,
        callee: Callee<'_>,
        caller: &Caller,
        labels: &[String],
        now: Timestamp,
    ) -> Verdict {
        let evaluate = || {
            let context = self.context(arguments.converted.clone()?, callee, labels, now)?;
            let Parties { principal, action, resource, entities } = self.parties(callee, caller)?;
            let request = Request::new(principal, action, resource, context, None);
            Ok(self.combine(&request.map_err(unevaluable)?, &entities, callee))
        };
        evaluate().unwrap_or_else(|reason| Verdict::failure(Vec::new(), reason))
    }

    /// Whether the verdict on a call to this tool can depend on the caller's labels.
    pub fn reads_labels(&self, callee: Callee<'_>) -> bool {
        ["session_sensitivity", "session_sensitivity_rank", "session_labels"]
            .iter()
            .any(|attribute| self.is_read(callee, "context", attribute))
    }

    /// False only if policy denies this caller every call, whatever the arguments and the session.
    pub fn could_permit(&self, callee: Callee<'_>, caller: &Caller) -> Result<bool, String> {
        let Parties { principal, action, resource, entities } = self.parties(callee, caller)?;
        let request = Request::builder().principal(principal).action(action).resource(resource);
        let request = request.build();
        let mut possible = false;
        for Slice { policies, .. } in self.slices_of(callee) {
            let response = Authorizer::new().is_authorized_partial(&request, policies, &entities);
            if let Some(policy) = response.definitely_errored().next() {
                return Err(format!("policy `{policy}` fails on every call"));
            }
            if response.decision() != Some(Decision::Deny) {
                possible = true;
            } else if response.definitely_satisfied().any(|p| p.effect() == Effect::Forbid) {
                return Ok(false);
            }
        }
        Ok(possible)
    }

    /// Cedar's rule over several slices, except that a policy which fails denies the call.
    fn combine(&self, request: &Request, entities: &Entities, callee: Callee<'_>) -> Verdict {
        let mut permits = Vec::new();
        let mut forbids = Vec::new();
        let mut failed = Vec::new();
        for Slice { policies, .. } in self.slices_of(callee) {
            let response = Authorizer::new().is_authorized(request, policies, entities);
            let diagnostics = response.diagnostics();
            failed.extend(diagnostics.errors().map(
                |AuthorizationError::PolicyEvaluationError(error)| error.policy_id().to_string(),
            ));
            let deciding = diagnostics.reason().filter_map(|id| policies.policy(id));
            match response.decision() {
                Decision::Allow => permits.extend(deciding),
                Decision::Deny => forbids.extend(deciding),
            }
        }
        if forbids.is_empty() && !failed.is_empty() {
            failed.sort();
            failed.dedup();
            return Verdict::failure(failed, unevaluable(()));
        }
        let allowed = forbids.is_empty() && !permits.is_empty();
        let mut deciding = if allowed { permits } else { forbids };
        deciding.sort_by_key(|policy| AsRef::<str>::as_ref(policy.id()));
        deciding.dedup_by_key(|policy| policy.id());
        let reasons = deciding.iter().filter_map(|policy| policy.annotation("reason"));
        let reason = (!allowed).then(|| reasons.collect::<Vec<_>>().join("; "));
        Verdict {
            allowed,
            policies: deciding.iter().map(|p| AsRef::<str>::as_ref(p.id()).to_owned()).collect(),
            reason: reason.filter(|reason| !reason.is_empty()),
            failed: false,
        }
    }

    fn slices_of(&self, callee: Callee<'_>) -> impl Iterator<Item = &Slice> {
        self.slices(callee.tool, callee.catalogued)
    }

    fn is_read(&self, callee: Callee<'_>, variable: &str, attribute: &str) -> bool {
        let reads_it = |slice: &Slice| slice.reads.of(variable)?.of(attribute).map(|_| ());
        self.slices_of(callee).any(|slice| reads_it(slice).is_some())
    }

    /// Building a value costs about as much as evaluating a policy, so the others are left out.
    fn those_read(
        &self,
        callee: Callee<'_>,
        variable: &str,
        attributes: &[Attribute<'_>],
    ) -> impl Iterator<Item = (String, Cedar)> {
        let read = attributes.iter().filter(move |(name, _)| self.is_read(callee, variable, name));
        read.map(|(name, value)| ((*name).to_owned(), value()))
    }

    fn context(
        &self,
        arguments: Option<Cedar>,
        callee: Callee<'_>,
        labels: &[String],
        now: Timestamp,
    ) -> Result<Context, String> {
        let highest = self.highest(labels);
        let attributes: [Attribute<'_>; 7] = [
            ("session_sensitivity", &|| string(highest)),
            ("session_sensitivity_rank", &|| Cedar::new_long(self.rank(highest).into())),
            ("session_labels", &|| Cedar::new_set(labels.iter().map(|label| string(label)))),
            ("compliance_domain", &|| string(&callee.tool.compliance_domain)),
            ("requires_baa", &|| Cedar::new_bool(callee.tool.requires_baa)),
            ("catalog_hash", &|| string(callee.catalog.catalog.hash())),
            ("now", &|| Cedar::new_datetime(format!("{now:.3}"))),
        ];
        let pairs = self.those_read(callee, "context", &attributes);
        let arguments = arguments.map(|value| ("arguments".to_owned(), value));
        Context::from_pairs(pairs.chain(arguments)).map_err(unevaluable)
    }

    fn parties(&self, callee: Callee<'_>, caller: &Caller) -> Result<Parties, String> {
        let Callee { tool, catalogued, excepted, .. } = callee;
        let types = &self.types;
        let principal = uid(&types.agent, &caller.id);
        let action = uid(&types.action, if catalogued { action_of(&tool.name) } else { EXCEPTION });
        let resource = uid(&types.tool, &tool.name);
        let attributes: [Attribute<'_>; 6] = [
            ("tool_name", &|| string(&tool.name)),
            ("compliance_domain", &|| string(&tool.compliance_domain)),
            ("requires_baa", &|| Cedar::new_bool(tool.requires_baa)),
            ("sensitivity_level", &|| string(&tool.sensitivity_level)),
            ("approved_by", &|| string(&tool.approved_by)),
            ("catalog_exception", &|| Cedar::new_bool(excepted)),
        ];
        let attributes = self.those_read(callee, "resource", &attributes).collect();
        let groups = caller.groups.iter().map(|group| uid(&types.group, group)).collect();
        let server = HashSet::from([uid(&types.server, &tool.server)]);
        let entities = [
            Entity::new(principal.clone(), self.claims(callee, caller)?, groups)
                .map_err(unevaluable)?,
            Entity::new_no_attrs(action.clone(), [uid(&types.action, CALL_TOOL)].into()),
            Entity::new(resource.clone(), attributes, server).map_err(unevaluable)?,
        ];
        let others = self.placed_entities(callee).into_iter();
        let others = others.filter(|other| ![&action, &resource].contains(&&other.uid()));
        let entities = Entities::from_entities(entities.into_iter().chain(others), None);
        let entities = entities.map_err(unevaluable)?;
        Ok(Parties { principal, action, resource, entities })
    }

    /// Cedar takes an entity that it was not given to be in nothing.
    fn placed_entities(&self, callee: Callee<'_>) -> Vec<Entity> {
        let types = &self.types;
        let tools: BTreeSet<_> = self.slices_of(callee).flat_map(|s| &s.placed_tools).collect();
        let actions: BTreeSet<_> = self.slices_of(callee).flat_map(|s| &s.placed_actions).collect();
        let mut entities = Vec::new();
        for tool in tools.into_iter().filter_map(|name| callee.catalog.tool(name)) {
            let Resource { name, server, .. } = &tool.resource;
            let server = uid(&types.server, server);
            entities.push(Entity::new_no_attrs(uid(&types.tool, name), [server].into()));
        }
        for action in actions.into_iter().filter(|action| *action != CALL_TOOL) {
            let group = uid(&types.action, CALL_TOOL);
            entities.push(Entity::new_no_attrs(uid(&types.action, action), [group].into()));
        }
        entities
    }

    fn claims(
        &self,
        callee: Callee<'_>,
        caller: &Caller,
    ) -> Result<HashMap<String, Cedar>, String> {
        let whole = Reads { whole: true, ..Reads::default() };
        let mut claims = HashMap::new();
        for (name, &claim_type) in &self.options.claims {
            let json = match (caller.claims.get(name), claim_type) {
                (None | Some(Value::Null), _) => continue,
                _ if !self.is_read(callee, "principal", name) => continue,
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

fn uid(entity_type: &EntityTypeName, id: &str) -> EntityUid {
    EntityUid::from_type_name_and_id(entity_type.clone(), EntityId::new(id))
}

fn string(text: &str) -> Cedar {
    Cedar::new_string(text.to_owned())
}
