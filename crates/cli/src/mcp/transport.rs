//! Joins rmcp to a channel of JSON texts.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{MAX_BYTES, http};
use crate::json::Json;

/// A connection to a server, served by a task that ends when `outgoing` closes.
pub struct Channel {
    outgoing: mpsc::UnboundedSender<Value>,
    incoming: mpsc::Receiver<Result<String>>,
    task: JoinHandle<()>,
}

pub type Outbox = mpsc::UnboundedReceiver<Value>;
pub type Inbox = mpsc::Sender<Result<String>>;

impl Channel {
    pub fn served_by<F>(serve: impl FnOnce(Outbox, Inbox) -> F) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (outgoing, outbox) = mpsc::unbounded_channel();
        let (inbox, incoming) = mpsc::channel(1);
        let served = serve(outbox, inbox.clone());
        let task = tokio::spawn(async move {
            if let Err(error) = served.await {
                let _ = inbox.send(Err(error)).await;
            }
        });
        Self { outgoing, incoming, task }
    }

    /// If the channel has closed, `receive` learns why.
    pub fn send(&self, message: Value) {
        let _ = self.outgoing.send(message);
    }

    pub async fn receive(&mut self) -> Option<Result<String>> {
        self.incoming.recv().await
    }

    /// Returns once the task has taken its leave of the server.
    pub async fn close(self) -> io::Result<()> {
        drop((self.outgoing, self.incoming));
        Ok(self.task.await?)
    }
}

/// What passed on a channel, beyond what rmcp is shown.
#[derive(Clone, Default)]
pub struct Tap(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    bytes: usize,
    /// The id of the `tools/list` request that awaits its answer.
    awaited: Option<Value>,
    tools: Vec<Json>,
    list_was_asked: bool,
    any_result: bool,
    any_refusal: bool,
    failure: Option<anyhow::Error>,
}

impl Tap {
    pub fn attach(&self, channel: Channel) -> Tapped {
        Tapped { tap: self.clone(), channel: Some(channel) }
    }

    pub fn take_tools(&self) -> Vec<Json> {
        std::mem::take(&mut self.seen().tools)
    }

    /// Why the channel closed, which rmcp has no way to hear.
    pub fn take_failure(&self) -> Option<anyhow::Error> {
        self.seen().failure.take()
    }

    pub fn handshake_was_refused(&self) -> bool {
        let seen = self.seen();
        seen.any_refusal && !seen.any_result
    }

    pub fn any_result(&self) -> bool {
        self.seen().any_result
    }

    pub fn list_was_asked(&self) -> bool {
        self.seen().list_was_asked
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seen {
    fn read(&mut self, text: &str) -> Result<ServerJsonRpcMessage> {
        self.bytes += text.len();
        ensure!(self.bytes <= MAX_BYTES, "the server sent over {} MiB", MAX_BYTES >> 20);
        let mut message = Json::parse(text).context("the server's message is not strict JSON")?;
        let id = message.get("id").map(serde_json::to_value).transpose()?;
        self.any_refusal |= message.get("error").is_some();
        if let Some(result) = message.get_mut("result") {
            self.any_result = true;
            if self.awaited.take_if(|awaited| Some(&*awaited) == id.as_ref()).is_some() {
                let Some(Json::Array(tools)) = result.get_mut("tools") else {
                    return Err(anyhow!("the server's list has no `tools` array"));
                };
                self.tools.append(tools);
            }
        }
        serde_json::from_str(&message.compact()?).context("the server's message is not JSON-RPC")
    }
}

pub struct Tapped {
    tap: Tap,
    channel: Option<Channel>,
}

impl rmcp::transport::Transport<RoleClient> for Tapped {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let sent = serde_json::to_value(message).map(|message| {
            if message.get("method").is_some_and(|method| method == "tools/list") {
                let mut seen = self.tap.seen();
                seen.awaited = message.get("id").cloned();
                seen.list_was_asked = true;
            }
            if let Some(channel) = &self.channel {
                channel.send(message);
            }
        });
        std::future::ready(sent.map_err(io::Error::from))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let text = self.channel.as_mut()?.receive().await?;
        let mut seen = self.tap.seen();
        match text.and_then(|text| seen.read(&text)) {
            Ok(message) => Some(message),
            Err(error) => {
                seen.any_refusal |= error.is::<http::Rejected>();
                seen.failure = Some(error);
                None
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        if let Some(channel) = self.channel.take() {
            channel.close().await?;
        }
        Ok(())
    }
}
