//! The JSON-RPC frame of a request, read so that no server can read it otherwise.

use std::borrow::Cow;

use toolgate_json::{Document, Kind, Node, Problem};
use toolgate_wire::ErrorCode;

use crate::message::{Addressee, ENVELOPE_KEYS, Headers, Refusal, case_variant, is_valid_id};

const PARAMS_KEYS: [&str; 9] = [
    "name",
    "arguments",
    "_meta",
    "task",
    "taskId",
    "uri",
    "requestId",
    "inputResponses",
    "requestState",
];

const FIRST_TYPED_REVISION: &str = "2026-07-28";

pub(super) struct Envelope<'a> {
    pub root: Node<'a>,
    /// `None` for a client's response to a server's request.
    pub method: Option<Cow<'a, str>>,
    pub params: Option<Node<'a>>,
}

pub(super) fn decode(body: &[u8]) -> Result<&str, Refusal> {
    std::str::from_utf8(body)
        .map_err(|error| unreadable(&format!("invalid UTF-8 at byte {}", error.valid_up_to())))
}

fn unreadable(why: &str) -> Refusal {
    Refusal::new(ErrorCode::McpParseFailure, format!("the body is not valid JSON: {why}"))
}

pub(super) fn parse(text: &str, max_depth: usize) -> Result<Document<'_>, Refusal> {
    Document::parse(text, max_depth).map_err(|error| match error.problem {
        Problem::TooDeep(_) => Refusal::invalid(format!("the body has {error} (limits.depth)")),
        Problem::DuplicateKey(_) => Refusal::invalid(format!("the body has a {error}")),
        _ => unreadable(&error.to_string()),
    })
}

/// Works on a message that is about to be refused, too.
pub(super) fn addressee(root: Node<'_>, headers: &Headers) -> Addressee {
    let params = root.get("params");
    let declared = params
        .and_then(|params| params.get("_meta")?.get("io.modelcontextprotocol/protocolVersion"))
        .and_then(Node::as_str);
    // Servers choose by the header, where there is one.
    let revision = headers.text("mcp-protocol-version").or(declared.as_deref());
    let typed_results = revision.is_some_and(|revision| revision >= FIRST_TYPED_REVISION);
    let id = root.get("id").filter(|id| is_valid_id(*id) && root.get("method").is_some());
    Addressee {
        id: id.map(|id| id.raw().to_owned()),
        typed_results,
        wants_task: !typed_results
            && params.and_then(|p| p.get("task")).is_some_and(|task| task.kind() == Kind::Object),
    }
}

impl<'a> Envelope<'a> {
    pub fn read(document: &'a Document<'a>) -> Result<Self, Refusal> {
        let root = document.root();
        let require =
            |holds: bool, rule: &str| if holds { Ok(()) } else { Err(Refusal::invalid(rule)) };
        require(
            root.kind() != Kind::Array,
            "batches are refused; send one message in each request",
        )?;
        require(root.kind() == Kind::Object, "the body must be a JSON-RPC object")?;
        if let Some(value) = document.unportable() {
            return Err(Refusal::invalid(format!(
                "the body has {value}, which servers read in different ways"
            )));
        }
        let params = root.get("params").filter(|params| !params.is_null());
        let variant =
            case_variant(root, &ENVELOPE_KEYS).or_else(|| case_variant(params?, &PARAMS_KEYS));
        if let Some((key, name)) = variant {
            return Err(Refusal::invalid(format!(
                "the key `{key}` differs from `{name}` only by case"
            )));
        }
        let version = root.get("jsonrpc").and_then(Node::as_str);
        require(version.as_deref() == Some("2.0"), "`jsonrpc` must be \"2.0\"")?;
        let is_response = root.get("result").or_else(|| root.get("error")).is_some();
        let Some(method) = root.get("method") else {
            require(is_response && params.is_none(), "the message has no `method`")?;
            return Ok(Self { root, method: None, params });
        };
        require(!is_response, "a message is a request or a response, not both")?;
        require(method.kind() == Kind::String, "`method` must be a string")?;
        require(
            params.is_none_or(|params| params.kind() == Kind::Object),
            "`params` must be an object",
        )?;
        require(
            root.get("id").is_none_or(is_valid_id),
            "`id` must be a string or an integer, of at most 256 bytes",
        )?;
        Ok(Self { root, method: method.as_str(), params })
    }

    pub fn param(&self, name: &str) -> Option<Node<'a>> {
        self.params?.get(name).filter(|value| !value.is_null())
    }

    pub fn text_param(&self, name: &str) -> Option<Cow<'a, str>> {
        self.param(name)?.as_str()
    }
}
