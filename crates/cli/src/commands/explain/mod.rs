//! `toolgate explain`: one call through the filter's own code and the service's policies, offline.

mod explanation;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::{Map, Value};
use toolgate_authz::{Amount, Rules, Ruling, Suppositions, Trial};
use toolgate_catalog::{Catalog, Tool};
use toolgate_detect::Hit;
use toolgate_filter::config::Enforcement;
use toolgate_filter::{Screened, Screening};
use toolgate_json::{Document, MAX_DEPTH, Node};
use toolgate_wire::{Caller, Cause, ErrorCode, Offer};

use self::explanation::{Explanation, describe_hits, describe_policy, describe_schema};
use super::Outcome;
use crate::files;
use crate::flags::DeploymentArgs;
use crate::json::Json;
use crate::render::{Binding, Plan, upstream};
use crate::text::shown;

#[derive(clap::Args)]
#[group(id = "explain")]
#[command(
    after_help = "Sessions, counts, approvals, exceptions and drift live in the service, and are not consulted."
)]
pub struct Args {
    /// The tool's name: its tool_name, or the one that agents use on its server. For a resource,
    /// toolgate/read_resource, with a `uri` for its argument; for a prompt, toolgate/get_prompt,
    /// with a `name`
    tool: String,
    /// The arguments as a JSON object, or @FILE
    #[arg(default_value = "{}")]
    arguments: String,
    /// The url or display_name of the server that is called [default: the tool's own]
    #[arg(long)]
    server: Option<String>,
    /// The caller's id: ISSUER#SUBJECT, or a SPIFFE id
    #[arg(long, value_name = "ID", default_value = "anonymous")]
    caller: String,
    /// A group of the caller
    #[arg(long)]
    group: Vec<String>,
    /// The claims of the caller's token, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<_, _>>(text))]
    claims: Option<Map<String, Value>>,
    /// A sensitivity label that the session already has
    #[arg(long)]
    label: Vec<String>,
    /// How much the caller has already used of a rule's limit
    #[arg(long, value_name = "RULE=AMOUNT", value_parser = used)]
    used: Vec<(String, Amount)>,
    /// A group that has approved the call
    #[arg(long, value_name = "GROUP")]
    approved_by: Vec<String>,
    /// The time of the call, such as 2026-06-01T09:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    #[command(flatten)]
    common: DeploymentArgs,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// A request, as the filter is to meet it.
struct Request<'a> {
    /// A `tool_name`, or the action of a read.
    action: &'a str,
    server: &'a str,
    message: String,
    tool: Option<&'a Tool>,
}

fn used(text: &str) -> Result<(String, Amount)> {
    let (rule, amount) = text.rsplit_once('=').context("expected RULE=AMOUNT")?;
    Ok((rule.to_owned(), amount.parse()?))
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut deployment = args.common.deployment()?;
    let advisory = deployment.enforcement == Enforcement::Advisory;
    // The flags stand in for a verified caller.
    deployment.identity = None;
    deployment.jwt = None;
    deployment.forward_caller = None;
    deployment.enforcement = Enforcement::Enforcing;
    let explanation = Explanation { advisory, ..args.decide(&Plan::offline(deployment)?)? };
    if args.json {
        files::print_json(&explanation)?;
    } else {
        files::print(&explanation.text()?)?;
    }
    Ok(Outcome::fine_if(explanation.allowed))
}

