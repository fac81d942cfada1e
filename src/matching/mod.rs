//! How an answer that comes on another connection finds its way back to its request.

mod pending;
mod table;

use toolgate_json::{Document, Kind, Node};
use toolgate_wire::ErrorCode;

pub(crate) use self::pending::{Called, Expect, Listing, Output, Pending, ToolSet};
use self::table::{ClaimError, Entry, Key, Table};
use crate::gate::Context;
use crate::message::Refusal;

/// Ids that some server would take for one, such as `1` and `"1"`, are spelled alike.
fn loose_id(written: &str) -> String {
    let Ok(document) = Document::parse(written, 0) else { return String::new() };
    let id = document.root();
    let text =
        if id.kind() == Kind::String { id.as_str().unwrap_or_default() } else { written.into() };
    // Adding zero turns -0 into 0.
    text.trim().parse().map_or_else(|_| text.to_string(), |number: f64| (number + 0.0).to_string())
}

/// A claim to be released once its request is answered.
#[derive(Debug)]
pub(crate) struct Claim {
    key: Key,
    value: Vec<u8>,
}

impl Claim {
    fn new(context: &Context, key: Key, value: Vec<u8>) -> Result<Self, Refusal> {
        match key.claim(context.host(), &value) {
            Ok(()) => Ok(Self { key, value }),
            Err(ClaimError::Conflict) => Err(id_in_use()),
            Err(ClaimError::NoRoom) => Err(Refusal::new(
                ErrorCode::ProxyBusy,
                "the proxy has no room to remember this request, so it could not check the answer",
            )),
        }
    }

    pub fn release(&self, context: &Context) {
        self.key.release(context.host(), &self.value);
    }
}

fn id_in_use() -> Refusal {
    Refusal::invalid(
        "the request's id is in use by an unanswered request of this session; use a new one",
    )
}

/// Streamable HTTP.
impl Context {
    /// Servers route an answer by its id. A client that reused one could draw a checked tool's
    /// result onto the stream of an unchecked one, and the two may reach the server in either order.
    pub fn claim_request_id(&self, pending: &Pending) -> Result<Option<Claim>, Refusal> {
        let claim = |key| Claim::new(self, key, pending.checked_tool().to_vec());
        self.request_id_key(pending).map(claim).transpose()
    }

    fn checks_results(&self) -> bool {
        let mut tools = self.settings().catalog.tools().iter();
        tools.any(|tool| tool.server.url == self.server_url() && tool.definition.output.is_some())
    }

    fn request_id_key(&self, pending: &Pending) -> Option<Key> {
        // The shape of a result already keeps it from passing for the answer to other methods.
        let at_stake = pending.called().is_some() && self.checks_results();
        let (session, id) =
            (self.mcp_session.as_deref().filter(|_| at_stake)?, pending.to.id.as_deref()?);
        Some(Key::new(Table::Requests, &["id", self.server_url(), session, &loose_id(id)]))
    }

    /// Clients give whatever answer comes on a resumed stream to the request that they resumed, so
    /// the stream is found by its event ids, and not by the id in the answer.
    pub fn remember_event(&self, event_id: &str, pending: &Pending) -> Claim {
        let claim = Claim { key: self.event_key(event_id), value: pending.encode() };
        claim.key.claim_or_poison(self.host(), &claim.value);
        claim
    }

    /// The request that a stream is resumed for, with the claims that its answer releases.
    pub fn resume(&self, event_id: &str) -> Option<(Pending, Vec<Claim>)> {
        let key = self.event_key(event_id);
        let Entry { value, known_since, .. } = key.get(self.host())?;
        let pending: Pending = serde_json::from_slice(&value).ok()?;
        // Some servers replay every answer that had the id, so all its uses must be known and alike.
        let has_one_use = |id: Entry| {
            !id.reused && id.known_since <= known_since && id.value == pending.checked_tool()
        };
        let id_key = self.request_id_key(&pending);
        let is_certain = id_key.is_none_or(|key| key.get(self.host()).is_some_and(has_one_use));
        is_certain.then(|| (pending, vec![Claim { key, value }]))
    }

