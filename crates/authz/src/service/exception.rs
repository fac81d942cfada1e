//! Break-glass: an operator admits a tool for a while.

use jiff::{SignedDuration, Timestamp};
use toolgate_admin::{ExceptionRequest, ServerIdentity};
use toolgate_catalog::Definition;
use toolgate_evidence::{Detail, Entry, EntryType};
use toolgate_json::printable;
use toolgate_policy::{Hints, Rules};
use toolgate_wire::Offer;
use uuid::Uuid;

use super::Service;
use crate::state::{Actor, Exception, Owner, Regime};
use crate::writer::{Needs, Transaction, Unavailable};

const DEFAULT_TTL_SECONDS: i64 = 3600;
const MAX_TTL_SECONDS: i64 = 30 * 86_400;
const MAX_TOOLS: usize = 100;
const MAX_TEXT_CHARS: usize = 1000;

/// One exception for each tool, or what is wrong with the request.
pub(crate) fn exceptions_for(
    request: &ExceptionRequest,
    actor: &Actor,
    rules: &Rules,
    added_at: Timestamp,
) -> Result<Vec<Exception>, String> {
    check_text("reason", &request.reason)?;
    request.caller.iter().try_for_each(|caller| check_text("caller", caller))?;
    let compliance_domain = compliance_domain(request, rules)?;
    if !(1..=MAX_TOOLS).contains(&request.tool_names.len()) {
        return Err(format!("`tool_names` must have 1 to {MAX_TOOLS} names"));
    }
    let ttl = request.ttl_seconds.unwrap_or(DEFAULT_TTL_SECONDS);
    if !(1..=MAX_TTL_SECONDS).contains(&ttl) {
        return Err(format!("`ttl_seconds` must be from 1 to {MAX_TTL_SECONDS} (30 days)"));
    }
    let definition = request.approved_definition.as_ref().map(|json| json.get());
    if definition.is_some() && request.tool_names.len() > 1 {
        return Err("`approved_definition` describes one tool; name only one".into());
    }
    let server = server(&request.server_identity, rules)?;
    let sensitivity_level = sensitivity_level(request, rules)?;
    let expires_at = added_at.checked_add(SignedDuration::from_secs(ttl));
    let expires_at = expires_at.map_err(|error| error.to_string())?;
    let exception = |tool: &String| {
        if tool.is_empty() || printable(tool, 128) != *tool {
            return Err("each of `tool_names` must be 1 to 128 printable characters".to_owned());
        }
        if let Some(name) = catalog_name(tool, server, rules) {
            return Err(format!(
                "the catalog names this server's `{tool}` `{name}`; give that name"
            ));
        }
        let is_catalogued =
            rules.catalogs().iter().all(|held| held.resource(tool, server).is_some());
        if is_catalogued && has_labels(request) {
            return Err(format!("`{tool}` keeps the catalog's labels; give none for it"));
        }
        if Offer::of_action(tool).is_some() {
            return Err(format!("`{tool}` is no tool; policy alone decides resources and prompts"));
        }
        let parsed = definition.map(|json| Definition::parse(tool, json)).transpose();
        let parsed = parsed.map_err(|fault| format!("`approved_definition`: {fault}"))?;
        Ok(Exception {
            id: Uuid::new_v4().to_string(),
            tool_name: tool.clone(),
            server: server.to_owned(),
            caller: request.caller.clone(),
            hints: Hints::of(parsed.as_ref()),
            reason: request.reason.clone(),
            authorized_by: actor.name.clone().unwrap_or_default(),
            authorized_by_verified: actor.is_verified,
            added_at,
            expires_at,
            approved_definition: definition.map(str::to_owned),
            compliance_domain: compliance_domain.to_owned(),
            sensitivity_level: sensitivity_level.to_owned(),
            requires_baa: request.requires_baa,
        })
    };
    request.tool_names.iter().map(exception).collect()
}

fn server<'r>(identity: &ServerIdentity, rules: &'r Rules) -> Result<&'r str, String> {
    let ServerIdentity { url, display_name } = identity;
    let name = url.as_ref().or(display_name.as_ref()).ok_or("`server_identity` needs a `url`")?;
    let server = rules.catalogs().iter().find_map(|held| held.catalog.server(name));
    server.map(|server| server.url.as_str()).ok_or_else(|| {
        format!("no catalog has the server `{}`, so no proxy guards it", printable(name, 256))
    })
}