impl Args {
    fn decide(&self, plan: &Plan) -> Result<Explanation> {
        let catalog = &plan.catalog.catalog;
        for label in &self.label {
            ensure!(catalog.vocabulary().rank(label).is_some(), "`{}` is no label", shown(label));
        }
        let called = self.server.as_deref().map(|name| upstream::choose(&plan.servers, Some(name)));
        let called = called.transpose()?;
        let arguments = self.arguments()?;

        let mut explanation = Explanation::default();
        if let Some(offer) = Offer::of_action(&self.tool) {
            let server = &called.map_or_else(|| upstream::choose(&plan.servers, None), Ok)?.id;
            let (key, method, is_checked) = match offer {
                Offer::Resource => {
                    ("resources", "resources/read", plan.deployment.resources.is_some())
                }
                Offer::Prompt => ("prompts", "prompts/get", plan.deployment.prompts.is_some()),
            };
            ensure!(is_checked, "without `{key}` in toolgate.yaml, every such request passes");
            let message = message(method, &arguments);
            return self.follow(
                plan,
                &Request { action: &self.tool, server, message, tool: None },
                explanation,
            );
        }
        let unknown = ErrorCode::ToolNotInCatalog.as_str();
        let Some(tool) = self.find_tool(catalog, called.map(|called| called.id.as_str()))? else {
            return Ok(explanation.refused("lookup", "the catalog has no such tool", unknown));
        };
        let server = &tool.server.url;
        if called.is_some_and(|called| called.id != *server) {
            return Ok(explanation.refused(
                "lookup",
                format!("approved only for {server}"),
                unknown,
            ));
        }
        let by = &tool.approved_by;
        let level = &tool.sensitivity_level;
        let domain = &tool.compliance_domain;
        let mut lookup = format!("approved by {by} for {server} ({level}, {domain})");
        let listed_name = tool.definition.name();
        if listed_name != tool.name {
            lookup.push_str(&format!(" as {}, which agents call as {listed_name}", tool.name));
        }
        explanation.add("lookup", lookup);

        let params = format!(r#"{{"name":{},"arguments":{arguments}}}"#, Value::from(listed_name));
        let message = message("tools/call", &params);
        self.follow(
            plan,
            &Request { action: &tool.name, server, message, tool: Some(tool) },
            explanation,
        )
    }

    /// Through the filter, and then through policy.
    fn follow(
        &self,
        plan: &Plan,
        request: &Request<'_>,
        mut explanation: Explanation,
    ) -> Result<Explanation> {
        let authorizer = plan.deployment.uses_service().then_some("authz");
        let config =
            plan.plugin(Binding::One(request.server.to_owned()), authorizer, None)?.text()?;
        let Screened { screening, cause, repaired, hits, .. } =
            toolgate_filter::screen_in_full(config.as_bytes(), &request.message)?;
        if let Some(repaired) = repaired {
            explanation.add("repair", format!("mended {repaired}"));
        }
        let call = match screening {
            Screening::Passed(call) => call,
            Screening::Refused { code, reason } => {
                let step = match (code, cause) {
                    (_, Some(Cause::SensitiveData)) => "detect",
                    (ErrorCode::SchemaViolation, _) => "schema",
                    _ => "request",
                };
                return Ok(explanation.refused(step, reason, code.narrowed(cause)));
            }
        };
        if let Some(tool) = request.tool {
            explanation.add("schema", describe_schema(tool.mode, call.finding.as_ref()));
        }
        if !hits.is_empty() {
            explanation.add("detect", describe_hits(&hits));
        }

        let forwarded = Document::parse(&call.body, MAX_DEPTH)?;
        let params = forwarded.root().get("params");
        let arguments = params
            .and_then(|it| if request.tool.is_some() { it.get("arguments") } else { Some(it) });
        match plan
            .rules
            .as_ref()
            .map(|rules| self.ask(rules, request, arguments, &hits))
            .transpose()?
        {
            Some(ruling) => {
                if request.tool.is_none() {
                    explanation.add("lookup", format!("it has the label {}", ruling.label));
                }
                if !ruling.verdict.allowed {
                    let code = ErrorCode::PolicyDeny.narrowed(ruling.cause);
                    return Ok(explanation.refused("policy", describe_policy(&ruling), code));
                }
                explanation.add("policy", describe_policy(&ruling));
                if !ruling.shadow.is_empty() {
                    explanation
                        .add("shadow", format!("would be stopped by {}", ruling.shadow.join(", ")));
                }
            }
            None if plan.deployment.uses_service() => {
                explanation.add("policy", "not evaluated: `authz` decides; give its --policies");
            }
            None => explanation.add("policy", "none: the catalog alone decides"),
        }
        Ok(Explanation { allowed: true, forwarded: arguments.map(Json::from), ..explanation })
    }

    /// On a named server a name means what it would to an agent there; otherwise `tool_name` wins.
    fn find_tool<'c>(&self, catalog: &'c Catalog, url: Option<&str>) -> Result<Option<&'c Tool>> {
        if let Some(server) = url.and_then(|url| catalog.server(url))
            && let Some(tool) = catalog.listed_tool(server, &self.tool)
        {
            return Ok(Some(tool));
        }
        if let Some(tool) = catalog.tool(&self.tool) {
            return Ok(Some(tool));
        }
        let servers = catalog.servers().iter();
        let listed: Vec<_> = servers.filter_map(|it| catalog.listed_tool(it, &self.tool)).collect();
        if listed.len() > 1 && url.is_none() {
            let names: Vec<_> = listed.iter().map(|tool| shown(&tool.name)).collect();
            let name = shown(&self.tool);
            bail!("several servers have `{name}`; give --server, or one of: {}", names.join(", "));
        }
        Ok(listed.first().copied())
    }

    /// They stay as they were typed, so that the filter sees a repeated key too.
    fn arguments(&self) -> Result<String> {
        let arguments = match self.arguments.strip_prefix('@') {
            Some(path) => files::read_text(path.as_ref())?,
            None => self.arguments.clone(),
        };
        serde_json::from_str::<serde::de::IgnoredAny>(&arguments)
            .context("the arguments are not JSON")?;
        Ok(arguments)
    }

    fn ask(
        &self,
        rules: &Rules,
        request: &Request<'_>,
        arguments: Option<Node<'_>>,
        hits: &[Hit],
    ) -> Result<Ruling> {
        let caller = Caller {
            groups: self.group.clone(),
            claims: self.claims.clone().unwrap_or_default(),
            ..Caller::named(&self.caller)
        };
        let trial = Trial {
            tool: request.action,
            arguments,
            caller: &caller,
            labels: &self.label,
            now: self.now.unwrap_or_else(Timestamp::now),
            exception: None,
        };
        let mut given = Suppositions::default();
        given.detected = hits.iter().map(|hit| hit.detector.clone()).collect();
        given.used = self.used.iter().cloned().collect();
        given.approved_by.clone_from(&self.approved_by);
        given.server = Some(request.server.to_owned());
        rules.try_out_with(&trial, &given).map_err(|fault| anyhow!(fault))
    }
}

fn message(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
}
