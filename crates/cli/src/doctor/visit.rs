//! What the proxy answers to the agent.

use anyhow::Result;
use reqwest::header::HeaderValue;
use toolgate_wire::ErrorCode;

use super::Agent;
use crate::json::Json;
use crate::mcp::{Failure, Protocol};

const HEADER_MISMATCH: i64 = rmcp::model::ErrorCode::HEADER_MISMATCH.0 as i64;

pub struct Visit {
    /// `None` if no session could be opened.
    pub protocol: Option<Protocol>,
    /// The answer to a call of the unknown tool.
    pub call: Result<(), Failure>,
    /// The list, or the failure of the handshake or the list.
    pub list: Result<Vec<Json>, Failure>,
    /// Whether the filter asks an authorizer on this route, if that could be told.
    pub asks_service: Option<bool>,
}

impl Visit {
    pub async fn make(agent: &Agent) -> Result<Self> {
        let proxy = agent.proxy_with(agent.headers.clone())?;
        let mut visit = match proxy.open_any().await {
            Ok(mut session) => {
                let protocol = Some(session.protocol());
                let call = session.call(&agent.unknown_tool).await;
                let list = session.list_tools().await;
                session.close().await;
                Self { protocol, call, list, asks_service: None }
            }
            Err(failure) => {
                let call = proxy.call_unannounced(&agent.unknown_tool).await;
                Self { protocol: None, call, list: Err(failure), asks_service: None }
            }
        };
        if visit.is_filtered() {
            visit.asks_service = asks_service(agent).await?;
        }
        Ok(visit)
    }

    pub fn is_filtered(&self) -> bool {
        is_filtered(&self.call)
    }
}

/// Whether an enforcing filter gave this answer to a call of the unknown tool.
pub fn is_filtered(call: &Result<(), Failure>) -> bool {
    let code = call.as_ref().err().and_then(Failure::code);
    // The second comes from a service that lacks the proxy's catalog.
    matches!(code, Some(ErrorCode::ToolNotInCatalog | ErrorCode::AuthzUnavailable))
}

/// A list looks the same whether or not the service has seen it. But a filter reads the
/// `Mcp-Param-*` headers of an unknown tool's call only to send them to its authorizer, and so only
/// such a filter objects to one that is not text.
async fn asks_service(agent: &Agent) -> Result<Option<bool>> {
    let mut headers = agent.headers.clone();
    headers.insert("mcp-param-toolgate-doctor", HeaderValue::from_bytes(b"\xff")?);
    let call = agent.proxy_with(headers)?.call_unannounced(&agent.unknown_tool).await;
    let refusal = call.as_ref().err().and_then(Failure::refusal);
    Ok(refusal.and_then(|refusal| match (refusal.code?, refusal.rpc_code?) {
        (ErrorCode::McpInvalidRequest, HEADER_MISMATCH) => Some(true),
        (ErrorCode::ToolNotInCatalog, _) => Some(false),
        _ => None,
    }))
}
