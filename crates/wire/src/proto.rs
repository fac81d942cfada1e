//! The fields of Envoy's ext_authz messages that Toolgate uses, under Envoy's field numbers.
//!
//! The generated `envoy-types` crate needs tonic, which has no place in a Wasm module. The tests
//! hold these messages to the generated ones.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct CheckRequest {
    #[prost(message, optional, tag = "1")]
    pub(crate) attributes: Option<AttributeContext>,
}

impl CheckRequest {
    pub(crate) fn extension(&self, key: &str) -> Option<&str> {
        Some(self.attributes.as_ref()?.context_extensions.get(key)?)
    }

    pub(crate) fn set_extension(&mut self, key: &str, value: String) {
        self.attributes.get_or_insert_default().context_extensions.insert(key.into(), value);
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AttributeContext {
    #[prost(message, optional, tag = "1")]
    pub source: Option<Peer>,
    #[prost(message, optional, tag = "4")]
    pub request: Option<Request>,
    #[prost(btree_map = "string, string", tag = "10")]
    pub context_extensions: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Peer {
    #[prost(string, tag = "4")]
    pub principal: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Request {
    #[prost(message, optional, tag = "2")]
    pub http: Option<HttpRequest>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct HttpRequest {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub headers: BTreeMap<String, String>,
    #[prost(string, tag = "4")]
    pub path: String,
    #[prost(string, tag = "5")]
    pub host: String,
    #[prost(string, tag = "11")]
    pub body: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CheckResponse {
    #[prost(message, optional, tag = "1")]
    pub(crate) status: Option<Status>,
    #[prost(message, optional, tag = "2")]
    pub(crate) denied_response: Option<DeniedHttpResponse>,
    #[prost(message, optional, tag = "4")]
    pub(crate) dynamic_metadata: Option<prost_types::Struct>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Status {
    #[prost(int32, tag = "1")]
    pub code: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct DeniedHttpResponse {}

/// The request of `toolgate.v1.Evidence/Report`.
#[derive(Clone, PartialEq, Message)]
pub struct ReportRequest {
    /// A [`Report`](crate::Report), as JSON.
    #[prost(bytes = "vec", tag = "1")]
    pub json: Vec<u8>,
}

/// The reply of `toolgate.v1.Evidence/Report`.
#[derive(Clone, PartialEq, Message)]
pub struct ReportResponse {
    /// True once the report is committed. An empty reply is no receipt.
    #[prost(bool, tag = "1")]
    pub stored: bool,
}
