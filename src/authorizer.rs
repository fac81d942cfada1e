//! Calls to the authorization service, and the reading of its replies.

use std::collections::BTreeMap;

use prost::Message;
use toolgate_detect::Hit;
use toolgate_json::printable;
use toolgate_wire::proto::{CheckRequest, CheckResponse, ReportRequest};
use toolgate_wire::{
    AttributedReport, CHECK_METHOD, CHECK_SERVICE, Check, Denial, ErrorCode, Inquiry,
    REPORT_METHOD, REPORT_SERVICE, Remarks, Repaired, Reply,
};

use crate::config::{Authz, ConfigError, key_error};
use crate::message::{Headers, Refusal};

const TRACE_HEADERS: [&str; 8] = [
    "traceparent",
    "tracestate",
    "x-request-id",
    "b3",
    "x-b3-traceid",
    "x-b3-spanid",
    "x-b3-parentspanid",
    "x-b3-sampled",
];

/// Longer names would need a length byte that is not UTF-8; see [`grpc_service`].
const MAX_NAME_BYTES: usize = 125;

pub(crate) const MAX_REASON_CHARS: usize = 500;

/// A unary gRPC call for the proxy to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GrpcCall {
    pub upstream: String,
    pub service: &'static str,
    pub method: &'static str,
    pub metadata: Vec<(String, String)>,
    pub message: Vec<u8>,
    pub timeout_ms: u32,
}

/// What travels beside a [`Check`].
#[derive(Default)]
pub(crate) struct Notes<'a> {
    pub repaired: Option<&'a Repaired>,
    pub client_id: Option<&'a str>,
    pub ticket: Option<&'a str>,
    pub detected: &'a [Hit],
    pub inquiry: Option<&'a Inquiry>,
    /// How long the authorizer may wait for an approver.
    pub wait_ms: Option<u32>,
}

pub(crate) struct Authorizer {
    upstream: String,
    timeout_ms: u32,
    forward_headers: Vec<String>,
}

impl Authorizer {
    pub fn new(config: Authz) -> Result<Self, ConfigError> {
        let is_host =
            |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_:[]".contains(&b));
        // Istio's cluster names end in the service's host name.
        let implied =
            config.cluster.rsplit('|').next().filter(|name| !name.is_empty() && is_host(name));
        let authority = config.authority.as_deref().or(implied).unwrap_or("toolgate");
        for (key, name) in
            [("authz.cluster", config.cluster.as_str()), ("authz.authority", authority)]
        {
            if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
                return Err(key_error(key, format!("must have 1 to {MAX_NAME_BYTES} bytes")));
            }
        }
        if !is_host(authority) {
            return Err(key_error(
                "authz.authority",
                "must be a host name, with or without a port",
            ));
        }
        if config.timeout_ms == 0 {
            return Err(key_error("authz.timeout_ms", "must be at least 1"));
        }
        Ok(Self {
            upstream: grpc_service(&config.cluster, authority),
            timeout_ms: config.timeout_ms,
            forward_headers: config
                .forward_headers
                .iter()
                .map(|name| name.to_lowercase())
                .collect(),
        })
    }

    /// The request's headers that the authorizer gets to see.
    pub fn headers_to_forward(&self, request: &Headers) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::new();
        for name in TRACE_HEADERS {
            if let Some(value) = request.text(name).filter(|value| is_trace_context(value)) {
                headers.insert(name.to_owned(), value.to_owned());
            }
        }
        for name in &self.forward_headers {
            if let Some(value) = request.text(name) {
                headers.insert(name.clone(), value.to_owned());
            }
        }
        headers
    }

    pub fn check(&self, check: Check, notes: &Notes<'_>) -> GrpcCall {
        let mut metadata = Vec::new();
        for name in TRACE_HEADERS {
            if let Some(value) = check.headers.get(name).filter(|value| is_trace_context(value)) {
                metadata.push((name.to_owned(), value.clone()));
            }
        }
        let mut request = CheckRequest::from(check);
        if let Some(repaired) = notes.repaired {
            request.mark_repaired(repaired);
        }
        if let Some(client_id) = notes.client_id {
            request.set_client_id(client_id);
        }
        if let Some(ticket) = notes.ticket {
            request.show_ticket(ticket);
        }
        if !notes.detected.is_empty() {
            request.mark_detected(notes.detected);
        }
        if let Some(inquiry) = notes.inquiry {
            request.inquire(inquiry);
        }
        if let Some(wait_ms) = notes.wait_ms {
            request.set_wait_ms(wait_ms);
        }
        let timeout_ms = self.timeout_ms.saturating_add(notes.wait_ms.unwrap_or(0));
        let message = request.encode_to_vec();
        GrpcCall { metadata, timeout_ms, ..self.call(CHECK_SERVICE, CHECK_METHOD, message) }
    }

    pub fn report(&self, report: &AttributedReport) -> GrpcCall {
        let json = serde_json::to_vec(report).unwrap_or_default();
        self.call(REPORT_SERVICE, REPORT_METHOD, ReportRequest { json }.encode_to_vec())
    }

    fn call(&self, service: &'static str, method: &'static str, message: Vec<u8>) -> GrpcCall {
        GrpcCall {
            upstream: self.upstream.clone(),
            service,
            method,
            metadata: Vec::new(),
            message,
            timeout_ms: self.timeout_ms,
        }
    }
}

