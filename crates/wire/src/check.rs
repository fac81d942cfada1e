//! The filter's question, as a standard `CheckRequest`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::Finding;
use crate::proto::{AttributeContext, CheckRequest, HttpRequest, Peer, Request};

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub call_id: String,
    pub catalog_hash: String,
    /// The catalog URL of the server that the request is routed to; empty if the route has none.
    pub server: String,
    pub caller: Caller,
    /// The filter will forward the request whatever the reply says.
    pub advisory: bool,
    pub host: String,
    /// Without its query, which may hold credentials.
    pub path: String,
    /// Trace context, and the headers that the operator chose to forward.
    pub headers: BTreeMap<String, String>,
    pub subject: Subject,
}

/// Who Envoy verified the caller to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// `<issuer>#<subject>`, a SPIFFE id, a trusted header's value, or `anonymous`.
    pub id: String,
    /// Narrows the caller's session, where the operator named a claim or header for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// The claims that the operator listed. Whole numbers are JSON integers.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub claims: Map<String, Value>,
}

impl Caller {
    pub fn named(id: impl Into<String>) -> Self {
        Self { id: id.into(), session: None, groups: Vec::new(), claims: Map::new() }
    }

    pub fn anonymous() -> Self {
        Self::named("anonymous")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// `tools/list`: which of this server's tools may the caller see?
    List,
    Call(Box<Call>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub tool: String,
    /// `None` if the catalog does not approve the tool for this server: only an exception can.
    pub facts: Option<ToolFacts>,
    /// The whole JSON-RPC message as it will be forwarded.
    pub body: String,
    pub drift: DriftView,
    /// What the argument check redacted or logged, for the call's audit entry.
    pub finding: Option<Finding>,
}

/// For an authorizer that has no copy of the catalog.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolFacts {
    pub definition_hash: String,
    pub compliance_domain: String,
    pub sensitivity_level: String,
    pub requires_baa: bool,
    pub approved_by: String,
}

/// What this proxy knows of a tool's drift that the service may not know yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriftView {
    /// Nothing: the service's record decides.
    Unknown,
    /// The server's latest list differs from the catalog.
    Drifted,
    /// The latest list agrees with the catalog, or this proxy only logs drift.
    Clear,
}

#[derive(Debug, thiserror::Error)]
#[error("the CheckRequest has no valid `{0}`; only Toolgate's filter should call this service")]
pub struct MalformedCheck(pub(crate) &'static str);

impl From<Check> for CheckRequest {
    fn from(check: Check) -> Self {
        let mut context_extensions = BTreeMap::new();
        let mut put = |key: &str, value: String| context_extensions.insert(key.to_owned(), value);
        put("catalog_hash", check.catalog_hash);
        put("server", check.server);
        if check.advisory {
            put("enforcement", "advisory".into());
        }
        let Caller { id: principal, session, groups, claims } = check.caller;
        if let Some(session) = session {
            put("session", session);
        }
        if !groups.is_empty() {
            put("groups", Value::from(groups).to_string());
        }
        if !claims.is_empty() {
            put("claims", Value::from(claims).to_string());
        }
        let body = match check.subject {
            Subject::List => {
                put("method", "tools/list".into());
                String::new()
            }
            Subject::Call(call) => {
                put("method", "tools/call".into());
                put("tool_name", call.tool);
                if let Some(facts) = call.facts {
                    put("definition_hash", facts.definition_hash);
                    put("compliance_domain", facts.compliance_domain);
                    put("sensitivity_level", facts.sensitivity_level);
                    put("requires_baa", facts.requires_baa.to_string());
                    put("approved_by", facts.approved_by);
                }
                match call.drift {
                    DriftView::Unknown => None,
                    DriftView::Drifted => put("drift", "drifted".into()),
                    DriftView::Clear => put("drift", "clear".into()),
                };
                if let Some(finding) = call.finding {
                    put("finding", json!(finding).to_string());
                }
                call.body
            }
        };
        let http = HttpRequest {
            id: check.call_id,
            method: "POST".into(),
            headers: check.headers,
            path: check.path,
            host: check.host,
            body,
        };
        Self {
            attributes: Some(AttributeContext {
                source: Some(Peer { principal }),
                request: Some(Request { http: Some(http) }),
                context_extensions,
            }),
        }
    }
}

impl TryFrom<CheckRequest> for Check {
    type Error = MalformedCheck;

    fn try_from(request: CheckRequest) -> Result<Self, MalformedCheck> {
        let attributes = request.attributes.ok_or(MalformedCheck("attributes"))?;
        let http = attributes.request.and_then(|request| request.http);
        let http = http.ok_or(MalformedCheck("request.http"))?;
        let principal = attributes.source.map(|peer| peer.principal).filter(|id| !id.is_empty());
        let mut extensions = Extensions(attributes.context_extensions);
        let subject = match extensions.required("method")?.as_str() {
            "tools/list" => Subject::List,
            "tools/call" => Subject::Call(Box::new(extensions.call(http.body)?)),
            _ => return Err(MalformedCheck("method")),
        };
        Ok(Self {
            call_id: http.id,
            catalog_hash: extensions.required("catalog_hash")?,
            server: extensions.required("server")?,
            caller: Caller {
                id: principal.ok_or(MalformedCheck("source.principal"))?,
                session: extensions.optional("session"),
                groups: extensions.json("groups")?.unwrap_or_default(),
                claims: extensions.json("claims")?.unwrap_or_default(),
            },
            advisory: extensions.optional("enforcement").as_deref() == Some("advisory"),
            host: http.host,
            path: http.path,
            headers: http.headers,
            subject,
        })
    }
}

struct Extensions(BTreeMap<String, String>);

impl Extensions {
    fn call(&mut self, body: String) -> Result<Call, MalformedCheck> {
        let facts = match self.optional("definition_hash") {
            None => None,
            Some(definition_hash) => Some(ToolFacts {
                definition_hash,
                compliance_domain: self.required("compliance_domain")?,
                sensitivity_level: self.required("sensitivity_level")?,
                requires_baa: self.required("requires_baa")? == "true",
                approved_by: self.required("approved_by")?,
            }),
        };
        let drift = match self.optional("drift").as_deref() {
            None => DriftView::Unknown,
            Some("drifted") => DriftView::Drifted,
            Some("clear") => DriftView::Clear,
            Some(_) => return Err(MalformedCheck("drift")),
        };
        let tool = self.required("tool_name")?;
        Ok(Call { tool, facts, body, drift, finding: self.json("finding")? })
    }

    fn optional(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    fn required(&mut self, key: &'static str) -> Result<String, MalformedCheck> {
        self.optional(key).ok_or(MalformedCheck(key))
    }

    fn json<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
    ) -> Result<Option<T>, MalformedCheck> {
        let parse = |text: String| serde_json::from_str(&text).map_err(|_| MalformedCheck(key));
        self.optional(key).map(parse).transpose()
    }
}

impl CheckRequest {
    pub(crate) fn json_extension<T: DeserializeOwned>(
        &self,
        key: &'static str,
    ) -> Result<Option<T>, MalformedCheck> {
        let json = self.extension(key);
        json.map(|json| serde_json::from_str(json).map_err(|_| MalformedCheck(key))).transpose()
    }
}
