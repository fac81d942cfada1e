//! Asks an MCP server for its tools, and keeps each definition as the server wrote it.
//!
//! rmcp speaks the protocol. Its transports would reshape definitions into its own model, and it
//! has none for HTTP+SSE, so ours hand it each message only after setting the tools aside.
//! An [`Endpoint`] uses the same transports without rmcp, for a caller that must see each refusal.

mod failure;
mod http;
mod patience;
mod session;
mod stdio;
mod survey;
pub mod tls;
mod transport;
mod viewer;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use reqwest::header::HeaderMap;
use tokio::signal::unix::{SignalKind, signal};

pub use self::failure::Failure;
pub use self::patience::Patience;
pub use self::session::{Endpoint, Protocol};
pub use self::stdio::Launch;
pub use self::survey::Listing;
use self::survey::{survey, survey_legacy};
pub use self::viewer::Viewer;
use crate::json::Json;

/// The most that a server may send to one client, over all pages.
const MAX_BYTES: usize = 64 << 20;
const MAX_PAGES: usize = 10_000;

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

pub fn list_stdio(launch: &Launch<'_>, timeout: Duration) -> Result<Listing> {
    within(timeout, survey(async |visit| stdio::spawn(launch, visit)))
}

/// Tries Streamable HTTP, and then HTTP+SSE, as the specification tells clients to.
/// `direct` passes by any proxy that the environment names.
pub fn list_http(
    url: &Url,
    headers: HeaderMap,
    direct: bool,
    verifier: &tls::Verifier,
    timeout: Duration,
) -> Result<Listing> {
    within(timeout, async {
        let client = http::client(headers, direct, verifier)?;
        let error = match survey(async |_| Ok(http::streamable(&client, url))).await {
            Ok(listing) => return Ok(listing),
            Err(error) => error,
        };
        if !error.downcast_ref().is_some_and(http::Rejected::suggests_another_protocol) {
            return Err(error);
        }
        let legacy = survey_legacy(async || http::legacy_sse(&client, url).await).await;
        legacy
            .map_err(|legacy| anyhow!("over Streamable HTTP, {error:#}; over HTTP+SSE, {legacy:#}"))
    })
}

fn within(timeout: Duration, work: impl Future<Output = Result<Listing>>) -> Result<Listing> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let late = |_| anyhow!("no full list within {} s; raise --timeout", timeout.as_secs());
        // Returning drops the work, which ends a stdio server's whole process group.
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            outcome = tokio::time::timeout(timeout, work) => outcome.map_err(late)?,
            _ = interrupt.recv() => bail!("interrupted"),
            _ = terminate.recv() => bail!("terminated"),
        }
    })
}
