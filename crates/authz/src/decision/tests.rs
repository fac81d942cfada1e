//! Decisions under the example catalog, with no store, clock or runtime.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use toolgate_wire::{Call, DriftChange, DriftView, Finding};

use super::*;
use crate::state::{Controls, Exception, Gain, Labels, State};
use crate::testing::{rules, secrets};

const RECORDS: &str = "http://records.tools.example:8080/mcp";
const CHAT: &str = "http://chat.tools.example:8080/mcp";
const POLICIES: &str = r#"
    @id("all") permit (principal, action, resource);
    @id("staff") forbid (principal, action == Action::"ehr.read_chart", resource)
    unless { principal in Group::"staff" || resource.catalog_exception };
    @id("contain") @reason("the session has read personal data")
    forbid (principal, action == Action::"chat.post", resource)
    when { context.session_labels.contains("pii") };
"#;

struct Situation {
    rules: Rules,
    catalog_hash: String,
    server: &'static str,
    headers: BTreeMap<String, String>,
    drift: DriftView,
    finding: Option<Finding>,
    controls: Controls,
    labels: Labels,
    ticket: Option<String>,
    now: Timestamp,
}

impl Situation {
    fn new() -> Self {
        let rules = rules(POLICIES);
        Self {
            catalog_hash: rules.first_catalog().unwrap().hash().into(),
            rules,
            server: RECORDS,
            headers: BTreeMap::new(),
            drift: DriftView::Unknown,
            finding: None,
            controls: Controls::default(),
            labels: Labels::default(),
            ticket: None,
            now: Timestamp::UNIX_EPOCH,
        }
    }

    /// For an hour, on the records server.
    fn admit(&mut self, tool: &str, definition: Option<Value>) {
        self.controls.exceptions.push(Exception {
            caller: None,
            hints: Default::default(),
            id: "e1".into(),
            tool_name: tool.into(),
            server: RECORDS.into(),
            reason: "incident".into(),
            authorized_by: "on-call".into(),
            authorized_by_verified: false,
            added_at: self.now,
            expires_at: self.now + SignedDuration::from_hours(1),
            approved_definition: definition.map(|definition| definition.to_string()),
            compliance_domain: "external".into(),
            sensitivity_level: "internal".into(),
            requires_baa: false,
        });
    }

    fn block(&mut self, tool: &str) {
        let entry = self.rules.first_catalog().unwrap().tool(tool).unwrap();
        let change = DriftChange {
            server: RECORDS.into(),
            tool: tool.into(),
            definition_hash: entry.definition_hash.clone(),
            member: Some("description".into()),
            unix_micros: 0,
        };
        self.controls.drift.note(&change, self.now);
    }

    fn origin(&self) -> Origin {
        Origin {
            catalog_hash: self.catalog_hash.clone(),
            server: self.server.into(),
            caller: Caller::named("agent"),
            headers: self.headers.clone(),
        }
    }

    fn state(&self) -> State {
        State {
            controls: Arc::new(self.controls.clone()),
            labels: self.labels.clone(),
            now: self.now,
        }
    }

    fn question(&self, tool: &str, arguments: Value) -> CallQuestion {
        let call = Call {
            tool: tool.into(),
            facts: None,
            body: json!({"params": {"name": tool, "arguments": arguments}}).to_string(),
            drift: self.drift,
            finding: self.finding.clone(),
        };
        CallQuestion {
            origin: self.origin(),
            call: Box::new(call),
            ticket: self.ticket.clone(),
            reading: None,
            detected: Vec::new(),
            secrets: Arc::new(secrets(1)),
            advisory: false,
            hash_arguments: true,
        }
    }

    fn call(&self, tool: &str, arguments: Value) -> CallDecision {
        decide_call(&self.rules, &self.question(tool, arguments), &self.state())
    }

    fn refusal(&self, tool: &str) -> Option<ErrorCode> {
        self.call(tool, json!({})).outcome.err().map(|refusal| refusal.code)
    }

    fn list(&self) -> Authorization {
        let (origin, state) = (self.origin(), self.state());
        let drifted = drifted_tools(&self.rules, &origin, &state);
        decide_list(&self.rules, &origin, &state).outcome.map(|grant| Grant { drifted, ..grant })
    }
}

