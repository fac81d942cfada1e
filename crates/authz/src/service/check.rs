//! Answers the filter's questions: may this call go ahead, and which tools may this caller see?

use std::collections::BTreeSet;
use std::sync::Arc;

use toolgate_catalog::{Definition, Mode, Verdict as SchemaVerdict};
use toolgate_evidence::{Decision, Detail, Entry, EntryType};
use toolgate_json::{Document, MAX_DEPTH, Node, canonical, printable, sha256_hex};
use toolgate_policy::{Arguments, Callee, HeldCatalog, Resource, Rules};
use toolgate_wire::{Call, Check, Denial, DriftView, ErrorCode, Finding, Grant, Reply, Subject};

use super::Service;
use super::report::describe_finding;
use crate::metrics::Metrics;
use crate::state::{Exception, Owner, Regime};
use crate::writer::{Needs, Transaction, Unavailable};

/// Reading a larger body would hold up the calls that share its thread.
const INLINE_BODY_BYTES: usize = 64 << 10;

impl Service {
    pub(crate) async fn check(&self, mut check: Check) -> Reply {
        let subject = std::mem::replace(&mut check.subject, Subject::List);
        let asked = Asked::new(check, self.rules(), self.metrics.clone());
        let reply = match subject {
            Subject::List => self.list(asked).await,
            Subject::Call(call) => self.call(asked, call).await,
        };
        reply.unwrap_or_else(|error| Refusal::new(ErrorCode::AuthzUnavailable, error).into())
    }

    async fn call(&self, asked: Asked, call: Box<Call>) -> Result<Reply, Unavailable> {
        let (rules, advisory, hash) =
            (asked.rules.clone(), asked.check.advisory, self.hash_arguments);
        let tool = asked.catalog().ok().and_then(|held| held.catalog.place_of(&call.tool));
        let catalog_hash = tool.map(|_| asked.check.catalog_hash.clone());
        let needs = asked.needs();
        let pending = if call.body.len() <= INLINE_BODY_BYTES {
            PendingCall::new(asked, call, hash)
        } else {
            let read = tokio::task::spawn_blocking(move || PendingCall::new(asked, call, hash));
            read.await.map_err(|_| Unavailable)?
        };
        let reply = self.writer.run(needs, |transaction| pending.decide(transaction)).await;
        let refusal = match &reply {
            Ok(Reply::Allow(_)) => None,
            Ok(Reply::Deny(denial)) => denial.code,
            Err(Unavailable) => Some(ErrorCode::AuthzUnavailable),
        };
        let tool = || rules.catalog(&catalog_hash?)?.catalog.tools().get(tool?);
        self.metrics.count_decision(refusal, advisory, tool().map(|tool| tool.name.as_str()));
        reply
    }

    /// Only tools with an exception are left for the transaction, as a list needs no session.
    async fn list(&self, asked: Asked) -> Result<Reply, Unavailable> {
        let needs = asked.needs();
        let evaluate = tokio::task::spawn_blocking(move || (asked.permitted_tools(), asked));
        let (tools, asked) = evaluate.await.map_err(|_| Unavailable)?;
        self.writer.run(needs, move |transaction| asked.finish_list(tools, transaction)).await
    }
}

struct Refusal {
    code: ErrorCode,
    reason: Option<String>,
}

impl Refusal {
    fn new(code: ErrorCode, reason: impl ToString) -> Self {
        Self { code, reason: Some(reason.to_string()) }
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { code, reason }: Refusal) -> Self {
        Self::Deny(Denial { code: Some(code), reason })
    }
}

/// A question, with the rules that were in force when it arrived.
struct Asked {
    check: Check,
    owner: Owner,
    rules: Arc<Rules>,
    metrics: Arc<Metrics>,
}

impl Asked {
    fn new(mut check: Check, rules: Arc<Rules>, metrics: Arc<Metrics>) -> Self {
        check.call_id = printable(&check.call_id, 128);
        check.catalog_hash = printable(&check.catalog_hash, 128);
        let owner = Owner::new(&check.caller.id, check.caller.session.as_deref());
        Self { check, owner, rules, metrics }
    }

    fn needs(&self) -> Needs {
        Needs { persistent: self.check.advisory, ..Needs::caller(&self.owner.key) }
    }

    fn catalog(&self) -> Result<&HeldCatalog, Refusal> {
        self.rules.catalog(&self.check.catalog_hash).ok_or_else(|| {
            let hash = &self.check.catalog_hash;
            let reason = format!("the authorization service does not hold the catalog {hash}");
            Refusal::new(ErrorCode::AuthzUnavailable, reason)
        })
    }