    fn event_key(&self, event_id: &str) -> Key {
        let session = self.mcp_session.as_deref().unwrap_or_default();
        Key::new(
            Table::Requests,
            &["event", self.server_url(), self.caller_id(), session, event_id],
        )
    }
}

/// HTTP+SSE, where a GET stream announces an endpoint and carries the answers to POSTs on it.
impl Context {
    /// The stream goes by this exchange's call id.
    pub fn open_stream(&self, endpoint: &str) -> Claim {
        let endpoint = endpoint.split('#').next().unwrap_or_default();
        let (path, query) =
            endpoint.split_once('?').map_or((endpoint, None), |(p, q)| (p, Some(q)));
        if query.is_none() {
            self.host().set_shared(&self.sessions_in_paths_key(), b"1", None);
        }
        let claim =
            Claim { key: self.stream_key(path, query), value: self.call_id.clone().into_bytes() };
        claim.key.claim_or_poison(self.host(), &claim.value);
        claim
    }

    /// The stream that carries the answers to this target. An error if it looks like an endpoint,
    /// and its stream is not open here: its answer could then pass for another's.
    pub fn stream_of(&self, path: &str, query: Option<&str>) -> Result<Option<String>, Refusal> {
        let entry = self.stream_key(path, query).get(self.host()).filter(|entry| entry.holders > 0);
        let stream =
            entry.and_then(|entry| String::from_utf8(entry.value).ok()).filter(|s| !s.is_empty());
        if stream.is_none()
            && (query.is_some() || self.host().shared(&self.sessions_in_paths_key()).is_some())
        {
            return Err(Refusal::invalid(
                "this endpoint's event stream is not open at this proxy, so the answer could not be checked; reconnect",
            ));
        }
        Ok(stream)
    }

    pub fn await_on_stream(&self, stream: &str, pending: &Pending) -> Result<Claim, Refusal> {
        Claim::new(
            self,
            answer_key(stream, pending.to.id.as_deref().unwrap_or_default()),
            pending.encode(),
        )
    }

    /// Finds the request that an answer on this exchange's stream belongs to, once.
    pub fn take_from_stream(&self, id: Node<'_>) -> Option<Pending> {
        let key = answer_key(&self.call_id, id.raw());
        let entry = key.get(self.host()).filter(|entry| entry.holders > 0)?;
        let pending =
            serde_json::from_slice(&entry.value).ok().filter(|p: &Pending| p.is_answered_by(id))?;
        key.release(self.host(), &entry.value);
        Some(pending)
    }

    /// Clients resolve the endpoint against a URL that we may not know, so only its end counts.
    fn stream_key(&self, path: &str, query: Option<&str>) -> Key {
        let end = query.or_else(|| path.rsplit('/').find(|segment| !segment.is_empty()));
        Key::new(Table::Streams, &[self.server_url(), self.caller_id(), end.unwrap_or_default()])
    }

    fn sessions_in_paths_key(&self) -> String {
        ["toolgate/sessions-in-paths/", self.server_url()].concat()
    }
}

fn answer_key(stream: &str, id: &str) -> Key {
    Key::new(Table::Requests, &["answer", stream, &loose_id(id)])
}

/// Tasks, whose results are fetched by later requests.
impl Context {
    pub fn remember_task(&self, task_id: &str, called: &Called) {
        let value = serde_json::to_vec(called).unwrap_or_default();
        self.task_key(task_id).claim_or_poison(self.host(), &value);
    }

    pub fn task(&self, task_id: &str) -> Option<Called> {
        serde_json::from_slice(&self.task_key(task_id).get(self.host())?.value).ok()
    }

    fn task_key(&self, task_id: &str) -> Key {
        Key::new(Table::Tasks, &[self.server_url(), self.caller_id(), task_id])
    }
}