fn repair_definition() -> Value {
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    json!({"description": "", "input_schema": {"type": "object", "properties": {"region": region}}})
}

#[test]
fn policy_sees_the_labels_and_is_named_in_the_decision() {
    let mut situation = Situation { server: CHAT, ..Situation::new() };
    let allowed = situation.call("chat.post", json!({}));
    assert_eq!(allowed.outcome, Ok(Grant::default()));
    assert_eq!(allowed.verdict.unwrap().policies, ["all"]);

    situation.labels.gain(Gain::of("pii"));
    let denied = situation.call("chat.post", json!({}));
    let expected = Refusal::new(ErrorCode::PolicyDeny, "the session has read personal data");
    assert_eq!(denied.outcome, Err(expected));
    assert_eq!(denied.verdict.unwrap().policies, ["contain"]);
}

#[test]
fn a_tool_is_approved_for_its_own_server_alone() {
    assert_eq!(Situation::new().refusal("chat.post"), Some(ErrorCode::ToolNotInCatalog));
}

#[test]
fn nothing_is_allowed_under_a_catalog_that_the_service_lacks() {
    let mut situation = Situation { catalog_hash: "sha256:other".into(), ..Situation::new() };
    situation.admit("crm.query", None);
    assert_eq!(situation.refusal("crm.query"), Some(ErrorCode::AuthzUnavailable));
    assert_eq!(situation.list().unwrap_err().code, ErrorCode::AuthzUnavailable);
}

#[test]
fn a_proxys_own_view_of_drift_goes_before_the_record_and_an_exception_before_both() {
    let mut situation = Situation { drift: DriftView::Drifted, ..Situation::new() };
    assert_eq!(situation.refusal("crm.query"), Some(ErrorCode::CatalogDrift));
    situation.drift = DriftView::Unknown;
    assert_eq!(situation.refusal("crm.query"), None);
    situation.block("crm.query");
    assert_eq!(situation.refusal("crm.query"), Some(ErrorCode::CatalogDrift));
    situation.drift = DriftView::Clear;
    assert_eq!(situation.refusal("crm.query"), None);
    situation.drift = DriftView::Drifted;
    situation.admit("crm.query", None);
    assert_eq!(situation.refusal("crm.query"), None);
}

#[test]
fn what_the_filter_refused_is_refused_without_asking_policy() {
    let finding = Finding::Refused { code: ErrorCode::SchemaViolation, reason: "why".into() };
    let situation = Situation { finding: Some(finding), ..Situation::new() };
    let decision = situation.call("crm.query", json!({}));
    assert_eq!(decision.outcome, Err(Refusal::new(ErrorCode::SchemaViolation, "why")));
    assert_eq!(decision.verdict, None);
}

#[test]
fn an_exception_holds_a_tool_to_its_definition_and_ends_on_time() {
    let mut situation = Situation::new();
    situation.admit("crm.repair", Some(repair_definition()));
    let allowed = situation.call("crm.repair", json!({"region": "eu"}));
    assert!(allowed.outcome.unwrap().exceptions[0].definition.is_some());
    assert_eq!(allowed.tool.unwrap().sensitivity_level, "internal");
    let refused = situation.call("crm.repair", json!({"region": 1}));
    assert_eq!(refused.outcome.unwrap_err().code, ErrorCode::SchemaViolation);

    situation.now += SignedDuration::from_hours(1);
    assert_eq!(situation.refusal("crm.repair"), Some(ErrorCode::ToolNotInCatalog));
}

#[test]
fn an_excepted_tools_header_must_agree_with_its_argument() {
    let mut situation = Situation::new();
    situation.admit("crm.repair", Some(repair_definition()));
    situation.headers.insert("mcp-param-region".into(), "eu".into());
    assert!(situation.call("crm.repair", json!({"region": "eu"})).outcome.is_ok());
    for arguments in [json!({"region": "us"}), json!({}), Value::Null] {
        let reason = "the Mcp-Param-Region header contradicts the body";
        let expected = Refusal::new(ErrorCode::McpInvalidRequest, reason);
        assert_eq!(situation.call("crm.repair", arguments).outcome, Err(expected));
    }
}