    /// Enters the answer in the caller's session.
    fn record(
        &self,
        transaction: &mut Transaction<'_>,
        entry: Entry<'_>,
        refusal: Option<&Refusal>,
        label: Option<&str>,
    ) {
        let Check { call_id, catalog_hash, server, advisory, headers, .. } = &self.check;
        let decision = match (refusal, advisory) {
            (None, _) => Decision::Allow,
            (Some(_), false) => Decision::Deny,
            (Some(_), true) => Decision::AdvisoryDeny,
        };
        let detail = Detail {
            error_code: refusal.map(|refusal| refusal.code).or(entry.detail.error_code),
            reason: refusal.and_then(|refusal| refusal.reason.as_deref()),
            trace_id: headers.get("traceparent").and_then(|header| trace_id(header)),
            ..entry.detail
        };
        let (caller, tool, policies) = (&self.owner.caller, entry.tool_name, entry.rule);
        let trace_id = detail.trace_id;
        match refusal {
            None => tracing::debug!(call_id, trace_id, caller, tool, policies, "allowed"),
            Some(Refusal { code, reason }) => {
                let code = code.as_str();
                tracing::info!(
                    call_id, trace_id, caller, tool, code, reason, policies, advisory, "denied"
                );
            }
        }
        let entry =
            Entry { call_id: Some(call_id), server: Some(server), decision, detail, ..entry };
        let regime = Regime { rules: &self.rules, catalog_hash, advisory: *advisory };
        // An advisory call goes ahead whatever the answer.
        transaction.record(
            &self.owner,
            regime,
            entry,
            label.filter(|_| decision != Decision::Deny),
        );
    }

    fn could_permit(&self, callee: Callee<'_>) -> bool {
        self.rules.could_permit(callee, &self.check.caller).unwrap_or_else(|reason| {
            self.metrics.policy_errors.inc();
            let (caller, tool) = (&self.owner.caller, &callee.tool.name);
            tracing::warn!(caller, tool, reason, "a tool is hidden because policy fails on it");
            false
        })
    }

    fn permitted_tools(&self) -> BTreeSet<String> {
        let Ok(catalog) = self.catalog() else { return BTreeSet::new() };
        let tools = catalog.resources().filter(|tool| tool.server == self.check.server);
        let callee = |tool| Callee { catalog, tool, catalogued: true, excepted: false };
        tools.filter(|tool| self.could_permit(callee(tool))).map(|tool| tool.name.clone()).collect()
    }

    fn finish_list(&self, mut tools: BTreeSet<String>, transaction: &mut Transaction<'_>) -> Reply {
        let (server, controls) = (&self.check.server, transaction.controls());
        let grant = self.catalog().map(|catalog| {
            let mut exceptions = Vec::new();
            for exception in controls.live_exceptions(transaction.now()) {
                if exception.server != *server {
                    continue;
                }
                let (own, described) =
                    (catalog.resource(&exception.tool_name, server), exception.resource());
                let tool = own.unwrap_or(&described);
                tools.remove(&tool.name);
                if self.could_permit(Callee {
                    catalog,
                    tool,
                    catalogued: own.is_some(),
                    excepted: true,
                }) {
                    tools.insert(tool.name.clone());
                }
                exceptions.push(grant_of(exception, own.is_some()));
            }
            let drifted =
                controls.blocks().filter(|b| b.server == *server && b.applies_to(catalog));
            let drifted = drifted.map(|block| block.tool_name.clone()).collect();
            (tools.len() as u64, Grant { tools: Some(Vec::from_iter(tools)), drifted, exceptions })
        });
        let detail =
            Detail { count: grant.as_ref().ok().map(|(count, _)| *count), ..Detail::default() };
        let entry = Entry { entry_type: EntryType::ToolList, detail, ..Entry::default() };
        self.record(transaction, entry, grant.as_ref().err(), None);
        grant.map_or_else(Reply::from, |(_, grant)| Reply::Allow(grant))
    }
}

/// A call, read as far as it can be without the caller's session.
struct PendingCall {
    asked: Asked,
    call: Box<Call>,
    /// `None` for a tool that is not in the catalog, or a body that cannot be read.
    question: Option<Arguments>,
    payload_hash: Option<String>,
}

impl PendingCall {
    fn new(asked: Asked, mut call: Box<Call>, hash_arguments: bool) -> Self {
        let (mut question, mut payload_hash) = (None, None);
        if let Ok(message) = Document::parse(&call.body, MAX_DEPTH) {
            let arguments = arguments_of(&message);
            if let Ok(catalog) = asked.catalog()
                && let Some(tool) = catalog.resource(&call.tool, &asked.check.server)
            {
                let callee = Callee { catalog, tool, catalogued: true, excepted: false };
                question = Some(asked.rules.read_arguments(callee, arguments));
            }
            payload_hash = hash_arguments.then(|| {
                format!("sha256:{}", sha256_hex(arguments.map_or("{}".into(), canonical)))
            });
        }
        if question.is_some() {
            call.body = String::new();
        }
        Self { asked, call, question, payload_hash }
    }

