//! The Streamable HTTP and HTTP+SSE transports.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, redirect};
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use tokio::task::JoinSet;

use super::transport::{Channel, Inbox, Outbox};
use super::{MAX_BYTES, tls};
use crate::text::shown;

const MCP_SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
const EVENT_STREAM: &str = "text/event-stream";
/// The shortest wait before a stream is resumed, whatever `retry` the server names.
const LEAST_RETRY: Duration = Duration::from_millis(100);
/// The wait for what we can do without: the end of a session, or the text of a rejection.
const BRIEFLY: Duration = Duration::from_secs(2);
const REJECTION_BYTES: usize = 16 << 10;

/// Follows no redirect: the catalog must name the URL that Envoy will really call.
pub fn client(headers: HeaderMap, direct: bool, verifier: &tls::Verifier) -> Result<Client> {
    let builder = if direct { Client::builder().no_proxy() } else { Client::builder() };
    Ok(builder
        .user_agent(concat!("toolgate/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers)
        .redirect(redirect::Policy::none())
        .tls_backend_preconfigured(verifier.client_config()?)
        .build()?)
}

/// Outlasts a request that fails, and ends its MCP session however the channel is closed.
pub fn streamable(client: &Client, url: &Url) -> Channel {
    let mut connection = Streamable {
        client: client.clone(),
        url: url.clone(),
        mcp_session: HeaderMap::new(),
        readers: JoinSet::new(),
    };
    Channel::served_by(|outbox, inbox| async move {
        tokio::select! {
            () = connection.serve(outbox, &inbox) => {}
            () = inbox.closed() => {}
        }
        connection.end().await;
        Ok(())
    })
}

struct Streamable {
    client: Client,
    url: Url,
    /// The session's id and revision, once the server has named them.
    mcp_session: HeaderMap,
    /// A stream may wait for our answer to a request on it, so streams are read on the side.
    readers: JoinSet<()>,
}

impl Streamable {
    async fn serve(&mut self, mut outbox: Outbox, inbox: &Inbox) {
        while let Some(message) = outbox.recv().await {
            if let Err(error) = self.post(&message, inbox).await {
                let _ = inbox.send(Err(error)).await;
            }
        }
    }

    async fn post(&mut self, message: &Value, inbox: &Inbox) -> Result<()> {
        let method = message.get("method").and_then(Value::as_str);
        let mut request = self.request(Method::POST).json(message);
        request = request.header(ACCEPT, "application/json, text/event-stream");
        let version = message.pointer("/params/_meta/io.modelcontextprotocol~1protocolVersion");
        if let Some((version, method)) = version.and_then(Value::as_str).zip(method) {
            request = request.header(VERSION, version).header("mcp-method", method);
            if let Some(name) = message.pointer("/params/name").and_then(Value::as_str) {
                request = request.header("mcp-name", name);
            }
        }
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        // The Python SDK opens a session even for a request that it rejects.
        if let Some(id) = response.headers().get(MCP_SESSION) {
            self.mcp_session.entry(MCP_SESSION).or_insert_with(|| id.clone());
        }
        let response = accepted(response).await?;
        let resume = self.request(Method::GET);
        let inbox = inbox.clone();
        if method == Some("initialize") {
            if let Some(version) = relay_answer(response, resume, inbox).await? {
                self.mcp_session.insert(VERSION, version);
            }
        } else if method.is_some() && message.get("id").is_some() {
            self.readers.spawn(async move {
                if let Err(error) = relay_answer(response, resume, inbox.clone()).await {
                    let _ = inbox.send(Err(error)).await;
                }
            });
        }
        Ok(())
    }

    async fn end(self) {
        if self.mcp_session.contains_key(MCP_SESSION) {
            // A courtesy, which servers are free to refuse.
            let _ = self.request(Method::DELETE).timeout(BRIEFLY).send().await;
        }
    }

    fn request(&self, method: Method) -> RequestBuilder {
        self.client.request(method, self.url.clone()).headers(self.mcp_session.clone())
    }
}

/// Passes on messages up to the request's answer, and gives the protocol version in it, if any.
///
/// A server may close a stream once it has sent an event id, and answer on the `resume` request.
async fn relay_answer(
    mut response: Response,
    resume: RequestBuilder,
    inbox: Inbox,
) -> Result<Option<HeaderValue>> {
    const UNANSWERED: &str = "the server closed its stream before it answered";
    if !is_event_stream(&response) {
        let text = String::from_utf8(body(response).try_concat().await?)?;
        let answer = relay(text, &inbox).await?.context(UNANSWERED)?;
        return Ok(version_in(&answer));
    }
    let mut last_id = None;
    let mut retry = LEAST_RETRY;
    loop {
        let mut events = Box::pin(events(response));
        while let Some(mut event) = events.try_next().await? {
            last_id = event.id.take().or(last_id);
            retry = event.retry.map_or(retry, Duration::from_millis).max(LEAST_RETRY);
            if let Some(text) = message(event)
                && let Some(answer) = relay(text, &inbox).await?
            {
                return Ok(version_in(&answer));
            }
        }
        let id = last_id.as_deref().filter(|id| !id.is_empty()).context(UNANSWERED)?;
        tokio::time::sleep(retry).await;
        let request = resume.try_clone().context(UNANSWERED)?;
        let resumed = send(request.header(ACCEPT, EVENT_STREAM).header("last-event-id", id)).await;
        // As text, so that the status is not taken for a refusal of the transport.
        response = resumed.map_err(|error| anyhow!("{UNANSWERED}; on resuming it, {error:#}"))?;
        ensure!(is_event_stream(&response), "{UNANSWERED}, and did not resume it");
    }
}

/// Passes on a message, and returns it if it is an answer.
async fn relay(text: String, inbox: &Inbox) -> Result<Option<Value>> {
    let message = serde_json::from_str::<Value>(&text).unwrap_or_default();
    inbox.send(Ok(text)).await?;
    Ok(message.get("method").is_none().then_some(message))
}

fn version_in(answer: &Value) -> Option<HeaderValue> {
    answer.pointer("/result/protocolVersion")?.as_str()?.parse().ok()
}

pub async fn legacy_sse(client: &Client, url: &Url) -> Result<Channel> {
    let response = send(client.get(url.clone()).header(ACCEPT, EVENT_STREAM)).await?;
    ensure!(is_event_stream(&response), "the server's answer is not an event stream");
    let mut events = Box::pin(events(response));
    let endpoint = loop {
        let event = events.try_next().await?.context("the server named no endpoint")?;
        if event.event.as_deref() == Some("endpoint") {
            break url.join(&event.data.unwrap_or_default())?;
        }
    };
    // Our headers may hold credentials, which are for this server alone.
    ensure!(endpoint.origin() == url.origin(), "the server names an endpoint on another origin");
    let client = client.clone();
    Ok(Channel::served_by(|mut outbox, inbox| async move {
        let post = async {
            while let Some(message) = outbox.recv().await {
                if let Err(error) = send(client.post(endpoint.clone()).json(&message)).await {
                    inbox.send(Err(error)).await?;
                }
            }
            Ok(())
        };
        let read = async {
            while let Some(event) = events.try_next().await? {
                if let Some(text) = message(event) {
                    inbox.send(Ok(text)).await?;
                }
            }
            bail!("the server closed its stream")
        };
        tokio::select! {
            outcome = post => outcome,
            outcome = read => outcome,
            () = inbox.closed() => Ok(()),
        }
    }))
}

fn is_event_stream(response: &Response) -> bool {
    let label = response.headers().get(CONTENT_TYPE).and_then(|label| label.to_str().ok());
    label.is_some_and(|label| label.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

fn body(response: Response) -> impl Stream<Item = std::io::Result<Vec<u8>>> {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| std::io::Error::other(error.without_url()))?;
        total += chunk.len();
        if total > MAX_BYTES {
            return Err(std::io::Error::other(format!(
                "an answer is over {} MiB",
                MAX_BYTES >> 20
            )));
        }
        Ok(chunk.into())
    })
}

fn events(response: Response) -> impl Stream<Item = Result<Sse>> {
    SseStream::from_bytes_stream(body(response).map_ok(std::io::Cursor::new))
        .map_err(|error| anyhow!("the server's stream is unreadable: {error}"))
}

fn message(event: Sse) -> Option<String> {
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    event.data.filter(|data| is_message && !data.trim().is_empty())
}

async fn send(request: RequestBuilder) -> Result<Response> {
    accepted(request.send().await.map_err(reqwest::Error::without_url)?).await
}

async fn accepted(mut response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let location = response.headers().get(LOCATION).and_then(|to| to.to_str().ok()).map(shown);
    let mut body = Vec::new();
    let read = async {
        while body.len() < REJECTION_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
    };
    let _ = tokio::time::timeout(BRIEFLY, read).await;
    Err(Rejected { status, location, body: String::from_utf8_lossy(&body).into() }.into())
}

#[derive(Debug)]
pub struct Rejected {
    pub status: StatusCode,
    pub location: Option<String>,
    /// Its start, as the server wrote it.
    pub body: String,
}

impl Rejected {
    pub fn suggests_another_protocol(&self) -> bool {
        Self::is_for_another_protocol(self.status)
    }

    /// How servers answer a revision or a transport that they do not speak.
    pub fn is_for_another_protocol(status: StatusCode) -> bool {
        use StatusCode as S;
        matches!(status, S::BAD_REQUEST | S::NOT_FOUND | S::METHOD_NOT_ALLOWED)
    }

    /// The server is busy or down, which says nothing of whom it serves.
    pub fn may_pass(&self) -> bool {
        use StatusCode as S;
        matches!(
            self.status,
            S::TOO_MANY_REQUESTS | S::BAD_GATEWAY | S::SERVICE_UNAVAILABLE | S::GATEWAY_TIMEOUT
        )
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the server answered {}", self.status)?;
        match (self.status, &self.location) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                write!(
                    f,
                    "; it needs a valid key, from a route's `credential`, import's --credential-env \
                     or --header 'Authorization: Bearer …'"
                )
            }
            (_, Some(location)) => write!(f, "; if you trust {location}, give that URL"),
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Rejected {}
