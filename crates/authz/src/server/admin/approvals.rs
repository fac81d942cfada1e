//! The routes below `/approvals`.

use axum::http::StatusCode;
use jiff::Timestamp;
use serde_json::value::RawValue;
use toolgate_admin::{
    self as admin, ApprovalList, ApprovalQuery, ApprovalStatus, Note, Nothing, Vote,
};

use super::{Answer, Context, Failure};
use crate::service::check_text;
use crate::state::{Approval, Undecidable};

pub(super) async fn list(context: Context, query: ApprovalQuery) -> Answer<ApprovalList> {
    let operator = context.operator.clone();
    let found = context
        .read(move |reader| reader.approvals(&query, |it| it.is_visible_to(&operator)))
        .await?;
    let now = Timestamp::now();
    Ok(ApprovalList { approvals: found.into_iter().map(|approval| approval.listed(now)).collect() })
}

pub(super) async fn show(context: Context, _: Nothing) -> Answer<admin::Approval> {
    let (approval, arguments) = find(&context).await?;
    if !approval.is_visible_to(&context.operator) {
        return Err(Undecidable::OtherGroup(approval.awaited_groups()).into());
    }
    let is_theirs = approval.concerns(&context.operator);
    let mut listed = approval.listed(Timestamp::now());
    if is_theirs && listed.status == ApprovalStatus::Pending {
        listed.arguments = Some(RawValue::from_string(arguments.ok_or_else(unreadable)?)?);
    }
    Ok(listed)
}

pub(super) async fn approve(context: Context, note: Note) -> Answer<admin::Approval> {
    decide(context, note, true).await
}

pub(super) async fn deny(context: Context, note: Note) -> Answer<admin::Approval> {
    decide(context, note, false).await
}

async fn decide(context: Context, Note { note }: Note, approves: bool) -> Answer<admin::Approval> {
    note.iter().try_for_each(|note| check_text("note", note)).map_err(Failure::invalid)?;
    let unnamed =
        || Failure::new(StatusCode::FORBIDDEN, "ROLE_REQUIRED", "an approver needs a name");
    let by = context.operator.name.clone().ok_or_else(unnamed)?;
    let (approval, arguments) = find(&context).await?;
    if approves && approval.status == ApprovalStatus::Pending && arguments.is_none() {
        return Err(unreadable());
    }
    let Context { service, operator, id } = context;
    let vote = Vote { approves, by: by.clone(), at: Timestamp::now(), note };
    let decided = service.decide_approval(approval, operator, vote).await??;
    tracing::info!(id, by, approves, "an approver decided a request");
    Ok(decided.listed(Timestamp::now()))
}

async fn find(context: &Context) -> Answer<(Approval, Option<String>)> {
    let id = context.id.clone();
    let (approval, sealed) =
        context.read(move |reader| reader.approval(&id)).await?.ok_or(Undecidable::Unknown)?;
    let arguments = sealed.and_then(|sealed| context.service.secrets.open(&approval.id, sealed));
    Ok((approval, arguments))
}

fn unreadable() -> Failure {
    let message = "the request's arguments cannot be read, as the signing key has changed; deny it";
    Failure::new(StatusCode::CONFLICT, "ARGUMENTS_UNREADABLE", message)
}

impl From<Undecidable> for Failure {
    fn from(why: Undecidable) -> Self {
        let (status, code) = match why {
            Undecidable::Unknown => (StatusCode::NOT_FOUND, "APPROVAL_NOT_FOUND"),
            Undecidable::OwnCall => (StatusCode::FORBIDDEN, "OWN_CALL"),
            Undecidable::OtherGroup(_) => (StatusCode::FORBIDDEN, "GROUP_REQUIRED"),
            Undecidable::Settled(_) => (StatusCode::CONFLICT, "APPROVAL_SETTLED"),
            Undecidable::Outdated => (StatusCode::CONFLICT, "APPROVAL_OUTDATED"),
        };
        Self::new(status, code, why)
    }
}
