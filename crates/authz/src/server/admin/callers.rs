//! The routes below `/callers`.

use toolgate_admin::{Nothing, Suspension, SuspensionList, SuspensionRequest, Who};

use super::{Answer, Context, Failure};
use crate::service::{MAX_SUSPENSIONS, check_text};
use crate::writer::{Needs, Transaction};

pub(super) async fn suspend(context: Context, request: SuspensionRequest) -> Answer<Suspension> {
    let SuspensionRequest { reason, authorized_by } = request;
    let actor = context.actor(authorized_by)?;
    check_text("id", &context.id).map_err(Failure::invalid)?;
    reason.iter().try_for_each(|reason| check_text("reason", reason)).map_err(Failure::invalid)?;
    let suspension = context.service.suspend(context.id, reason, actor).await?;
    let too_many = || Failure::invalid(format!("{MAX_SUSPENSIONS} callers are suspended already"));
    let suspension = suspension.ok_or_else(too_many)?;
    tracing::warn!(
        caller = suspension.caller,
        by = suspension.suspended_by,
        "a caller is suspended"
    );
    Ok(suspension)
}

pub(super) async fn resume(context: Context, who: Who) -> Answer<Suspension> {
    let actor = context.actor(who.authorized_by)?;
    let ended = context.service.resume(context.id, actor).await?;
    let ended =
        ended.ok_or_else(|| Failure::not_found("NOT_SUSPENDED", "the caller is not suspended"))?;
    tracing::info!(caller = ended.caller, "a caller's suspension has ended");
    Ok(ended)
}

pub(super) async fn list_suspended(context: Context, _: Nothing) -> Answer<SuspensionList> {
    let list = |it: &mut Transaction| it.controls().suspensions.values().cloned().collect();
    Ok(SuspensionList { suspensions: context.service.writer.run(Needs::default(), list).await? })
}