/// The `tool_name` of the tool that the server lists as `listed_name`, if an exception under the
/// listed name would admit nothing.
fn catalog_name<'r>(listed_name: &str, server: &str, rules: &'r Rules) -> Option<&'r str> {
    let mut name = None;
    for held in rules.catalogs() {
        let Some(own) = held.catalog.server(server) else { continue };
        if held.resource(listed_name, server).is_some() {
            return None;
        }
        name = Some(held.catalog.listed_tool(own, listed_name)?.name.as_str());
    }
    name
}

fn has_labels(request: &ExceptionRequest) -> bool {
    request.compliance_domain.is_some()
        || request.sensitivity_level.is_some()
        || request.requires_baa
}

/// A mistyped domain would escape every rule on the one that was meant.
fn compliance_domain<'r>(request: &'r ExceptionRequest, rules: &Rules) -> Result<&'r str, String> {
    let domain = request.compliance_domain.as_deref().unwrap_or("external");
    let known = rules.domains();
    if known.contains(domain) {
        return Ok(domain);
    }
    Err(format!(
        "no catalog or policy names the compliance domain `{}` (known: {})",
        printable(domain, 64),
        Vec::from_iter(known).join(", ")
    ))
}

/// Nobody has looked at what the tool returns, so the default is the worst that is known.
fn sensitivity_level<'a>(
    request: &'a ExceptionRequest,
    rules: &'a Rules,
) -> Result<&'a str, String> {
    let Some(label) = &request.sensitivity_level else { return Ok(rules.highest_in_catalogs()) };
    let is_known =
        rules.catalogs().iter().any(|held| held.catalog.vocabulary().rank(label).is_some());
    if !is_known {
        return Err(format!("`{}` is no sensitivity label", printable(label, 64)));
    }
    Ok(label)
}

pub(crate) fn check_text(field: &str, text: &str) -> Result<(), String> {
    if text.trim().is_empty() || text.chars().count() > MAX_TEXT_CHARS {
        return Err(format!("`{field}` must have 1 to {MAX_TEXT_CHARS} characters"));
    }
    Ok(())
}

impl Service {
    /// An exception replaces an earlier one for its tool and caller, so that one revocation ends it.
    pub(crate) async fn add_exceptions(
        &self,
        exceptions: Vec<Exception>,
        actor: Actor,
    ) -> Result<(), Unavailable> {
        let rules = self.rules();
        let add = move |transaction: &mut Transaction| {
            for new in exceptions {
                let is_replaced = |old: &Exception| {
                    old.tool_name == new.tool_name
                        && old.server == new.server
                        && old.caller == new.caller
                };
                remove_exceptions(transaction, &rules, Some(&actor), is_replaced);
                record(transaction, &rules, EntryType::ExceptionAdded, Some(&actor), &new);
                transaction.controls_mut().exceptions.push(new);
            }
        };
        self.writer.run(Needs::caller(Owner::TOOLGATE), add).await
    }

    /// Returns whether there was such an exception.
    pub(crate) async fn revoke_exception(
        &self,
        id: String,
        actor: Actor,
    ) -> Result<bool, Unavailable> {
        let rules = self.rules();
        let revoke = move |transaction: &mut Transaction| {
            remove_exceptions(transaction, &rules, Some(&actor), |exception| exception.id == id)
        };
        self.writer.run(Needs::caller(Owner::TOOLGATE), revoke).await
    }
}

/// Without an actor, they have expired. Returns whether any was removed.
pub(crate) fn remove_exceptions(
    transaction: &mut Transaction,
    rules: &Rules,
    actor: Option<&Actor>,
    is_removed: impl Fn(&Exception) -> bool,
) -> bool {
    if !transaction.controls().exceptions.iter().any(&is_removed) {
        return false;
    }
    let why = actor.map_or(EntryType::ExceptionExpired, |_| EntryType::ExceptionRevoked);
    let exceptions = &mut transaction.controls_mut().exceptions;
    for exception in Vec::from_iter(exceptions.extract_if(.., |exception| is_removed(exception))) {
        record(transaction, rules, why, actor, &exception);
    }
    true
}

fn record(
    transaction: &mut Transaction,
    rules: &Rules,
    entry_type: EntryType,
    actor: Option<&Actor>,
    exception: &Exception,
) {
    let notes = [exception.note()];
    let entry = Entry {
        entry_type,
        tool_name: Some(&exception.tool_name),
        server: Some(&exception.server),
        data_class: Some(&exception.sensitivity_level),
        detail: Detail { exceptions: Some(&notes), ..actor.map(Actor::detail).unwrap_or_default() },
        ..Entry::default()
    };
    transaction.record(&Owner::toolgate(), Regime::of(rules), entry, &[]);
}