fn is_trace_context(value: &str) -> bool {
    value.len() <= 512 && value.is_ascii()
}

/// What came of a check.
pub(crate) struct CheckResult {
    pub reply: Result<Reply, Refusal>,
    /// The reply is a denial that the authorizer has entered in the audit chain itself.
    pub denial_entered: bool,
    /// For the call's next round, if the server asks for one.
    pub ticket: Option<String>,
    pub remarks: Remarks,
}

impl CheckResult {
    /// Takes the reply's bytes, or the gRPC status of a call that failed.
    pub fn read(received: Result<&[u8], u32>) -> Self {
        let response = match received {
            Ok(bytes) => CheckResponse::decode(bytes).map_err(|error| error.to_string()),
            Err(status) => Err(format!("no answer (gRPC status {status})")),
        };
        let is_marked = response.as_ref().is_ok_and(CheckResponse::is_marked_entered);
        let ticket = response.as_ref().ok().and_then(CheckResponse::ticket).map(str::to_owned);
        let mut remarks = Remarks::default();
        let reply = response.and_then(|response| {
            remarks = response.remarks().map_err(|error| error.to_string())?;
            Reply::try_from(response).map_err(|error| error.to_string())
        });
        let denial_entered = match &reply {
            Ok(Reply::Deny(denial)) => {
                is_marked || denial.code != Some(ErrorCode::AuthzUnavailable)
            }
            Ok(Reply::Allow(_)) | Err(_) => false,
        };
        Self { reply: reply.map_err(|why| unavailable(&why)), denial_entered, ticket, remarks }
    }

    /// For a question that the catalog has no opinion on.
    pub fn permission(self) -> Result<Remarks, Refusal> {
        match self.reply? {
            Reply::Allow(_) => Ok(self.remarks),
            Reply::Deny(denial) => Err(refusal_of(denial, self.remarks)),
        }
    }
}

pub(crate) fn refusal_of(Denial { code, reason }: Denial, remarks: Remarks) -> Refusal {
    let reason = reason.map(|reason| printable(&reason, MAX_REASON_CHARS));
    let unexplained = || "refused by the authorizer".into();
    match code {
        None | Some(ErrorCode::PolicyDeny) if remarks.cause.is_some() => {
            Refusal::narrowed(reason.unwrap_or_else(unexplained), remarks)
        }
        None | Some(ErrorCode::PolicyDeny) => {
            let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            Refusal::narrowed(format!("denied by policy{reason}"), remarks)
        }
        Some(code) => Refusal::new(code, reason.unwrap_or_else(unexplained)),
    }
}

fn unavailable(why: &str) -> Refusal {
    let message = format!("the call could not be authorized: {}", printable(why, 200));
    Refusal::new(ErrorCode::AuthzUnavailable, message)
}

/// Envoy's `GrpcService { envoy_grpc { cluster_name, authority } }`, serialized.
///
/// Envoy tries a bare cluster name as this message first, and aborts on one that happens to parse.
/// The SDK wants a `&str`, so `envoy_grpc` is written once for each field, which keeps every
/// length below 128; protobuf merges the two.
fn grpc_service(cluster: &str, authority: &str) -> String {
    let field = |tag: char, value: &str| format!("{tag}{}{value}", char::from(value.len() as u8));
    field('\x0a', &field('\x0a', cluster)) + &field('\x0a', &field('\x12', authority))
}