    fn decide(mut self, transaction: &mut Transaction<'_>) -> Reply {
        let question = self.question.take();
        let Self { asked, call, .. } = &self;
        let server = &asked.check.server;
        let exception =
            transaction.controls().exception(server, &call.tool, transaction.now()).cloned();
        let own = asked.catalog().ok().and_then(|catalog| catalog.resource(&call.tool, server));
        let described = exception.as_ref().map(Exception::resource);
        let tool = own.or(described.as_ref());

        let mut policies = Vec::new();
        let refusal = asked.catalog().and_then(|catalog| {
            let tool = tool.ok_or(Refusal { code: ErrorCode::ToolNotInCatalog, reason: None })?;
            let excepted = exception.is_some();
            let callee = Callee { catalog, tool, catalogued: own.is_some(), excepted };
            if !excepted && self.has_drifted(catalog, tool, transaction) {
                return Err(Refusal { code: ErrorCode::CatalogDrift, reason: None });
            }
            if let Some(Finding::Refused { code, reason }) = &call.finding {
                return Err(Refusal::new(*code, reason));
            }
            let question =
                question.map_or_else(|| self.late_question(callee, exception.as_ref()), Ok)?;
            let now = transaction.now();
            let labels = transaction.labels(&asked.owner, &asked.rules);
            let verdict = asked.rules.evaluate(question, callee, &asked.check.caller, labels, now);
            asked.metrics.policy_errors.inc_by(verdict.failed.into());
            policies = verdict.policies;
            let denial = Refusal { code: ErrorCode::PolicyDeny, reason: verdict.reason };
            if verdict.allowed { Ok(()) } else { Err(denial) }
        });
        let refusal = refusal.err();

        let (name, rule) = (printable(&call.tool, 256), policies.join(", "));
        let notes = exception.as_ref().map(|exception| [exception.note()]);
        // Under a catalog that the service lacks, an advisory call's label is the filter's word.
        let filters_label = call.facts.as_ref().map(|facts| facts.sensitivity_level.as_str());
        let label = tool.map(|tool| tool.sensitivity_level.as_str()).or(filters_label);
        let detail = Detail {
            exceptions: notes.as_ref().map(|notes| notes.as_slice()),
            ..describe_call(tool, call.finding.as_ref())
        };
        let entry = Entry {
            tool_name: Some(&name),
            rule: Some(rule.as_str()).filter(|rule| !rule.is_empty()),
            payload_hash: self.payload_hash.as_deref(),
            data_class: label,
            detail,
            ..Entry::default()
        };
        asked.record(transaction, entry, refusal.as_ref(), label);
        let exceptions = exception.iter().map(|e| grant_of(e, own.is_some())).collect();
        refusal.map_or(Reply::Allow(Grant { exceptions, ..Grant::default() }), Reply::from)
    }

    fn has_drifted(
        &self,
        held: &HeldCatalog,
        tool: &Resource,
        transaction: &Transaction<'_>,
    ) -> bool {
        match self.call.drift {
            DriftView::Drifted => true,
            DriftView::Clear => false,
            DriftView::Unknown => held.catalog.tool(&tool.name).is_some_and(|entry| {
                transaction.controls().is_blocked(&tool.server, &tool.name, &entry.definition_hash)
            }),
        }
    }

    /// For a tool that only an exception admits, whose arguments no filter has checked.
    fn late_question(
        &self,
        callee: Callee<'_>,
        exception: Option<&Exception>,
    ) -> Result<Arguments, Refusal> {
        let parse = |text| {
            Document::parse(text, MAX_DEPTH)
                .map_err(|_| Refusal::new(ErrorCode::McpParseFailure, "the call is not valid JSON"))
        };
        let (message, none) = (parse(&self.call.body)?, parse("{}")?);
        let arguments = arguments_of(&message).unwrap_or(none.root());
        if let Some(definition) = exception.and_then(|e| e.approved_definition.as_ref()) {
            let definition = Definition::parse(&self.call.tool, definition)
                .map_err(|error| Refusal::new(ErrorCode::AuthzUnavailable, error))?;
            if let SchemaVerdict::Refused(violation) =
                definition.input.check(arguments, Mode::Strict)
            {
                return Err(Refusal::new(ErrorCode::SchemaViolation, violation));
            }
        }
        Ok(self.asked.rules.read_arguments(callee, Some(arguments)))
    }
}

/// The part of an entry that says who approved a tool, and what the filter found in its call.
pub(crate) fn describe_call<'a>(
    tool: Option<&'a Resource>,
    finding: Option<&'a Finding>,
) -> Detail<'a> {
    Detail {
        added_at: tool.map(|tool| tool.added_at.as_str()),
        approved_by: tool.map(|tool| tool.approved_by.as_str()),
        compliance_domain: tool.map(|tool| tool.compliance_domain.as_str()),
        ..finding.map(describe_finding).unwrap_or_default()
    }
}

/// A catalogued tool keeps its own definition.
fn grant_of(exception: &Exception, catalogued: bool) -> toolgate_wire::Exception {
    let granted = exception.granted();
    toolgate_wire::Exception { definition: granted.definition.filter(|_| !catalogued), ..granted }
}

fn arguments_of<'d>(message: &'d Document<'_>) -> Option<Node<'d>> {
    message.root().get("params")?.get("arguments").filter(|arguments| !arguments.is_null())
}

fn trace_id(traceparent: &str) -> Option<&str> {
    let is_id = |id: &&str| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    traceparent.split('-').nth(1).filter(is_id)
}
