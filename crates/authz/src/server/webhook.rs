//! Announces requests for approval, in a form that Slack's incoming webhooks take.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::CONTENT_TYPE;
use serde_json::json;
use tokio::sync::mpsc::Receiver;
use toolgate_json::printable;
use url::Url;

use super::console::approval_url;
use crate::http::{client_for, secure_url};
use crate::metrics::Metrics;
use crate::state::{Approval, Owner};

/// Before each try.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5)];

/// Not `Debug`, as its URL is a secret.
pub(super) struct Webhook {
    url: Url,
    console: Option<Url>,
    http: reqwest::Client,
}

/// The error does not repeat the URL, which is a secret.
pub fn webhook_url(text: &str) -> Result<Url> {
    secure_url(text.trim())
        .context("the approvals' webhook must be an https:// URL, or an http:// URL on loopback")
}

impl Webhook {
    pub fn new(url: &str, console: Option<Url>) -> Result<Self> {
        let url = webhook_url(url)?;
        Ok(Self { http: client_for(url.as_str(), None)?, url, console })
    }

    pub async fn announce_all(self, mut requests: Receiver<Approval>, metrics: Arc<Metrics>) {
        while let Some(approval) = requests.recv().await {
            if let Err(error) = self.announce(&approval).await {
                metrics.webhook_failures.inc();
                let error = format!("{:#}", anyhow::Error::from(error.without_url()));
                tracing::warn!(
                    id = approval.id,
                    error,
                    "the webhook did not take a request for approval"
                );
            }
        }
    }

    async fn announce(&self, approval: &Approval) -> reqwest::Result<()> {
        let body = message(approval, self.console.as_ref());
        let mut outcome = Ok(());
        for pause in PAUSES {
            tokio::time::sleep(pause).await;
            let request = self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
            outcome = request
                .body(body.clone())
                .send()
                .await
                .and_then(|it| it.error_for_status())
                .map(drop);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

fn message(approval: &Approval, console: Option<&Url>) -> String {
    let Approval { id, caller, tool, server, expires_at, .. } = approval;
    let (caller, tool) = (Owner::shown(caller), printable(tool, 256));
    let url = console.map(|console| approval_url(console, id));
    let way = url.clone().unwrap_or_else(|| format!("toolgate approval show {id}"));
    let text = format!(
        "{caller} asks to call {tool}. An approver in {} can decide until {expires_at:.0}: {way}",
        approval.awaited_groups()
    );
    let needs =
        approval.needs.iter().map(|need| json!({"policy": need.policy, "group": need.group}));
    json!({
        // These three begin Slack's links and mentions.
        "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "mrkdwn": false,
        "approval": {
            "id": id,
            "caller": caller,
            "server": server,
            "tool": tool,
            "needs": Vec::from_iter(needs),
            "expires_at": expires_at,
            "url": url,
        },
    })
    .to_string()
}
