//! One case of `toolgate policy test`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};
use toolgate_authz::{Rules, Suppositions, Trial, Verdict};
use toolgate_catalog::{Catalog, Mode, Verdict as SchemaVerdict};
use toolgate_detect::{Action, Direction, Scan};
use toolgate_json::{Document, MAX_DEPTH};
use toolgate_wire::{Caller, Cause, ErrorCode};

use crate::text::shown;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    caller: Option<String>,
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default)]
    claims: Map<String, Value>,
    #[serde(default)]
    session_labels: Vec<String>,
    now: Option<Timestamp>,
    /// The server on which an exception admits the tool.
    exception_on: Option<String>,
    /// The server that has the resource or the prompt.
    server: Option<String>,
    /// By the id of a rule with a limit.
    #[serde(default)]
    used: BTreeMap<String, Number>,
    #[serde(default)]
    approved_by: Vec<String>,
    expect: Expected,
    /// A policy that must be among those that decide.
    policy: Option<String>,
    /// Exactly the shadow rules that would have stopped the call.
    shadow: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expected {
    Allow,
    /// Any refusal.
    Deny,
    ApprovalRequired,
    LimitReached,
    SensitiveData,
}

#[derive(Serialize)]
pub struct Tested<'a> {
    name: &'a str,
    pub passed: bool,
    #[serde(flatten)]
    verdict: Verdict,
    error_code: Option<&'static str>,
    shadow: Vec<String>,
}

impl Case {
    /// A mistyped case is an error, since it could be denied, and so pass, for the wrong reason.
    pub fn run(&self, rules: &Rules) -> Result<Tested<'_>> {
        let catalog = rules.first_catalog().context("there is no catalog")?;
        let arguments = serde_json::to_string(&self.arguments)?;
        let arguments = Document::parse(&arguments, MAX_DEPTH)?;
        let tool = catalog.tool(&self.tool);
        let checked = tool.map(|tool| tool.definition.input.check(arguments.root(), Mode::Strict));
        if let Some(SchemaVerdict::Refused(violation)) = checked {
            bail!("the arguments do not fit the tool's schema: {violation}");
        }
        self.check_names(rules, catalog)?;

        let mut scan = Scan::new(rules.detectors(), Direction::Arguments);
        scan.value(arguments.root());
        let hits = scan.hits(arguments.root());
        let masked = arguments.root().rewrite_owned(&scan.masks);
        let masked = Document::parse(&masked, MAX_DEPTH).ok();
        let masked =
            masked.filter(|it| tool.is_none_or(|tool| tool.definition.input.validates(it.root())));
        let refusing = if masked.is_some() { Action::Refuse } else { Action::Mask };

        let caller = Caller {
            groups: self.groups.clone(),
            claims: self.claims.clone(),
            ..self.caller.as_ref().map_or_else(Caller::anonymous, Caller::named)
        };
        let exception = url_of(catalog, self.exception_on.as_ref())?;
        let trial = Trial {
            tool: &self.tool,
            arguments: Some(masked.as_ref().unwrap_or(&arguments).root()),
            caller: &caller,
            labels: &self.session_labels,
            now: self.now.unwrap_or_else(Timestamp::now),
            exception: exception.as_deref(),
        };
        let mut given = self.suppositions(catalog)?;
        given.detected = hits.iter().map(|hit| hit.detector.clone()).collect();
        let ruling = rules.try_out_with(&trial, &given).map_err(|fault| anyhow!(fault))?;
        Ok(match hits.iter().find(|hit| hit.action == refusing) {
            None => self.judge(ruling.verdict, ruling.cause, ruling.shadow),
            Some(hit) => {
                let reason =
                    Some(format!("`{}` holds data of the kind `{}`", hit.field, hit.detector));
                let verdict =
                    Verdict { allowed: false, policies: Vec::new(), reason, failed: false };
                self.judge(verdict, Some(Cause::SensitiveData), Vec::new())
            }
        })
    }

    fn check_names(&self, rules: &Rules, catalog: &Catalog) -> Result<()> {
        for label in &self.session_labels {
            ensure!(catalog.vocabulary().rank(label).is_some(), "`{}` is no label", shown(label));
        }
        for claim in self.claims.keys() {
            let is_declared = rules.options().claims.contains_key(claim);
            ensure!(is_declared, "the claim `{}` is not declared", shown(claim));
        }
        Ok(())
    }

    fn suppositions(&self, catalog: &Catalog) -> Result<Suppositions> {
        let mut given = Suppositions::default();
        for (id, amount) in &self.used {
            let amount =
                amount.to_string().parse().with_context(|| format!("`used` of `{}`", shown(id)))?;
            given.used.insert(id.clone(), amount);
        }
        given.approved_by.clone_from(&self.approved_by);
        given.server = url_of(catalog, self.server.as_ref())?;
        Ok(given)
    }

    fn judge(&self, verdict: Verdict, cause: Option<Cause>, shadow: Vec<String>) -> Tested<'_> {
        let is_expected = match self.expect {
            Expected::Allow => verdict.allowed,
            Expected::Deny => !verdict.allowed,
            Expected::ApprovalRequired => cause == Some(Cause::ApprovalRequired),
            Expected::LimitReached => cause == Some(Cause::LimitReached),
            Expected::SensitiveData => cause == Some(Cause::SensitiveData),
        };
        let has_same_shadow = |expected: &Vec<String>| {
            expected.len() == shadow.len() && shadow.iter().all(|id| expected.contains(id))
        };
        let passed = is_expected
            && self.policy.as_ref().is_none_or(|policy| verdict.policies.contains(policy))
            && self.shadow.as_ref().is_none_or(has_same_shadow);
        let error_code = (!verdict.allowed).then(|| ErrorCode::PolicyDeny.narrowed(cause));
        Tested { name: &self.name, passed, verdict, error_code, shadow }
    }
}

fn url_of(catalog: &Catalog, name: Option<&String>) -> Result<Option<String>> {
    let Some(name) = name else { return Ok(None) };
    let server =
        catalog.server(name).with_context(|| format!("`{}` is no catalog server", shown(name)))?;
    Ok(Some(server.url.clone()))
}

impl Tested<'_> {
    pub fn line(&self) -> String {
        let Verdict { allowed, policies, reason, failed } = &self.verdict;
        let mark = if self.passed { "ok  " } else { "FAIL" };
        let narrow_code = self.error_code.filter(|code| *code != ErrorCode::PolicyDeny.as_str());
        let names = policies.join(", ");
        let mut decision = match (allowed, narrow_code) {
            (true, _) => format!("allowed by {names}"),
            (_, Some(code)) if policies.is_empty() => {
                format!("{code}: {}", reason.as_deref().unwrap_or_default())
            }
            (_, Some(code)) => format!("{code} under {names}"),
            _ if *failed => format!("denied: {}", reason.as_deref().unwrap_or_default()),
            _ if policies.is_empty() => "denied, as nothing permits it".into(),
            _ => format!("denied by {names}"),
        };
        if !self.shadow.is_empty() {
            decision += &format!("; in shadow, stopped by {}", self.shadow.join(", "));
        }
        format!("{mark} {}: {}", shown(self.name), shown(&decision))
    }
}
