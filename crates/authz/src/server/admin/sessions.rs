//! The routes below `/sessions`.

use axum::http::StatusCode;
use serde_json::value::{RawValue, to_raw_value};
use toolgate_admin::{Nothing, SessionList, SessionQuery, SessionReset, Status, Who};
use toolgate_evidence::Seal;

use super::{Answer, Context, Failure};
use crate::store::StoredSession;
use crate::writer::{Needs, Reach, Transaction};

pub(super) async fn list(context: Context, query: SessionQuery) -> Answer<SessionList> {
    Ok(SessionList { sessions: context.read(move |reader| reader.sessions(&query)).await? })
}

pub(super) async fn reset(context: Context, who: Who) -> Answer<SessionReset> {
    let actor = context.actor(who.authorized_by)?;
    let session = find(&context).await?;
    let Context { service, id, .. } = context;
    let rules = service.rules();
    let needs = Needs { reach: Reach::Readable, ..Needs::caller(&session.caller_key) };
    let reset = move |transaction: &mut Transaction| transaction.reset(&session, &actor, &rules);
    let reset = service.writer.run(needs, reset).await?;
    let new_session_id = reset.as_ref().map(|reset| reset.new_session_id.clone());
    let labels = reset.map(|reset| reset.cleared_labels).unwrap_or_default();
    tracing::info!(session_id = id, labels = labels.join(" "), "an operator reset a session");
    Ok(SessionReset {
        status: Status::Reset,
        old_session_id: id,
        new_session_id,
        closed_session_max_sensitivity: service.rules().highest(&labels).to_owned(),
        cleared_labels: labels,
    })
}

pub(super) async fn close(context: Context, who: Who) -> Answer<Box<RawValue>> {
    let actor = context.actor(who.authorized_by)?;
    let session = find(&context).await?;
    let rules = context.service.rules();
    let needs = Needs::caller(&session.caller_key);
    let close = move |transaction: &mut Transaction| transaction.close(&session, &actor, &rules);
    context.service.writer.run(needs, close).await?;
    trace_claim(context, Nothing {}).await
}

pub(super) async fn trace_claim(context: Context, _: Nothing) -> Answer<Box<RawValue>> {
    let id = find(&context).await?.id;
    match context.read(move |reader| reader.seal(&id)).await? {
        Some(Seal::Signed { trace_claim, .. }) => Ok(to_raw_value(&trace_claim)?),
        Some(Seal::Broken(fault)) => {
            Err(Failure::new(StatusCode::CONFLICT, "AUDIT_CHAIN_BROKEN", fault))
        }
        None => {
            let message = "the session is open, and gets its claim when it is closed";
            Err(Failure::not_found("SESSION_OPEN", message))
        }
    }
}

async fn find(context: &Context) -> Answer<StoredSession> {
    let id = context.id.clone();
    context.read(move |reader| reader.store.session(&id)).await?.ok_or_else(no_session)
}

pub(super) fn no_session() -> Failure {
    Failure::not_found("SESSION_NOT_FOUND", "there is no such session")
}
