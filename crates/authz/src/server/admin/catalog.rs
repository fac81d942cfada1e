//! The routes that change what may be called: exceptions, drift blocks and reloads.

use axum::http::StatusCode;
use jiff::Timestamp;
use toolgate_admin::{
    DriftList, ExceptionList, ExceptionRequest, ExceptionRevoked, ExceptionsAdded, Nothing,
    Reloaded, Status, Warning, Who,
};
use toolgate_policy::Problem;
use uuid::Uuid;

use super::{Answer, Context, Failure};
use crate::service::exceptions_for;
use crate::state::Exception;
use crate::writer::{Needs, Transaction};

pub(super) async fn reload(context: Context, _: Nothing) -> Answer<Reloaded> {
    let actor = context.actor(None)?;
    // It must not stop halfway if the operator leaves.
    let reload = tokio::spawn(async move { context.service.reload(None, Some(actor)).await });
    let (rules, warnings) = reload.await.map_err(anyhow::Error::from)?.map_err(|error| {
        Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "RELOAD_FAILED", format!("{error:#}"))
    })?;
    let warning = |Problem { file, line, policy, message }| Warning { file, line, policy, message };
    Ok(Reloaded {
        catalog_hashes: rules.catalog_hashes().map(str::to_owned).collect(),
        bundle_hash: rules.bundle_hash().to_owned(),
        warnings: warnings.into_iter().map(warning).collect(),
    })
}

pub(super) async fn add_exceptions(
    context: Context,
    request: ExceptionRequest,
) -> Answer<ExceptionsAdded> {
    let service = &context.service;
    let actor = context.actor(request.authorized_by.clone())?;
    let authorized_by = actor.name.clone().ok_or_else(|| Failure::missing("authorized_by"))?;
    let exceptions = exceptions_for(&request, &actor, &service.rules(), Timestamp::now());
    let exceptions = exceptions.map_err(Failure::invalid)?;
    let listed = exceptions.iter().map(Exception::listed).collect();
    service.add_exceptions(exceptions, actor).await?;
    let ExceptionRequest { tool_names, reason, .. } = request;
    let tools = tool_names.join(" ");
    tracing::warn!(tools, authorized_by, reason, "break-glass exception added");
    Ok(ExceptionsAdded {
        status: Status::Ok,
        added_tools: tool_names,
        reason,
        authorized_by,
        exceptions: listed,
    })
}

pub(super) async fn list_exceptions(context: Context, _: Nothing) -> Answer<ExceptionList> {
    let list = |transaction: &mut Transaction| {
        let live = transaction.controls().live_exceptions(transaction.now());
        live.map(Exception::listed).collect()
    };
    Ok(ExceptionList { exceptions: context.service.writer.run(Needs::default(), list).await? })
}

pub(super) async fn revoke_exception(context: Context, who: Who) -> Answer<ExceptionRevoked> {
    let actor = context.actor(who.authorized_by)?;
    let Context { service, id, .. } = context;
    if !service.revoke_exception(id.clone(), actor).await? {
        let message = match Uuid::try_parse(&id) {
            Ok(_) => "there is no such exception; it may have expired",
            Err(_) => "give the exception's id, which `toolgate exception list` shows",
        };
        return Err(Failure::not_found("EXCEPTION_NOT_FOUND", message));
    }
    tracing::info!(id, "break-glass exception revoked");
    Ok(ExceptionRevoked { status: Status::Revoked, id })
}

pub(super) async fn list_drift(context: Context, _: Nothing) -> Answer<DriftList> {
    let rules = context.service.rules();
    let list = move |transaction: &mut Transaction| {
        let blocks =
            transaction.controls().drift.blocks().filter(|block| block.applies_under(&rules));
        blocks.filter_map(|block| block.listed()).collect()
    };
    Ok(DriftList { blocks: context.service.writer.run(Needs::default(), list).await? })
}
