//! Lists a server as several kinds of client, and joins what they are shown.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rmcp::model::PaginatedRequestParams;
use rmcp::service::ClientServiceExt;

use super::MAX_PAGES;
use super::http::Rejected;
use super::transport::{Channel, Tap};
use super::viewer::Viewer;
use crate::json::Json;
use crate::text::shown;

/// A server may never answer a further client. It gets this long, beyond what its first list took.
const HANDSHAKE_GRACE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Listing {
    /// Each tool as it was first shown, which is to the client that sees the most of it.
    pub tools: Vec<Json>,
    /// By a tool's name, what further clients were shown in its place.
    pub other_forms: HashMap<String, Vec<(Viewer, Json)>>,
    pub server_name: Option<String>,
    /// The server speaks the HTTP+SSE transport of 2024-11-05.
    pub legacy_sse: bool,
    /// The further clients that the server may serve, but gave no list, each with the reason.
    pub gaps: Vec<String>,
}

/// Whether the server has given a list already. If so, it is free to refuse this connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Visit {
    First,
    Further,
}

/// `initialize` goes first, because some older servers exit on any other opening message.
pub async fn survey(connect: impl AsyncFn(Visit) -> Result<Channel>) -> Result<Listing> {
    let started = Instant::now();
    let tap = Tap::default();
    let older = list_on(connect(Visit::First).await?, &tap, Viewer::Older).await;
    let (mut listing, further) = match older {
        Ok(listing) => (listing, &[Viewer::Newest, Viewer::OlderPlain][..]),
        Err(refusal) if tap.handshake_was_refused() => {
            let channel = connect(Visit::First).await?;
            (list_newest_only(channel, refusal).await?, &[Viewer::NewestPlain][..])
        }
        Err(error) => return Err(error),
    };
    let patience = started.elapsed() + HANDSHAKE_GRACE;
    for viewer in further {
        listing.add_view(*viewer, connect(Visit::Further), patience).await;
    }
    Ok(listing)
}

/// For HTTP+SSE, which 2026-07-28 does not have.
pub async fn survey_legacy(connect: impl AsyncFn() -> Result<Channel>) -> Result<Listing> {
    let started = Instant::now();
    let mut listing = list_on(connect().await?, &Tap::default(), Viewer::Older).await?;
    listing.add_view(Viewer::OlderPlain, connect(), started.elapsed() + HANDSHAKE_GRACE).await;
    Ok(Listing { legacy_sse: true, ..listing })
}

/// The error to report is that of the revision which the server speaks.
async fn list_newest_only(channel: Channel, older_refusal: anyhow::Error) -> Result<Listing> {
    let tap = Tap::default();
    list_on(channel, &tap, Viewer::Newest).await.map_err(|error| {
        let rejected = error.downcast_ref::<Rejected>();
        let is_telling = rejected.is_some_and(|it| !it.suggests_another_protocol());
        if is_telling || tap.any_result() { error } else { older_refusal }
    })
}

impl Listing {
    pub fn other_forms_of(&self, name: &str) -> &[(Viewer, Json)] {
        self.other_forms.get(name).map_or(&[], Vec::as_slice)
    }

    async fn add_view(
        &mut self,
        viewer: Viewer,
        channel: impl Future<Output = Result<Channel>>,
        patience: Duration,
    ) {
        let tap = Tap::default();
        let mut view = std::pin::pin!(async { list_on(channel.await?, &tap, viewer).await });
        let view = match tokio::time::timeout(patience, &mut view).await {
            Ok(view) => view,
            Err(_) if tap.any_result() => view.await,
            Err(_) => {
                let audience = viewer.audience();
                self.gaps.push(format!("{audience}: no answer in {} s", patience.as_secs()));
                return;
            }
        };
        let is_passing =
            |error: &anyhow::Error| error.downcast_ref().is_some_and(Rejected::may_pass);
        match view {
            Ok(view) => self.join(viewer, view.tools),
            Err(error) if tap.list_was_asked() || is_passing(&error) => {
                self.gaps.push(format!("{}: {error:#}", viewer.audience()));
            }
            // The server does not serve such clients.
            Err(_) => {}
        }
    }

    fn join(&mut self, viewer: Viewer, tools: Vec<Json>) {
        let names = self.tools.iter().map(|tool| tool.string("name").unwrap_or_default());
        let places: HashMap<_, usize> = names.zip(0..).collect();
        for tool in tools {
            let name = tool.string("name").unwrap_or_default();
            match places.get(&name).and_then(|place| self.tools.get(*place)) {
                Some(first) if *first == tool => {}
                Some(_) => self.other_forms.entry(name).or_default().push((viewer, tool)),
                None => self.tools.push(tool),
            }
        }
    }
}

async fn list_on(channel: Channel, tap: &Tap, viewer: Viewer) -> Result<Listing> {
    let explain = |error: String| tap.take_failure().unwrap_or_else(|| anyhow!(shown(&error)));
    let client = viewer.config()?.serve_with_lifecycle(tap.attach(channel), viewer.lifecycle());
    let client = client.await.map_err(|error| explain(error.to_string()))?;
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
    Ok(Listing { tools: tap.take_tools(), server_name, ..Listing::default() })
}
