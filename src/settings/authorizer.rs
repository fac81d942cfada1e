//! Calls to the authorization service, and the reading of its replies.

use std::collections::BTreeMap;

use prost::Message;
use toolgate_json::printable;
use toolgate_wire::proto::{CheckRequest, CheckResponse, ReportRequest};
use toolgate_wire::{
    CHECK_METHOD, CHECK_SERVICE, Check, ErrorCode, REPORT_METHOD, REPORT_SERVICE, Reply, Report,
    Subject,
};

use crate::Headers;
use crate::config::{Authz, ConfigError};
use crate::gate::Context;
use crate::message::Refusal;
use crate::settings::key_error;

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

    pub fn check(
        &self,
        context: &Context,
        request: &Headers,
        subject: Subject,
    ) -> Option<GrpcCall> {
        let copy = |name: &str| Some((name.to_owned(), request.text(name)?.to_owned()));
        let trace = TRACE_HEADERS.into_iter().filter_map(copy);
        let trace: Vec<_> =
            trace.filter(|(_, value)| value.len() <= 512 && value.is_ascii()).collect();
        let mut headers: BTreeMap<_, _> = trace.iter().cloned().collect();
        headers.extend(self.forward_headers.iter().filter_map(|name| copy(name)));
        let check = Check {
            call_id: context.call_id.clone(),
            catalog_hash: context.settings().catalog.hash().to_owned(),
            server: context.server_url().to_owned(),
            caller: context.caller.clone()?,
            advisory: context.settings().advisory,
            host: request.text(":authority").unwrap_or_default().to_owned(),
            path: request.path_and_query().0.to_owned(),
            headers,
            subject,
        };
        let message = CheckRequest::from(check).encode_to_vec();
        Some(GrpcCall { metadata: trace, ..self.call(CHECK_SERVICE, CHECK_METHOD, message) })
    }

    pub fn report(&self, report: &Report) -> GrpcCall {
        let json = serde_json::to_vec(report).unwrap_or_default();
        self.call(REPORT_SERVICE, REPORT_METHOD, ReportRequest { json }.encode_to_vec())
    }

    fn call(&self, service: &'static str, method: &'static str, message: Vec<u8>) -> GrpcCall {
        let (upstream, timeout_ms) = (self.upstream.clone(), self.timeout_ms);
        GrpcCall { upstream, service, method, metadata: Vec::new(), message, timeout_ms }
    }
}

/// Takes the reply's bytes, or the gRPC status of a call that failed.
pub(crate) fn read_reply(outcome: Result<&[u8], u32>) -> Result<Reply, Refusal> {
    let unavailable = |why: String| {
        let message = format!("the call could not be authorized: {}", printable(&why, 200));
        Refusal::new(ErrorCode::AuthzUnavailable, message)
    };
    let bytes =
        outcome.map_err(|status| unavailable(format!("no answer (gRPC status {status})")))?;
    let response = CheckResponse::decode(bytes).map_err(|error| unavailable(error.to_string()))?;
    Reply::try_from(response).map_err(|error| unavailable(error.to_string()))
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
