//! Approvals: who is waiting for a decision?

use std::collections::HashMap;

use askama::Template;
use axum::response::Response;
use toolgate_admin::routes::{Access, GetApproval};
use toolgate_admin::{Approval, ApprovalStatus, Nothing, Operator, Role, Vote};
use toolgate_policy::Rules;
use toolgate_wire::Offer;

use super::listing::{Listing, PAGE, Pager};
use super::{arguments, outcome};
use crate::server::admin::Answer;
use crate::server::console::frame::Frame;
use crate::server::console::visit::Visit;
use crate::server::console::{links, text};

const MAX_PREVIEWS: usize = 10;
const MAX_SETTLED: usize = 30;
/// An approver of a quiet group must not have a whole day's requests read at each refresh.
const LATEST_READ: i64 = 300;

#[derive(Template)]
#[template(path = "approvals.html")]
struct Approvals<'a> {
    frame: &'a Frame,
    operator: &'a Operator,
    is_approver: bool,
    rules: &'a Rules,
    pending: Vec<Approval>,
    pager: Pager,
    /// By the requests' ids.
    previews: HashMap<String, String>,
    settled: Vec<Approval>,
}

pub(crate) async fn show(visit: Visit) -> Answer<Response> {
    let listing: Listing = visit.query()?;
    let now = visit.clock.now.timestamp();
    let (viewer, skipped) = (visit.operator.clone(), listing.skipped());
    let waiting = visit.read(move |it| it.pending_approvals(&viewer, skipped + PAGE + 1)).await?;
    let mut frame = Frame::with_pending(&visit, links::APPROVALS, waiting.len())?;
    frame.live = Some(listing.link(links::APPROVALS));
    let rest = waiting.into_iter().skip(skipped).map(|request| request.listed(now));
    let (pending, pager) = listing.page(links::APPROVALS, rest);

    let latest = visit.read(|reader| reader.latest_approvals(LATEST_READ)).await?.into_iter();
    let visible = latest.filter(|request| request.is_visible_to(&visit.operator));
    let settled = visible
        .map(|request| request.listed(now))
        .filter(|request| request.status != ApprovalStatus::Pending)
        .take(MAX_SETTLED)
        .collect();
    frame.answer(&Approvals {
        frame: &frame,
        operator: &visit.operator,
        is_approver: visit.may(Access::Approvers),
        rules: &visit.rules(),
        previews: previews(&visit, &pending).await,
        pending,
        pager,
        settled,
    })
}

/// So that one agent's requests can be told apart. One that cannot be read has none.
async fn previews(visit: &Visit, pending: &[Approval]) -> HashMap<String, String> {
    let mut previews = HashMap::new();
    let theirs = pending.iter().filter(|request| awaits(request, &visit.operator));
    for request in Vec::from_iter(theirs.take(MAX_PREVIEWS)) {
        let whole = visit.ask(GetApproval, &request.id, Nothing {}).await.ok();
        let preview = whole.and_then(|whole| arguments::preview(whole.arguments?.get()));
        previews.extend(preview.map(|preview| (request.id.clone(), preview)));
    }
    previews
}

/// The policies have changed since it was made, so no approval can admit its call.
pub(super) fn is_void(request: &Approval, rules: &Rules) -> bool {
    request.status == ApprovalStatus::Pending && request.bundle_hash != rules.bundle_hash()
}

/// Whether a rule of the request still waits for somebody like this operator.
pub(super) fn awaits(request: &Approval, operator: &Operator) -> bool {
    let mut open = request.needs.iter().filter(|need| need.vote.is_none());
    request.status == ApprovalStatus::Pending
        && operator.roles.contains(&Role::Approver)
        && open.any(|need| operator.groups.contains(&need.group))
}

pub(super) fn last_vote(request: &Approval) -> Option<&Vote> {
    request.needs.iter().filter_map(|need| need.vote.as_ref()).max_by_key(|vote| vote.at)
}

/// What the caller wants to use.
pub(super) fn title(request: &Approval) -> &str {
    match Offer::of_action(&request.tool) {
        Some(Offer::Resource) => "Read a resource",
        Some(Offer::Prompt) => "Get a prompt",
        None => &request.tool,
    }
}

/// Those that the caller held when it asked.
pub(super) fn sensitive_labels(request: &Approval) -> Vec<&String> {
    request.labels.iter().filter(|label| *label != "public").collect()
}

pub(super) fn is_fully_approved(request: &Approval) -> bool {
    request.needs.iter().all(|need| need.vote.as_ref().is_some_and(|vote| vote.approves))
}
