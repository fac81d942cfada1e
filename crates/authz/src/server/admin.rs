//! The admin port: probes and metrics for anybody who reaches it, the rest for the operator.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::archive::{EntryQuery, Matches, SessionQuery};
use crate::evidence::{Seal, export};
use crate::exception::{ExceptionRequest, check_text};
use crate::ledger::{Needs, Transaction, Unavailable};
use crate::service::Service;

type Shared = State<Arc<Service>>;
type Answer<T = Json<Value>> = Result<T, Failure>;
type Params<T> = Result<Query<T>, QueryRejection>;

pub(super) fn routes(service: Arc<Service>, token: Option<&str>) -> Router {
    Router::new()
        .route("/catalog/exception", post(add_exception).get(list_exceptions))
        .route("/catalog/exception/{id}", delete(revoke_exception))
        .route("/catalog/drift", get(list_drift))
        .route("/sessions", get(list_sessions))
        .route("/sessions/{id}/reset", post(reset_session))
        .route("/sessions/{id}/close", post(close_session))
        .route("/sessions/{id}/trace-claim", get(trace_claim))
        .route("/audit/export", get(export_session))
        .route("/audit/entries", get(search_entries))
        .route("/audit/public-key", get(public_key))
        .route("/reload", post(reload))
        .route_layer(from_fn_with_state(token.map(digest), require_token))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(service)
}

struct Failure(StatusCode, &'static str, String);

impl Failure {
    fn invalid(message: String) -> Self {
        let is_missing = message.starts_with("missing field");
        let code = if is_missing { "MISSING_FIELD" } else { "INVALID_FIELD" };
        Self(StatusCode::UNPROCESSABLE_ENTITY, code, message)
    }

    fn no_session() -> Self {
        Self(StatusCode::NOT_FOUND, "SESSION_NOT_FOUND", "there is no such session".into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.2, "error_code": self.1}))).into_response()
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, "STORE_UNAVAILABLE", format!("{error:#}"))
    }
}

impl From<Unavailable> for Failure {
    fn from(error: Unavailable) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self::invalid(rejection.body_text())
    }
}

/// Tokens are compared by digest, so that timing tells nothing of the real one.
fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

async fn require_token(
    State(token): State<Option<[u8; 32]>>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let Some(token) = token else {
        let message = "the service was started without TOOLGATE_OPERATOR_TOKEN";
        return Err(Failure(StatusCode::NOT_FOUND, "ADMIN_DISABLED", message.into()));
    };
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let bearer = header.and_then(|header| header.split_once(' '));
    let (code, message) = match bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, given)) if digest(given.trim()) == token => return Ok(next.run(request).await),
        Some(_) => ("INVALID_BEARER_TOKEN", "this is not the operator's token"),
        None => ("MISSING_BEARER_TOKEN", "the operator's bearer token is required"),
    };
    tracing::warn!(code, "an admin request was refused");
    Err(Failure(StatusCode::UNAUTHORIZED, code, message.into()))
}

async fn readiness(State(service): Shared) -> (StatusCode, &'static str) {
    match service.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => {
            (StatusCode::SERVICE_UNAVAILABLE, "the store is down, or the service is stopping\n")
        }
    }
}