#[test]
fn a_catalogued_tool_keeps_its_definition_and_label_under_an_exception() {
    let mut situation = Situation::new();
    situation.admit("crm.query", Some(repair_definition()));
    let decision = situation.call("crm.query", json!({"query": "Ada"}));
    assert_eq!(decision.outcome.unwrap().exceptions[0].definition, None);
    assert_eq!(decision.tool.unwrap().sensitivity_level, "pii");
}

#[test]
fn a_decision_holds_until_what_it_read_of_the_state_changes() {
    let holds = |server, tool: &str, change: fn(&mut Situation)| {
        let mut situation = Situation { server, ..Situation::new() };
        situation.admit("crm.repair", None);
        let question = situation.question(tool, json!({}));
        let decision = decide_call(&situation.rules, &question, &situation.state());
        change(&mut situation);
        decision.holds_under(&situation.rules, &question, &situation.state())
    };
    let reads_pii = |it: &mut Situation| it.labels.gain(Gain::of("pii"));
    assert!(holds(RECORDS, "crm.query", reads_pii));
    assert!(!holds(CHAT, "chat.post", reads_pii));
    assert!(holds(RECORDS, "crm.query", |it| it.block("ehr.read_chart")));
    assert!(!holds(RECORDS, "crm.query", |it| it.block("crm.query")));
    assert!(!holds(RECORDS, "crm.query", |it| it.admit("crm.query", None)));
    assert!(!holds(RECORDS, "crm.repair", |it| it.controls.exceptions.clear()));
    assert!(!holds(RECORDS, "crm.repair", |it| it.now += SignedDuration::from_hours(1)));
}

#[test]
fn a_large_call_to_an_unknown_tool_is_not_read() {
    let hash =
        |length| Situation::new().call("unknown", json!({"a": "a".repeat(length)})).payload_hash;
    assert_eq!((hash(1000).is_some(), hash(100_000).is_some()), (true, false));
}

#[test]
fn a_ticket_hides_its_own_calls_label_once_and_from_no_other_call() {
    let once = r#"permit (principal, action, resource);
        forbid (principal, action, resource) when { context.session_labels.contains("pii") };"#;
    let mut situation = Situation { rules: rules(once), ..Situation::new() };
    // Returns the next round's ticket, if the call is allowed.
    let mut round = |ticket: Option<&str>, tool: &str, query: &str| {
        situation.ticket = ticket.map(str::to_owned);
        let next = situation.call(tool, json!({"query": query})).round.next_ticket?;
        let proof = toolgate_json::sha256_hex(&next);
        situation.labels.gain(Gain { label: "pii", next_proof: Some(&proof) });
        Some(next)
    };
    let second = round(None, "crm.query", "Ada").unwrap();
    assert_eq!(round(None, "crm.query", "Ada"), None);
    assert_eq!(round(Some("guess"), "crm.query", "Ada"), None);
    assert_eq!(round(Some(&second), "crm.query", "Bob"), None);
    assert_eq!(round(Some(&second), "payments.refund", "Ada"), None);
    let third = round(Some(&second), "crm.query", "Ada").unwrap();
    assert_eq!(round(Some(&second), "crm.query", "Ada"), None);
    let fourth = round(Some(&third), "crm.query", "Ada").unwrap();

    situation.labels.gain(Gain::of("pii"));
    situation.ticket = Some(fourth);
    assert!(situation.call("crm.query", json!({"query": "Ada"})).outcome.is_err());
}

#[test]
fn a_list_has_what_policy_could_permit_with_the_servers_exceptions_and_blocks() {
    let mut situation = Situation::new();
    assert_eq!(situation.list().unwrap().tools.unwrap(), ["crm.query", "payments.refund"]);

    situation.admit("crm.repair", None);
    situation.admit("ehr.read_chart", None);
    situation.block("crm.query");
    let grant = situation.list().unwrap();
    assert_eq!(
        grant.tools.unwrap(),
        ["crm.query", "crm.repair", "ehr.read_chart", "payments.refund"]
    );
    assert_eq!(grant.drifted, ["crm.query"]);
    assert_eq!(grant.exceptions.len(), 2);

    situation.server = CHAT;
    let expected = Grant { tools: Some(vec!["chat.post".into()]), ..Grant::default() };
    assert_eq!(situation.list(), Ok(expected));
}
