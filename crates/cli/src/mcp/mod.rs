//! Asks an MCP server for its tools, and keeps each definition as the server wrote it.
//!
//! rmcp speaks the protocol. Its transports would reshape definitions into its own model, and it
//! has none for HTTP+SSE, so ours hand it each message only after setting the tools aside.

mod http;
mod stdio;
pub mod tls;
mod transport;

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use rmcp::model::{ClientConfig, PaginatedRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use serde_json::json;

use self::transport::{Channel, Tap};
use crate::json::Json;
use crate::text::shown;

/// The most that a server may send, over all pages.
const MAX_BYTES: usize = 64 << 20;
const MAX_PAGES: usize = 10_000;

#[derive(Default)]
pub struct Listing {
    pub tools: Vec<Json>,
    pub server_name: Option<String>,
    /// The server speaks the HTTP+SSE transport of 2024-11-05.
    pub legacy_sse: bool,
}

/// A saved `tools/list` answer: the whole message, its result, or the array alone.
pub fn read_saved(path: &Path) -> Result<Listing> {
    let name = path.display();
    let text = crate::files::read_text(path)?;
    ensure!(
        !text.lines().any(|line| line.starts_with("data:")),
        "{name} is an event stream; save only the JSON that follows `data:`"
    );
    let json = Json::parse(&text).with_context(|| name.to_string())?;
    let result = json.get("result").unwrap_or(&json);
    let Json::Array(tools) = result.get("tools").unwrap_or(result) else {
        bail!("{name} is not a tools/list answer: it has no `tools` array");
    };
    ensure!(
        result.string("nextCursor").is_none(),
        "{name} is one page of a longer list; join the pages and remove `nextCursor`"
    );
    Ok(Listing { tools: tools.clone(), ..Listing::default() })
}

pub fn list_stdio(command: &[String], timeout: Duration) -> Result<Listing> {
    within(timeout, list(async || stdio::spawn(command)))
}

/// Tries Streamable HTTP, and then HTTP+SSE, as the specification tells clients to.
pub fn list_http(
    url: &Url,
    headers: HeaderMap,
    verifier: &tls::Verifier,
    timeout: Duration,
) -> Result<Listing> {
    within(timeout, async {
        let client = http::client(headers, verifier)?;
        let error = match list(async || Ok(http::streamable(&client, url))).await {
            Ok(listing) => return Ok(listing),
            Err(error) => error,
        };
        let status = error.downcast_ref::<http::Rejected>().map(|rejected| rejected.status);
        use StatusCode as S;
        if !matches!(status, Some(S::BAD_REQUEST | S::NOT_FOUND | S::METHOD_NOT_ALLOWED)) {
            return Err(error);
        }
        match list(async || http::legacy_sse(&client, url).await).await {
            Ok(listing) => Ok(Listing { legacy_sse: true, ..listing }),
            Err(legacy) => bail!("over Streamable HTTP, {error:#}; over HTTP+SSE, {legacy:#}"),
        }
    })
}

fn within(timeout: Duration, work: impl Future<Output = Result<Listing>>) -> Result<Listing> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let late = |_| anyhow!("no full list within {} s; raise --timeout", timeout.as_secs());
        tokio::time::timeout(timeout, work).await.map_err(late)?
    })
}

/// `initialize` goes first, because some older servers exit on any other opening message.
async fn list(connect: impl AsyncFn() -> Result<Channel>) -> Result<Listing> {
    let tap = Tap::default();
    match list_on(connect().await?, &tap, ClientLifecycleMode::Initialize).await {
        Err(error) if tap.handshake_was_refused() => {
            let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
            let discover = ClientLifecycleMode::Discover { preferred_versions };
            list_on(connect().await?, &Tap::default(), discover).await.map_err(|_| error)
        }
        outcome => outcome,
    }
}

async fn list_on(channel: Channel, tap: &Tap, lifecycle: ClientLifecycleMode) -> Result<Listing> {
    let explain = |error: String| tap.take_failure().unwrap_or_else(|| anyhow!(shown(&error)));
    let client = client_config()?.serve_with_lifecycle(tap.attach(channel), lifecycle).await;
    let client = client.map_err(|error| explain(error.to_string()))?;
    let mut cursors = HashSet::new();
    let mut cursor = None;
    loop {
        let params = PaginatedRequestParams::default().with_cursor(cursor);
        let page = client.list_tools(Some(params)).await;
        cursor = page.map_err(|error| explain(error.to_string()))?.next_cursor;
        let Some(next) = &cursor else { break };
        ensure!(
            cursors.insert(next.clone()),
            "the server repeats a cursor, so its list never ends"
        );
        ensure!(cursors.len() < MAX_PAGES, "the server's list has over {MAX_PAGES} pages");
    }
    let server_name = client.peer_info().and_then(|info| {
        info.server_info
            .as_ref()
            .map(|server| server.title.as_ref().unwrap_or(&server.name).clone())
    });
    client.cancel().await?;
    Ok(Listing { tools: tap.take_tools(), server_name, legacy_sse: false })
}

/// Declares every capability, because servers list some tools only to clients that have one.
fn client_config() -> Result<ClientConfig> {
    Ok(serde_json::from_value(json!({
        "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
        "clientInfo": {"name": "toolgate", "version": env!("CARGO_PKG_VERSION")},
        "capabilities": {
            "roots": {},
            "sampling": {},
            "elicitation": {"form": {}, "url": {}},
            "tasks": {"requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}},
        },
    }))?)
}