async fn metrics(State(service): Shared) -> Answer<impl IntoResponse> {
    let text = service.metrics.encode().map_err(anyhow::Error::from)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

async fn reload(State(service): Shared) -> Answer {
    let rules = service.reload().await.map_err(|error| {
        Failure(StatusCode::UNPROCESSABLE_ENTITY, "RELOAD_FAILED", format!("{error:#}"))
    })?;
    let catalogs = Vec::from_iter(rules.catalog_hashes());
    Ok(Json(
        json!({"catalog_hashes": catalogs, "bundle_hash": rules.bundle_hash(), "warnings": rules.warnings()}),
    ))
}

async fn add_exception(State(service): Shared, body: Bytes) -> Answer<impl IntoResponse> {
    let request: ExceptionRequest =
        serde_json::from_slice(&body).map_err(|error| Failure::invalid(error.to_string()))?;
    let exceptions = request.exceptions(&service.rules()).map_err(Failure::invalid)?;
    let ExceptionRequest { tool_names, reason, authorized_by, .. } = request;
    service.add_exceptions(exceptions.clone()).await?;
    tracing::warn!(
        tools = tool_names.join(" "),
        authorized_by,
        reason,
        "break-glass exception added"
    );
    let answer = json!({
        "status": "ok",
        "added_tools": tool_names,
        "reason": reason,
        "authorized_by": authorized_by,
        "exceptions": exceptions,
    });
    Ok((StatusCode::CREATED, Json(answer)))
}

async fn list_exceptions(State(service): Shared) -> Answer {
    let list =
        |t: &mut Transaction<'_>| json!(Vec::from_iter(t.controls().live_exceptions(t.now())));
    Ok(Json(json!({"exceptions": service.ledger.run(Needs::default(), list).await?})))
}

async fn list_drift(State(service): Shared) -> Answer {
    let rules = service.rules();
    let list = move |transaction: &mut Transaction<'_>| {
        let blocks = transaction.controls().blocks();
        json!(Vec::from_iter(blocks.filter(|block| block.applies_under(&rules))))
    };
    Ok(Json(json!({"blocks": service.ledger.run(Needs::default(), list).await?})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Who {
    authorized_by: Option<String>,
}

impl Who {
    fn checked(params: Params<Self>) -> Answer<Option<String>> {
        let Query(Self { authorized_by }) = params?;
        let mut names = authorized_by.iter();
        names.try_for_each(|name| check_text("authorized_by", name)).map_err(Failure::invalid)?;
        Ok(authorized_by)
    }
}

async fn revoke_exception(
    State(service): Shared,
    Path(id): Path<String>,
    who: Params<Who>,
) -> Answer {
    if !service.revoke_exception(id.clone(), Who::checked(who)?).await? {
        let message = match Uuid::try_parse(&id) {
            Ok(_) => "there is no such exception; it may have expired",
            Err(_) => "give the exception's id, which `toolgate exception list` shows",
        };
        return Err(Failure(StatusCode::NOT_FOUND, "EXCEPTION_NOT_FOUND", message.into()));
    }
    tracing::info!(id, "break-glass exception revoked");
    Ok(Json(json!({"status": "revoked", "id": id})))
}

async fn list_sessions(State(service): Shared, query: Params<SessionQuery>) -> Answer {
    let Query(query) = query?;
    Ok(Json(json!({"sessions": service.with_archive(move |a| a.sessions(&query)).await?})))
}

/// The key of the caller whose session this is.
async fn caller_of(service: &Service, session_id: &str) -> Answer<String> {
    Uuid::try_parse(session_id).map_err(|_| Failure::no_session())?;
    let id = session_id.to_owned();
    service
        .with_archive(move |archive| archive.caller_key(&id))
        .await?
        .ok_or_else(Failure::no_session)
}

async fn reset_session(State(service): Shared, Path(id): Path<String>, who: Params<Who>) -> Answer {
    let (by, key, rules) = (Who::checked(who)?, caller_of(&service, &id).await?, service.rules());
    let needs = Needs::caller(&key);
    let reset = service.ledger.run(needs, move |t| t.reset(&key, by.as_deref(), &rules)).await?;
    let (new_id, labels) = reset.map(|reset| (reset.new_session_id, reset.cleared_labels)).unzip();
    let labels = labels.unwrap_or_default();
    tracing::info!(session_id = id, labels = labels.join(" "), "an operator reset a session");
    Ok(Json(json!({
        "status": "reset",
        "old_session_id": id,
        "new_session_id": new_id,
        "closed_session_max_sensitivity": service.rules().highest(&labels),
        "cleared_labels": labels,
    })))
}

async fn close_session(State(service): Shared, Path(id): Path<String>) -> Answer {
    let (key, session_id, rules) = (caller_of(&service, &id).await?, id.clone(), service.rules());
    service.ledger.run(Needs::caller(&key), move |t| t.close(&key, &session_id, &rules)).await?;
    trace_claim(State(service), Path(id)).await
}

async fn trace_claim(State(service): Shared, Path(id): Path<String>) -> Answer {
    caller_of(&service, &id).await?;
    match service.with_archive(move |archive| archive.seal(&id)).await? {
        Some(Seal::Signed { claim, .. }) => Ok(Json(claim)),
        Some(Seal::Broken(fault)) => {
            Err(Failure(StatusCode::CONFLICT, "AUDIT_CHAIN_BROKEN", fault))
        }
        None => {
            let message = "the session is open, and gets its claim when it is closed";
            Err(Failure(StatusCode::NOT_FOUND, "SESSION_OPEN", message.into()))
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Export {
    session_id: String,
}

async fn export_session(
    State(service): Shared,
    query: Params<Export>,
) -> Answer<impl IntoResponse> {
    let Query(Export { session_id: id }) = query?;
    caller_of(&service, &id).await?;
    let text = service.with_archive(move |archive| {
        // In this order, so that a seal never covers more than the entries.
        let (seal, entries) = (archive.seal(&id)?, archive.entries(&id)?);
        Ok(export(&id, &entries, seal, &archive.signer)?)
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], text.await?))
}

async fn search_entries(
    State(service): Shared,
    query: Params<EntryQuery>,
) -> Answer<Json<Matches>> {
    let Query(query) = query?;
    Ok(Json(service.with_archive(move |archive| archive.search(&query)).await?))
}

async fn public_key(State(service): Shared) -> Json<Value> {
    Json(json!({"public_key": service.archive.signer.public_key()}))
}
