//! Asks one thing at a time, and goes on after a refusal, where rmcp would give up.

use std::fmt;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Client, Url};
use serde_json::{Value, json};

use super::failure::{Failure, Refusal};
use super::patience::Patience;
use super::transport::Channel;
use super::viewer::Viewer;
use super::{MAX_BYTES, MAX_PAGES, http, tls};
use crate::json::Json;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    /// Streamable HTTP with `initialize`.
    Older,
    Newest,
    HttpSse,
}

/// A URL, and who we are there.
pub struct Endpoint {
    client: Client,
    url: Url,
    patience: Patience,
}

/// Must be closed, or the server may keep it.
pub struct Session {
    channel: Channel,
    protocol: Protocol,
    patience: Patience,
    /// On 2026-07-28, what each request says about the client.
    meta: Option<Value>,
    last_id: u64,
    bytes: usize,
}

impl Endpoint {
    /// `direct` passes by any proxy that the environment names.
    pub fn new(
        url: &Url,
        headers: HeaderMap,
        direct: bool,
        verifier: &tls::Verifier,
        patience: &Patience,
    ) -> Result<Self> {
        let client = http::client(headers, direct, verifier)?;
        Ok(Self { client, url: url.clone(), patience: patience.clone() })
    }

    /// Tries each protocol. The failure is the first one's, unless a later one says more.
    pub async fn open_any(&self) -> Result<Session, Failure> {
        let first = match self.open(Protocol::Older).await {
            Err(failure) if failure.suggests_another_protocol() => failure,
            outcome => return outcome,
        };
        for protocol in [Protocol::Newest, Protocol::HttpSse] {
            match self.open(protocol).await {
                Err(it) if it.refusal().is_none() || it.suggests_another_protocol() => {}
                outcome => return outcome,
            }
        }
        Err(first)
    }

    pub async fn open(&self, protocol: Protocol) -> Result<Session, Failure> {
        let channel = match protocol {
            Protocol::Older | Protocol::Newest => http::streamable(&self.client, &self.url),
            Protocol::HttpSse => {
                self.patience.wait(http::legacy_sse(&self.client, &self.url)).await??
            }
        };
        let mut session = self.session(channel, protocol);
        match self.patience.wait(session.greet()).await.flatten() {
            Ok(()) => Ok(session),
            Err(failure) => {
                session.close().await;
                Err(failure)
            }
        }
    }

    /// One POST with no handshake, which a filter answers even if no server is behind it.
    pub async fn call_unannounced(&self, tool: &str) -> Result<(), Failure> {
        let mut session = self.session(http::streamable(&self.client, &self.url), Protocol::Older);
        let outcome = session.call(tool).await;
        session.close().await;
        outcome
    }

    fn session(&self, channel: Channel, protocol: Protocol) -> Session {
        let patience = self.patience.clone();
        Session { channel, protocol, patience, meta: None, last_id: 0, bytes: 0 }
    }
}

impl Session {
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Every page, with each tool as the server wrote it.
    pub async fn list_tools(&mut self) -> Result<Vec<Json>, Failure> {
        self.patience.clone().wait(self.read_pages()).await?
    }

    /// With no arguments.
    pub async fn call(&mut self, tool: &str) -> Result<(), Failure> {
        let params = json!({"name": tool, "arguments": {}});
        self.patience.clone().wait(self.ask("tools/call", params)).await?.map(drop)
    }

    pub async fn close(self) {
        let _ = self.channel.close().await;
    }

    async fn greet(&mut self) -> Result<(), Failure> {
        let client = serde_json::to_value(Viewer::Older.config()?).context("no greeting")?;
        if self.protocol == Protocol::Newest {
            self.meta = Some(json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientInfo": client.get("clientInfo"),
                "io.modelcontextprotocol/clientCapabilities": client.get("capabilities"),
            }));
            self.ask("server/discover", json!({})).await?;
        } else {
            self.ask("initialize", client).await?;
            self.channel.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        }
        Ok(())
    }

    async fn read_pages(&mut self) -> Result<Vec<Json>, Failure> {
        let mut tools = Vec::new();
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let mut page = self.ask("tools/list", params).await?;
            let Some(Json::Array(listed)) = page.get_mut("tools") else {
                return Err(anyhow!("the list has no `tools` array").into());
            };
            tools.append(listed);
            let Some(cursor) = page.string("nextCursor") else { return Ok(tools) };
            params = json!({"cursor": cursor});
        }
        Err(anyhow!("the list has over {MAX_PAGES} pages").into())
    }

    async fn ask(&mut self, method: &str, mut params: Value) -> Result<Json, Failure> {
        if let Some((params, meta)) = params.as_object_mut().zip(self.meta.clone()) {
            params.insert("_meta".into(), meta);
        }
        self.last_id += 1;
        let id = self.last_id;
        self.channel.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        loop {
            let message = self.receive().await?;
            let their_id = message.get("id").filter(|id| !id.is("null"));
            if let Some(method) = message.string("method") {
                if let Some(id) = their_id {
                    self.channel.send(reply_to(&method, id));
                }
            } else if their_id.is_none_or(|theirs| theirs.is(&id.to_string())) {
                return outcome_of(&message);
            }
        }
    }

    async fn receive(&mut self) -> Result<Json> {
        let text = self.channel.receive().await.context("the server closed its stream")??;
        self.bytes += text.len();
        ensure!(self.bytes <= MAX_BYTES, "the server sent over {} MiB", MAX_BYTES >> 20);
        Json::parse(&text).context("the answer is not strict JSON")
    }
}

fn outcome_of(answer: &Json) -> Result<Json, Failure> {
    if let Some(error) = answer.get("error").filter(|error| !error.is("null")) {
        let error = serde_json::to_value(error).unwrap_or_default();
        return Err(Failure::Refused(Refusal::of_error(&error)));
    }
    Ok(answer.get("result").cloned().context("the answer is not JSON-RPC")?)
}

/// A server may wait for this before it answers us.
fn reply_to(method: &str, id: &Json) -> Value {
    let (member, value) = match method {
        "ping" => ("result", json!({})),
        "roots/list" => ("result", json!({"roots": []})),
        _ => ("error", json!({"code": -32601, "message": "Method not found"})),
    };
    let id = serde_json::to_value(id).unwrap_or_default();
    json!({"jsonrpc": "2.0", "id": id, member: value})
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Older => "Streamable HTTP",
            Self::Newest => "Streamable HTTP, 2026-07-28",
            Self::HttpSse => "HTTP+SSE",
        })
    }
}
